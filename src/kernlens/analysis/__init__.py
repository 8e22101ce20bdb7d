"""Profiles to results. Nothing here knows a file format or prints."""
