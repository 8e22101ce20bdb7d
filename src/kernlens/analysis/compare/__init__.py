"""Two profiles to a Comparison."""
