"""Running a plan between guards."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from kernlens.libraries.onednn.plan.model import Buffer, Plan, Unsupported
from kernlens.libraries.onednn.worker import guards
from kernlens.libraries.onednn.worker.dnnl import Scope
from kernlens.libraries.onednn.worker.instance import Instance
from kernlens.libraries.onednn.worker.messages import Partial
from kernlens.libraries.onednn.worker.session import Session
from kernlens.libraries.reproducing.jobs import Outcome, Violation


def check(session: Session, number: int, plan: Plan, outputs: Path | None) -> Outcome:
    if plan.engine != "cpu":
        raise Unsupported("guard pages work only on the CPU; pass --engine cpu to check it there")
    if sys.platform != "linux":
        raise Unsupported("the bounds check needs Linux")
    outcome = Outcome(number)
    _run(session, plan.with_user_scratchpad(), outcome, at_start=False, outputs=outputs)
    _run(session, plan.with_user_scratchpad(), outcome, at_start=True, outputs=None)
    return outcome


def _run(
    session: Session, plan: Plan, outcome: Outcome, *, at_start: bool, outputs: Path | None
) -> None:
    guarded: list[guards.GuardedBuffer] = []

    def allocate(buffer: Buffer, size: int) -> int:
        guarded.append(guards.GuardedBuffer(buffer.name, size, at_start=at_start))
        scope.callback(guarded[-1].close)
        return guarded[-1].address

    def collect() -> None:
        found = [violation for buffer in guarded for violation in buffer.violations()]
        if found:
            outcome.status, outcome.violations = (
                "out-of-bounds",
                _merged(outcome.violations + found),
            )
        session.send(Partial(replace(outcome)))

    session.busy_with(outcome.number)
    with Scope(session.dnnl) as scope:
        instance = Instance(scope, plan).prepare(allocate)
        for buffer in guarded:  # only now: a slip of what filled them is not this kernel's
            buffer.arm()
        session.busy_with(outcome.number)
        with guards.watching(guarded, collect), session.log.calls(session.dnnl) as lines:
            instance.run()
        outcome.verbose = lines[-1] if lines else None
        collect()
        if outputs and not outcome.violations:
            for buffer in guarded:
                buffer.disarm()
            arrays = {f"{name} {dtype}": data for name, dtype, data in instance.outputs()}
            np.savez(outputs / f"{outcome.number}.npz", **arrays)  # type: ignore[arg-type]


def _merged(violations: list[Violation]) -> list[Violation]:
    """Keep one for each end of a buffer, which both runs can see: a write rather than a read."""
    ends: dict[tuple[str, bool], Violation] = {}
    for violation in sorted(violations, key=lambda violation: violation.access == "read"):
        ends.setdefault((violation.tensor, violation.offset < 0), violation)
    return list(ends.values())
