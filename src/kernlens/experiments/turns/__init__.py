"""Programs that run side by side, a few steps at a time, so that they meet the same noise."""
