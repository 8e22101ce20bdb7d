"""Timelines of events, from frameworks and from GPU profilers."""
