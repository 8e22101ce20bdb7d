"""Bytes to Profile: a module per format, over one shared text layer."""
