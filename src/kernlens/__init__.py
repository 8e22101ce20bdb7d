"""Find the kernel that slows a neural network, prove the change, and reproduce it."""
