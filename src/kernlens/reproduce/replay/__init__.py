"""Running logged kernels directly on one or more libraries, and judging what they did."""

from kernlens.reproduce.replay.launch import Setup
from kernlens.reproduce.replay.result import Replay, Result, Row
from kernlens.reproduce.replay.trial import Arm, ReplayOptions, replay

__all__ = ["Arm", "Replay", "ReplayOptions", "Result", "Row", "Setup", "replay"]
