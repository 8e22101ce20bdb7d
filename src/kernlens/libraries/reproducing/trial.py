"""The course of a replay: the checks, then launches of each installation in turn."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from kernlens import machine
from kernlens.analysis import significance
from kernlens.analysis.significance import Verdict
from kernlens.experiments.rounds import Rounds
from kernlens.libraries import peak
from kernlens.libraries.reproducing import gaps, judging, variants
from kernlens.libraries.reproducing.jobs import (
    GPU,
    Accuracy,
    Job,
    Loaded,
    Outcome,
    Unsupported,
    carry_out,
)
from kernlens.libraries.reproducing.reproducer import Plan, Reproducer
from kernlens.libraries.reproducing.result import Replay, Result, Row
from kernlens.libraries.reproducing.setups import Options, Progress, Setup
from kernlens.libraries.reproducing.workload import Workload, origins_of
from kernlens.model.profile import Run
from kernlens.model.sites import Kernel

_LAUNCHES = 10
_TIMEOUT_S = 60
_BEATEN = 1.05
_PEAK_ERROR = 1.25
"""A kernel that beats the peak by more does less work than was counted, and gets no share."""
_PATIENCE = 20
"""A call may take this many times as long as the slowest in the log."""


@dataclass(frozen=True)
class Arm:
    """One column of the result."""

    setup: Setup
    kernels: Sequence[Kernel] | None = None
    """What it runs in place of the workload's own kernels, one for one."""
    logged: Run | None = None
    """Where those come from."""


@dataclass
class _Runner:
    """An arm, and all that has come of it so far."""

    reproducer: Reproducer[Any]
    setup: Setup
    kernels: Sequence[Kernel]
    plans: dict[int, Plan]
    failures: dict[int, Outcome]
    """By kernel. A kernel that has failed is not run again."""
    timings: dict[int, list[Outcome]] = field(default_factory=dict)
    """By row, one for each launch."""
    wrong_outputs: dict[int, str] = field(default_factory=dict)
    accuracies: dict[int, Accuracy] = field(default_factory=dict)
    notes: dict[int, list[str]] = field(default_factory=dict)
    loaded: Loaded = field(init=False)

    @property
    def working(self) -> dict[int, Plan]:
        return {number: plan for number, plan in self.plans.items() if number not in self.failures}

    def run(self, job: Job, advance: Progress) -> list[Outcome]:
        plans = self.working
        order = job.sequence and tuple(number for number in job.sequence if number in plans)
        self.loaded, outcomes = carry_out(
            partial(self.reproducer.attempt, self.setup),
            replace(job, plans=plans, sequence=order),
            lambda done: advance(done, len(plans)),
        )
        self.failures |= {o.number: o for o in outcomes if o.status != "ok"}
        return outcomes


def replay(
    workload: Workload,
    arms: Sequence[Arm],
    options: Options,
    progress: Progress = lambda done, total: None,
    references: Path | None = None,
) -> Replay:
    """`references` is a folder for the right outputs, as the check of accuracy works them out."""
    runners = _runners(arms, workload, options)
    slowest_s = max(cost.worst or 0 for cost in workload.kernels.values()) / 1000
    timeout_s = options.timeout or min(max(_TIMEOUT_S, math.ceil(_PATIENCE * slowest_s)), 86_400)
    job = Job({}, timeout_s, options.repeat)
    checks = options.check_bounds + options.check_accuracy
    quick = len(arms) == 1 or options.repeat or checks
    rounds = Rounds(len(arms), options.launches or (1 if quick else _LAUNCHES))
    steps = _Steps(progress, len(arms) * (rounds.planned + checks + options.variants))
    if options.check_bounds:
        _check_bounds(runners, replace(job, check="bounds"), steps)
    for runner in runners if options.check_accuracy else ():
        folder = references if runner is runners[-1] else None
        _check_accuracy(runner, replace(job, check="accuracy", outputs=folder), steps)
    rows = _time(workload, runners, job, rounds, steps, may_stop=options.launches is None)
    for place, runner in enumerate(runners):
        pairs = zip(workload.calls, rows, strict=True)
        results = [(call.number, row.results[place]) for call, row in pairs]
        _rate(runner, results, options)
        if options.variants:
            work = {n: (runner.kernels[n], plan) for n, plan in runner.working.items()}
            trial = variants.Trial(workload.reproducer, runner.setup, runner.loaded, job)
            found = trial.run(work, options.launches, steps.next())
            for number, result in results:
                result.variants = found.get(number, [])
    return Replay(
        workload,
        [arm.setup for arm in arms],
        [r.loaded for r in runners],
        rows,
        rounds.number,
        options,
    )


