"""What accelerators' timelines say: the limit, the straggler, and the speed of matrix work."""
