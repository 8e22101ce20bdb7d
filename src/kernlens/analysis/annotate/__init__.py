"""Costs beside source lines."""
