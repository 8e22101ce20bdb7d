"""The course of a replay: the bounds check, then launches of each library in turn."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from kernlens.analysis import significance
from kernlens.analysis.significance import Verdict
from kernlens.libraries.onednn.install.conda import Progress
from kernlens.libraries.onednn.kernels import Workload
from kernlens.libraries.onednn.plan import Plan, Unsupported, plan_of
from kernlens.libraries.onednn.problem import primitive_of
from kernlens.libraries.onednn.replay import judging
from kernlens.libraries.onednn.replay.echo import compare_lines
from kernlens.libraries.onednn.replay.launch import Setup, launch
from kernlens.libraries.onednn.replay.result import Replay, Result, Row
from kernlens.libraries.onednn.worker.messages import Job, Loaded, Outcome
from kernlens.model.sites import Kernel

_LAUNCHES = 10
_TIMEOUT_S = 60
_PATIENCE = 20
"""A call may take this many times as long as the slowest in the log."""


@dataclass(frozen=True)
class ReplayOptions:
    repeat: int | None = None
    launches: int | None = None
    engine: str | None = None
    check_bounds: bool = False
    timeout_s: int | None = None


@dataclass(frozen=True)
class Arm:
    """One column of the result."""

    setup: Setup
    kernels: Sequence[Kernel] | None = None
    """What it runs in place of the workload's own kernels, one for one."""


@dataclass
class _Runner:
    """An arm, and all that has come of it so far."""

    setup: Setup
    kernels: Sequence[Kernel]
    plans: dict[int, Plan] = field(default_factory=dict)
    failures: dict[int, Outcome] = field(default_factory=dict)
    """By kernel. A kernel that has failed is not run again."""
    timings: dict[int, list[Outcome]] = field(default_factory=dict)
    """By row, one for each launch."""
    wrong_outputs: dict[int, str] = field(default_factory=dict)
    notes: dict[int, str] = field(default_factory=dict)
    loaded: Loaded = field(init=False)

    def run(self, job: Job, advance: Progress) -> list[Outcome]:
        plans = {number: plan for number, plan in self.plans.items() if number not in self.failures}
        order = job.sequence and tuple(number for number in job.sequence if number in plans)
        job = replace(job, library=self.setup.library.path, plans=plans, sequence=order)
        self.loaded, outcomes = launch(self.setup, job, lambda done: advance(done, len(plans)))
        self.failures |= {o.number: o for o in outcomes if o.status != "ok"}
        return outcomes


def replay(
    workload: Workload,
    arms: Sequence[Arm],
    options: ReplayOptions,
    progress: Progress = lambda done, total: None,
) -> Replay:
    runners = [_runner(arm, workload, options.engine) for arm in arms]
    slowest_s = max(cost.worst or 0 for cost in workload.kernels.values()) / 1000
    timeout_s = options.timeout_s or min(max(_TIMEOUT_S, math.ceil(_PATIENCE * slowest_s)), 86_400)
    job = Job(Path(), {}, timeout_s, options.repeat)
    quick = len(arms) == 1 or options.repeat or options.check_bounds
    rounds = options.launches or (1 if quick else _LAUNCHES)
    steps = _Steps(progress, len(arms) * (rounds + options.check_bounds))
    if options.check_bounds:
        _check(runners, job, steps)
    calls = workload.calls
    if workload.sequence is not None:
        job = replace(job, sequence=tuple(call.number for call in calls))
    for done, order in enumerate(significance.balanced_order(len(arms), rounds), 1):
        for runner in (runners[place] for place in order):
            live = [row for row, call in enumerate(calls) if call.number not in runner.failures]
            for row, outcome in zip(live, runner.run(job, steps.next()), strict=True):
                runner.timings.setdefault(row, []).append(outcome)
        early = options.launches is None and done in significance.EARLY_ROUNDS
        if early or done == rounds:
            rows = _rows(workload, runners)
            risk = significance.EARLY_LOOK if early else significance.FINAL_LOOK
            chain = judging.chain([runner.loaded for runner in runners])
            changes = judging.judge_rows(rows, chain, risk.kernels)
            # Only a full run may call anything the same.
            if all(change.verdict in (Verdict.WORSE, Verdict.BETTER) for change in changes):
                break
    return Replay(
        [arm.setup.library.name for arm in arms],
        [runner.loaded for runner in runners],
        workload.run,
        rows,
        done,
        options.check_bounds,
        workload.sequence is not None,
    )


