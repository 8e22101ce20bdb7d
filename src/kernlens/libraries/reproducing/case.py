"""What a reproducer is about: the kernel, what the inputs say of it, and what replay found."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernlens.analysis.compare.comparison import CompareOptions, ComparisonRow
from kernlens.analysis.selection import Selection
from kernlens.errors import KernlensError
from kernlens.libraries.reproducing.jobs import Unsupported
from kernlens.libraries.reproducing.reproducer import Contents, Instruction, Logged, Plan
from kernlens.libraries.reproducing.result import Replay, Row
from kernlens.libraries.reproducing.setups import Installation, Options, Setup
from kernlens.libraries.reproducing.trial import Arm
from kernlens.libraries.reproducing.workload import Workload, origins_of, parts_of, workload
from kernlens.model.profile import Profile
from kernlens.model.sites import Kernel, Site


@dataclass
class Case:
    new: Logged
    work: Workload
    """The kernel alone, or the sequence that holds it."""
    old: Logged | None = None
    change: ComparisonRow | None = None
    """With two inputs: the row of their comparison."""
    plans: dict[Kernel, Plan] = field(default_factory=dict)
    old_plan: Plan | None = None
    left_out: dict[Kernel, str] = field(default_factory=dict)
    """Kernels that can't be rebuilt, and why: those of a sequence, or costlier ones."""
    inner: "Case | None" = None
    """For a framework's op: the library kernel that it ran."""
    replay: Replay | None = None
    as_costly: int = 0
    """How many others were passed over only because the input has no times."""

    @property
    def replayed(self) -> Row | None:
        rows = self.replay.entries if self.replay else ()
        return next((row for row in rows if row.kernel == self.new.kernel), None)

    @property
    def same_problem(self) -> bool:
        """Whether both inputs asked the same of their libraries."""
        return self.old is None or self.old_plan == self.plans[self.new.kernel]

    def arms(self, places: Sequence[Installation], options: Options) -> list[Arm]:
        """Run the old kernel on the first installation and the new on the rest, each as logged."""
        sides = [self.old, self.new] if self.old else [self.new]
        versions = [side.run.version for side in sides]
        if len(set(versions)) > 1 and [one.version for one in places[::-1]] == versions:
            places = places[::-1]  # named new first
        logged = [self.work.reproducer.isa_limit(side.run) for side in sides]
        caps = logged if options.isa is None and len(set(logged)) > 1 else [options.isa] * 2
        new = [Arm(Setup.like(self.new.run, one, options.threads, caps[-1])) for one in places]
        if self.old is None:
            return new
        kernels = [self.old.kernel if k == self.new.kernel else k for k in self.work.kernels]
        setup = Setup.like(self.old.run, places[0], options.threads, caps[0])
        old = Arm(setup, kernels, self.old.run)
        if len(places) > 1:
            return [old, *new[1:]]
        return new if old.setup == new[0].setup and self.same_problem else [old, *new]

    def write(self, folder: Path, references: Path) -> list[Instruction]:
        """`references` has what the check of accuracy worked out, if it ran."""
        kernels = list(self.work.kernels)
        files = {kernel: references / f"{number}.npz" for number, kernel in enumerate(kernels)}
        contents = Contents(
            self.new,
            self.old,
            [kernels[call.number] for call in self.work.calls],
            self.plans,
            None if self.same_problem else self.old_plan,
            {kernel: file for kernel, file in files.items() if file.exists()},
        )
        instructions = self.work.reproducer.write(contents, folder)
        if self.inner:
            kernel, title = self.inner.new.kernel, self.inner.work.reproducer.title
            text = f"The op ran this {title} {kernel.op}, which can be run without the framework."
            instructions.append(Instruction(text, [kernel.line or ""]))
            instructions += self.inner.write(folder, references / "inner")
        return instructions


def choose(old: Profile | None, new: Profile, selection: Selection, options: Options) -> Case:
    """Take the costliest kernel that can be rebuilt, or of two inputs the one that lost most."""
    work = workload(new, selection, options)
    before = old and _counterpart(old, work)
    change = _lost_most(before, selection, work) if before else None
    candidates = _kernels(change.candidate_sites, work) if change else list(work.kernels)
    candidates.sort(key=lambda kernel: -work.kernels[kernel].total)
    plans: dict[Kernel, Plan] = {}
    left_out: dict[Kernel, str] = {}
    for kernel in work.kernels if options.sequence else candidates:
        try:
            plans[kernel] = work.reproducer.plan(kernel, work.run, options)
        except Unsupported as reason:
            left_out[kernel] = str(reason)
        if plans and not options.sequence:
            break
    if (chosen := next((kernel for kernel in candidates if kernel in plans), None)) is None:
        first = candidates[0]
        raise KernlensError(
            f"Cannot write a program for the {first.op} {first.id}: {left_out[first]}. "
            "Choose another with --kernel or --op."
        )
    case = Case(Logged(work.profile, chosen), work, None, change, plans, None, left_out)
    if not options.sequence:
        case.work = replace(work, kernels={chosen: work.kernels[chosen]})
        case.as_costly = 0 if work.total_ms else len(candidates) - len(left_out) - 1
    if before and change and (sites := [s for s in change.baseline_sites if isinstance(s, Kernel)]):
        case.old = Logged(before, chosen if chosen in sites else sites[0])
        with suppress(Unsupported):
            case.old_plan = work.reproducer.plan(case.old.kernel, case.old.run, options)
    if work.reproducer.runs_whole_ops:
        case.inner = _inner(new, case.new, options)
    return case


def _counterpart(old: Profile, work: Workload) -> Profile:
    for part, reproducer in parts_of(old):
        if reproducer is work.reproducer:
            return part
    raise KernlensError(
        f"{old.label} holds no {work.reproducer.title} kernel that can be run again, as "
        f"{work.profile.label} does. Record both in the same way, or name only one."
    )


def _inner(whole: Profile, op: Logged, options: Options) -> Case | None:
    """Find the costliest library kernel that was called by this op alone."""
    places = {(origin.layer, origin.file, origin.number) for origin in origins_of(*op)}
    for part, reproducer in parts_of(whole):
        called = [
            (cost.total, site.id)
            for origin, costs in part.runs[0].origins.items()
            if origin.host_op == op.kernel.op
            and (origin.layer, origin.file, origin.number) in places
            for site, cost in costs.items()
            if isinstance(site, Kernel) and _does_the_work(site, op.kernel)
        ]
        if called and not reproducer.runs_whole_ops:
            with suppress(KernlensError):
                alone = replace(part, companions=[])
                return choose(
                    None, alone, Selection(ids=(max(called)[1],)), Options(engine=options.engine)
                )
    return None


def _does_the_work(kernel: Kernel, op: Kernel) -> bool:
    """One line can call an op with several shapes. A backward op does its work in two kernels."""
    return not op.flops or kernel.flops in (op.flops, op.flops / 2)


def _lost_most(old: Profile, selection: Selection, work: Workload) -> ComparisonRow:
    from kernlens.analysis.compare.build import compare

    entries = compare(
        old, work.profile, CompareOptions(selection=selection, by=("kernel",))
    ).entries
    rows = [entry for entry in entries if _kernels(entry.candidate_sites, work)]
    if not rows:
        raise KernlensError(f"No kernel of {work.profile.label} can be compared with {old.label}.")
    return max(rows, key=lambda entry: entry.difference)


def _kernels(sites: Sequence[Site], work: Workload) -> list[Kernel]:
    return [site for site in sites if isinstance(site, Kernel) and site in work.kernels]
