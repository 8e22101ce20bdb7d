"""Kernel to benchdnn command, replay, bounds check and C++ program."""
