"""Find the kernel that slows a neural network, prove the change, and reproduce it.

Only the names here are public.
"""

from kernlens._api import compare, load, summarize
from kernlens.errors import KernlensError
from kernlens.model.profile import Profile

__all__ = ["KernlensError", "Profile", "compare", "load", "summarize"]
