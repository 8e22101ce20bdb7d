"""Running logged kernels directly on one or more libraries, and judging what they did."""

from kernlens.libraries.onednn.replay.launch import Setup
from kernlens.libraries.onednn.replay.result import Replay, Result, Row
from kernlens.libraries.onednn.replay.trial import Arm, ReplayOptions, replay

__all__ = ["Arm", "Replay", "ReplayOptions", "Result", "Row", "Setup", "replay"]
