"""From a Primitive to the command that makes benchdnn, oneDNN's own benchmark, run it."""

from kernlens.libraries.onednn.benchdnn.flags import Untranslatable
from kernlens.libraries.onednn.benchdnn.translation import Translation, translate
from kernlens.libraries.onednn.benchdnn.versions import NEWEST, Version, parse_target, target_for

__all__ = [
    "NEWEST",
    "Translation",
    "Untranslatable",
    "Version",
    "parse_target",
    "target_for",
    "translate",
]