@dataclass
class _Steps:
    progress: Progress
    total: int
    done: int = -1

    def next(self) -> Progress:
        self.done += 1
        return lambda part, whole: self.progress(self.done + part / (whole or 1), self.total)


def _runner(arm: Arm, workload: Workload, engine: str | None) -> _Runner:
    runner = _Runner(arm.setup, arm.kernels or list(workload.kernels))
    for number, kernel in enumerate(runner.kernels):
        try:
            if (primitive := primitive_of(kernel)) is None:
                raise Unsupported("it is not a oneDNN primitive")
            runner.plans[number] = plan_of(primitive, engine)
        except Unsupported as reason:
            runner.failures[number] = Outcome(number, "unsupported", str(reason))
    return runner


def _check(runners: Sequence[_Runner], job: Job, steps: _Steps) -> None:
    with tempfile.TemporaryDirectory(prefix="kernlens-") as name:
        folders = [Path(name, str(place)) for place in range(len(runners))]
        for runner, folder in zip(runners, folders, strict=True):
            folder.mkdir()
            outputs = folder if len(runners) > 1 else None
            runner.run(replace(job, check_bounds=True, outputs=outputs), steps.next())
        if len(runners) > 1:
            for number in range(len(runners[0].kernels)):
                files = [folder / f"{number}.npz" for folder in folders]
                ran = [pair for pair in zip(runners, files, strict=True) if pair[1].exists()]
                _compare_outputs(number, [pair for pair in ran if number not in pair[0].failures])


def _compare_outputs(number: int, ran: Sequence[tuple[_Runner, Path]]) -> None:
    from kernlens.libraries.onednn.replay import outputs

    # Arms that were given different kernels may rightly disagree.
    ran = [pair for pair in ran if pair[0].plans[number] == ran[-1][0].plans[number]]
    if len(ran) < 2:
        return
    nans = [outputs.with_nan(file) for _, file in ran]
    first, reference = ran[nans.index(min(nans, key=len))]  # NaN is the likelier one to be wrong
    plan = first.plans[number]
    for (runner, file), names in zip(ran, nans, strict=True):
        if outputs.is_random(plan):
            runner.notes[number] = "its outputs are random, so they were not compared"
        elif file != reference and (found := outputs.departure(plan, reference, file)):
            runner.wrong_outputs[number] = f"unlike {first.setup.library.name}, {found}"
        elif names and all(nans):
            runner.notes[number] = f"{names[0]} has NaN on every library, given these inputs"


def _rows(workload: Workload, runners: Sequence[_Runner]) -> list[Row]:
    kernels = list(workload.kernels)
    return [
        Row(
            kernels[number],
            logged_ms,
            plan.assumptions if (plan := runners[-1].plans.get(number)) else (),
            [_result(runner, row, number) for runner in runners],
        )
        for row, (number, logged_ms) in enumerate(workload.calls)
    ]


def _result(runner: _Runner, row: int, number: int) -> Result:
    launches = [] if number in runner.failures else runner.timings[row]
    by_time = sorted(launches, key=lambda outcome: outcome.time_ms or 0)
    typical = runner.failures.get(number) or by_time[(len(by_time) - 1) // 2]
    result = Result(
        typical.status,
        typical.message or runner.notes.get(number),
        typical.verbose,
        time_ms=typical.time_ms,
        best_ms=typical.best_ms,
        launches_ms=[outcome.time_ms for outcome in launches if outcome.time_ms],
        disturbed=typical.disturbed,
        violations=typical.violations,
        wrong_output=runner.wrong_outputs.get(number),
    )
    if typical.verbose:
        result.differences = compare_lines(runner.kernels[number], typical.verbose)
        result.identical = not result.differences
    elif result.status == "ok":
        result.message = "the library printed no verbose line, so what it ran is unconfirmed"
    return result
