"""Formats that are lines among a program's other output."""