@dataclass
class _Steps:
    progress: Progress
    total: int
    done: int = -1

    def next(self) -> Progress:
        self.done += 1
        return lambda part, whole: self.progress(self.done + part / (whole or 1), self.total)


def _runners(arms: Sequence[Arm], workload: Workload, options: Options) -> list[_Runner]:
    runners, planned = [], dict[tuple[Kernel, bool], Plan]()
    for arm in arms:
        kernels = arm.kernels or list(workload.kernels)
        runners.append(runner := _Runner(workload.reproducer, arm.setup, kernels, {}, {}))
        for number, kernel in enumerate(kernels):
            key = kernel, arm.logged is None
            try:
                if key not in planned:
                    logged = arm.logged or workload.run
                    planned[key] = workload.reproducer.plan(kernel, logged, options)
                runner.plans[number] = planned[key]
            except Unsupported as reason:
                runner.failures[number] = Outcome(number, "unsupported", str(reason))
    return runners


def _time(
    workload: Workload,
    runners: Sequence[_Runner],
    job: Job,
    rounds: Rounds,
    steps: _Steps,
    *,
    may_stop: bool,
) -> list[Row]:
    calls = workload.calls
    if workload.sequence is not None:
        job = replace(job, sequence=tuple(call.number for call in calls))
    elif len(runners) == 1:
        job = replace(job, cold_under_ms=gaps.cold_under_ms(calls))

    def judged(look: significance.Risk) -> tuple[list[Row], bool]:
        rows = _rows(workload, runners)
        chain = judging.chain([runner.loaded for runner in runners])
        changes = judging.judge_rows(rows, chain, look.kernels)
        return rows, all(change.verdict in (Verdict.WORSE, Verdict.BETTER) for change in changes)

    for order in rounds:
        for runner in (runners[place] for place in order):
            live = [row for row, call in enumerate(calls) if call.number not in runner.failures]
            for row, outcome in zip(live, runner.run(job, steps.next()), strict=True):
                runner.timings.setdefault(row, []).append(outcome)
        if may_stop and rounds.may_stop:
            rows, all_changed = judged(significance.EARLY_LOOK)
            if all_changed:  # only a full run may call anything the same
                return rows
    return judged(significance.FINAL_LOOK)[0]


def _check_bounds(runners: Sequence[_Runner], job: Job, steps: _Steps) -> None:
    with tempfile.TemporaryDirectory(prefix="kernlens-") as name:
        folders = [Path(name, str(place)) for place in range(len(runners))]
        for runner, folder in zip(runners, folders, strict=True):
            folder.mkdir()
            runner.run(replace(job, outputs=folder if len(runners) > 1 else None), steps.next())
        for number in range(len(runners[0].kernels)):
            files = (folder / f"{number}.npz" for folder in folders)
            pairs = zip(runners, files, strict=True)
            ran = [(r, file) for r, file in pairs if file.exists() and number not in r.failures]
            # Arms that were given different kernels may rightly disagree.
            ran = [pair for pair in ran if pair[0].plans[number] == ran[-1][0].plans[number]]
            if len(ran) > 1:
                _compare_outputs(number, ran)


def _compare_outputs(number: int, ran: Sequence[tuple[_Runner, Path]]) -> None:
    outputs = [(runner.setup.installation.name, runner.plans[number], file) for runner, file in ran]
    found = ran[0][0].reproducer.compare_outputs(outputs)
    for (runner, _), (wrong_output, note) in zip(ran, found, strict=True):
        if wrong_output:
            runner.wrong_outputs[number] = wrong_output
        if note:
            runner.notes.setdefault(number, []).append(note)


