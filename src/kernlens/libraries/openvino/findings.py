"""OpenVINO's CPU plugin is built on oneDNN, and names its kernels as that does."""

from kernlens.analysis.findings.run_costs import Rule
from kernlens.libraries.onednn.findings.instructions import isa_limit

RULES: dict[str, Rule] = {"isa-limit": isa_limit}
