"""What Valgrind's simulators write."""
