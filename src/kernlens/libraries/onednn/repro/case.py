"""What a reproducer is about: the kernel, what the logs say of it, and what replay found."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kernlens.analysis.compare.comparison import CompareOptions, ComparisonRow
from kernlens.analysis.selection import Selection
from kernlens.errors import KernlensError
from kernlens.libraries.onednn import isa
from kernlens.libraries.onednn.install.libraries import Library
from kernlens.libraries.onednn.kernels import Workload, primitives_of, workload
from kernlens.libraries.onednn.plan import Plan, Unsupported, plan_of
from kernlens.libraries.onednn.problem import primitive_of
from kernlens.libraries.onednn.replay import Arm, Replay, Row, Setup
from kernlens.model.costs import Cost
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Kernel, Site


class Side(NamedTuple):
    """A kernel in one log."""

    profile: Profile
    kernel: Kernel

    @property
    def run(self) -> Run:
        return self.profile.runs[0]

    @property
    def cost(self) -> Cost:
        return self.profile.pooled()[self.kernel]


@dataclass
class Case:
    new: Side
    work: Workload
    """The kernel alone, or the sequence that holds it."""
    old: Side | None = None
    entry: ComparisonRow | None = None
    """With two logs: the row of their comparison."""
    plans: dict[Kernel, Plan] = field(default_factory=dict)
    left_out: dict[Kernel, str] = field(default_factory=dict)
    """The kernels of a sequence that can't be written as C++, and why."""
    replay: Replay | None = None

    @property
    def replayed(self) -> Row | None:
        rows = self.replay.entries if self.replay else ()
        return next((row for row in rows if row.kernel == self.new.kernel), None)

    def arms(self, libraries: Sequence[Library], threads: int | None, cap: str | None) -> list[Arm]:
        """Run the old kernel on the first library and the new one on the rest, each as logged."""
        sides = [self.old, self.new] if self.old else [self.new]
        if [one.version for one in libraries[::-1]] == [side.run.version for side in sides]:
            libraries = libraries[::-1]  # named new first
        logged = [isa.name_of(side.run.isa) for side in sides]
        caps = logged if cap is None and len(set(logged)) > 1 else [cap, cap]
        new = [Arm(Setup.like(self.new.run, one, threads, caps[-1])) for one in libraries]
        if self.old is None:
            return new
        kernels = [self.old.kernel if k == self.new.kernel else k for k in self.work.kernels]
        old = Arm(Setup.like(self.old.run, libraries[0], threads, caps[0]), kernels)
        if len(libraries) > 1:
            return [old, *new[1:]]
        return new if old.setup == new[0].setup and self.same_problem else [old, *new]

    @property
    def same_problem(self) -> bool:
        """Whether both logs asked the same of their libraries."""
        try:
            plans = [_plan(side.kernel, "cpu") for side in (self.old or self.new, self.new)]
        except Unsupported:
            return False
        return plans[0] == plans[1]


def choose(
    old: Profile | None,
    new: Profile,
    selection: Selection,
    *,
    engine: str | None = None,
    sequence: bool = False,
) -> Case:
    """Take the costliest kernel, or of two profiles the one that lost most time."""
    new = primitives_of(new)
    work = workload(new, selection, sequence=sequence)
    entry = _lost_most(primitives_of(old), new, selection, work) if old else None
    candidates = _kernels(entry.candidate_sites, work) if entry else list(work.kernels)
    kernel = max(candidates, key=lambda kernel: work.kernels[kernel].total)
    if not sequence:
        work = replace(work, kernels={kernel: work.kernels[kernel]})
    case = Case(Side(new, kernel), work, entry=entry)
    if old and entry and entry.baseline_sites and isinstance(entry.baseline_sites[0], Kernel):
        case.old = Side(primitives_of(old), entry.baseline_sites[0])
    for each in work.kernels:
        try:
            case.plans[each] = _plan(each, engine)
        except Unsupported as reason:
            case.left_out[each] = str(reason)
    if kernel in case.left_out:
        raise KernlensError(
            f"Cannot write a program for the {kernel.op} {kernel.id}: {case.left_out[kernel]}. "
            "Choose another with --kernel or --op, or try `kernlens benchdnn`."
        )
    return case


def _plan(kernel: Kernel, engine: str | None) -> Plan:
    if (primitive := primitive_of(kernel)) is None:
        raise Unsupported("it is not a oneDNN primitive")
    return plan_of(primitive, engine)


def _lost_most(old: Profile, new: Profile, selection: Selection, work: Workload) -> ComparisonRow:
    from kernlens.analysis.compare.build import compare

    entries = compare(old, new, CompareOptions(selection=selection)).entries
    return next(entry for entry in entries if _kernels(entry.candidate_sites, work))


def _kernels(sites: Sequence[Site], work: Workload) -> list[Kernel]:
    return [site for site in sites if isinstance(site, Kernel) and site in work.kernels]
