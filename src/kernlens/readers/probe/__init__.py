"""What the probes of `kernlens profile` saved, as the costs of one step."""
