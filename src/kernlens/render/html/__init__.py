"""The report: one page that works offline. Python prepares its data, and `scripts/` draws it."""
