"""From a verbose log to a Profile."""
