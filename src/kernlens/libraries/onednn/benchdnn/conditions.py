"""What a command needs, besides its flags, to run the kernel that was logged."""

from typing import NamedTuple

from kernlens.libraries.onednn import isa
from kernlens.libraries.reproducing.setups import carried_variables, with_variables
from kernlens.libraries.versions import Version, parse_version
from kernlens.model.profile import Run
from kernlens.model.sites import Kernel

_LIMIT = "ONEDNN_MAX_CPU_ISA"


class Conditions(NamedTuple):
    variables: dict[str, str]
    version: Version | None = None
    limited: bool = False
    """Whether the run was held below what any current processor has, or by a known variable."""

    @classmethod
    def of(cls, run: Run, kernel: Kernel | None = None) -> "Conditions":
        recorded = carried_variables(run)
        variables = {}
        if name := limit_for(run.isa, kernel.impl if kernel else None):
            variables[_LIMIT] = name.upper()
        if run.threads:
            variables["OMP_NUM_THREADS"] = str(run.threads)
        limited = bool(recorded) or name in ("sse41", "avx")
        return cls(variables | recorded, parse_version(run.version), limited)

    @property
    def comment(self) -> list[str]:
        parts = [f"oneDNN {self.version}"] if self.version else []
        parts += [with_variables(self.variables, "").strip()] if self.variables else []
        return [f"# as logged: {', '.join(parts)}"] if parts else []


def limit_for(header: str | None, implementation: str | None) -> str | None:
    """Without a header, the name of a kernel such as `jit:sse41` shows what it could use."""
    if header:
        return isa.name_of(header)
    named = (implementation or "").rpartition(":")[2]
    # Names from AVX-512 on don't show the extensions that the kernel used.
    return named if named in ("sse41", "avx", "avx2") else None
