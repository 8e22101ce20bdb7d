"""What CPU samplers write."""