def _check_accuracy(runner: _Runner, job: Job, steps: _Steps) -> None:
    for outcome in runner.run(job, steps.next()):
        if outcome.accuracy:
            runner.accuracies[outcome.number] = outcome.accuracy
        elif outcome.status == "ok":
            runner.notes.setdefault(outcome.number, []).append(f"not checked: {outcome.message}")


def _rows(workload: Workload, runners: Sequence[_Runner]) -> list[Row]:
    kernels = list(workload.kernels)
    origins = [origins_of(workload.profile, kernel) for kernel in kernels]
    rows = [
        Row(
            kernels[number],
            logged_ms,
            plan.assumptions if (plan := runners[-1].plans.get(number)) else (),
            [_result(runner, row, number) for runner in runners],
            origins[number],
        )
        for row, (number, logged_ms) in enumerate(workload.calls)
    ]
    if workload.reproducer.runs_whole_ops and len(runners) == 1:
        for row in rows:
            row.results[0].gap = gaps.explain(row, workload.run, runners[0].loaded)
    return rows


def _result(runner: _Runner, row: int, number: int) -> Result:
    launches = [] if number in runner.failures else runner.timings[row]
    by_time = sorted(launches, key=lambda outcome: outcome.time_ms or 0)
    typical = runner.failures.get(number) or by_time[(len(by_time) - 1) // 2]
    remarks = [typical.message, *runner.notes.get(number, ())]
    differences = runner.reproducer.differences(runner.kernels[number], typical)
    if differences is None and typical.status == "ok":
        remarks.append("the library printed no verbose line, so what it ran is unconfirmed")
    return Result(
        typical.status,
        "; ".join(filter(None, remarks)) or None,
        typical.verbose,
        identical=differences is not None and not differences,
        differences=list(differences or ()),
        time_ms=typical.time_ms,
        best_ms=typical.best_ms,
        cold_ms=typical.cold_ms,
        launches_ms=[outcome.time_ms for outcome in launches if outcome.time_ms],
        disturbed=typical.disturbed,
        violations=typical.violations,
        wrong_output=runner.wrong_outputs.get(number),
        accuracy=runner.accuracies.get(number),
        chosen=runner.reproducer.chosen(runner.kernels[number], typical),
    )


def _rate(runner: _Runner, results: Sequence[tuple[int, Result]], options: Options) -> None:
    """Set each timed result against the machine's peak, which is measured when first needed."""

    def device(kernel: Kernel) -> str:
        return "gpu" if runner.loaded.runtime == GPU else options.engine or kernel.device or "cpu"

    on_cpu = []
    for number, result in results:
        kernel = runner.kernels[number]
        if result.time_ms and kernel.flops:
            result.gflop_per_s = kernel.flops / result.time_ms / 1e6
        if result.time_ms and (kernel.flops or kernel.bytes_moved) and device(kernel) == "cpu":
            on_cpu.append((kernel, result))
    if not on_cpu or not (known := peak.measured()):
        return
    # A peak that a kernel beats was probably measured while the machine had other work.
    shares = partial(_shares, on_cpu, runner.loaded.threads)
    if beaten := any(s > _BEATEN and bound == "arithmetic" for _, s, bound in shares(known)):
        peak.measure()
    if beaten or ("int8" not in known.gflop_per_s and any(kernel.flops for kernel, _ in on_cpu)):
        runner.reproducer.raise_peak(runner.setup)
    for result, share, bound in shares(machine.peak() or known):
        result.share_of_peak, result.bound = min(share, 1.0), bound


def _shares(
    timed: Sequence[tuple[Kernel, Result]], threads: int | None, best: machine.Peak
) -> Iterator[tuple[Result, float, str]]:
    for kernel, result in timed:
        roofline = best.roofline(kernel.flops, kernel.bytes_moved, kernel.dtype, threads)
        if roofline and result.time_ms and (share := roofline.ms / result.time_ms) <= _PEAK_ERROR:
            yield result, share, roofline.bound
