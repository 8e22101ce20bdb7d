"""How `replay` and `repro` run oneDNN's kernels."""

import os
from collections.abc import Sequence
from pathlib import Path

from kernlens import machine
from kernlens.libraries.onednn import isa
from kernlens.libraries.onednn.install import libraries, releases
from kernlens.libraries.onednn.plan import Plan, Unsupported, plan_of
from kernlens.libraries.onednn.problem import primitive_of
from kernlens.libraries.onednn.replay import child, variants
from kernlens.libraries.onednn.replay.echo import chosen_implementation, compare_lines
from kernlens.libraries.onednn.repro import commands, folder
from kernlens.libraries.onednn.verbose.line import parse_line
from kernlens.libraries.reproducing.jobs import Advance, Attempt, Job, Loaded, Outcome
from kernlens.libraries.reproducing.reproducer import (
    Contents,
    Difference,
    Disagreement,
    Instruction,
    Reproducer,
    ShellCommand,
)
from kernlens.libraries.reproducing.setups import Installation, Notices, Options, Setup
from kernlens.libraries.versions import Version
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Kernel

_SIDE = 512
"""A call is then shorter than a time slice, so the best is undisturbed on a busy machine too."""
_LARGE_PRODUCT = (
    "onednn_verbose,v1,primitive,exec,cpu,matmul,any,undef,src:{}:a:blocked:ab::f0 "
    f"wei:{{}}:a:blocked:ab::f0 dst:f32:a:blocked:ab::f0,,,{_SIDE}x{_SIDE}:{_SIDE}x{_SIDE},0"
)


class OneDnn(Reproducer[Plan]):
    title = "oneDNN"
    flags = frozenset(("--lib", "--isa", "--check-bounds", "--sequence"))
    chosen_by = "--lib"

    def named(self, options: Options, logged: Run, notices: Notices) -> list[Installation]:
        return [libraries.resolve(name, notices, logged.version) for name in options.lib]

    def default(self, logged: Run, notices: Notices) -> Installation:
        return libraries.choose(logged.version, notices)

    def plan(self, kernel: Kernel, logged: Run, options: Options) -> Plan:
        if (primitive := primitive_of(kernel)) is None:
            raise Unsupported("it is not a oneDNN primitive")
        return plan_of(primitive, options.engine)

    def attempt(self, setup: Setup, job: Job, advance: Advance) -> Attempt:
        return child.attempt(setup, job, advance)

    def differences(self, kernel: Kernel, outcome: Outcome) -> list[Difference] | None:
        if not outcome.verbose:
            return None
        return [Difference(*found) for found in compare_lines(kernel, outcome.verbose)]

    def chosen(self, kernel: Kernel, outcome: Outcome) -> str | None:
        return chosen_implementation(kernel, outcome.verbose) if outcome.verbose else None

    def write(self, contents: Contents[Plan], target: Path) -> list[Instruction]:
        return folder.write(contents, target)

    def commands(self, kernel: Kernel, profile: Profile) -> list[ShellCommand]:
        run = profile.runs[0]
        return [commands.benchdnn(kernel, run), commands.replay(kernel, run)] if kernel.line else []

    def variants(self, kernel: Kernel, plan: Plan, loaded: Loaded) -> dict[str, Plan]:
        return variants.of(plan, loaded.isa)

    def compare_outputs(self, ran: Sequence[tuple[str, Plan, Path]]) -> list[Disagreement]:
        from kernlens.libraries.onednn.replay import outputs

        return list(outputs.compare(ran))

    def isa_limit(self, logged: Run | Loaded) -> str | None:
        return isa.name_of(logged.isa)

    def is_older_isa(self, name: str, other: str) -> bool:
        return isa.NAMES.index(name) < isa.NAMES.index(other)

    def between(self, older: Version, newer: Version) -> str:
        return releases.between(older, newer)

    def raise_peak(self, setup: Setup) -> None:
        peak = machine.peak()
        limited = any(name.endswith("_MAX_CPU_ISA") for name in os.environ)
        if peak is None or limited:
            return
        types = {"f32": ("f32", "f32"), "int8": ("u8", "s8"), "bf16": ("bf16", "bf16")}
        lines = (parse_line(_LARGE_PRODUCT.format(*pair)).primitive for pair in types.values())
        job = Job(dict(enumerate(map(plan_of, filter(None, lines)))), timeout_s=10, repeat=50)
        outcomes = child.attempt(Setup(setup.installation, 1), job, lambda _: None).outcomes
        for name, outcome in zip(types, outcomes, strict=False):
            if outcome.best_ms and ",ref" not in (outcome.verbose or ""):
                rate = 2 * _SIDE**3 / outcome.best_ms / 1e6
                peak.gflop_per_s[name] = max(rate, peak.gflop_per_s.get(name, 0))
        machine.keep_peak(peak)


REPRODUCER = OneDnn()
