"""Running a plan once, and comparing its outputs with the reference."""

import math
import signal
from pathlib import Path

import numpy as np

from kernlens.libraries.onednn import accuracy
from kernlens.libraries.onednn.accuracy.estimate import Array, Estimate, Given
from kernlens.libraries.onednn.plan.model import Plan, Unsupported
from kernlens.libraries.onednn.worker.dnnl import Scope
from kernlens.libraries.onednn.worker.instance import Instance
from kernlens.libraries.onednn.worker.session import Session
from kernlens.libraries.reproducing import memory
from kernlens.libraries.reproducing.jobs import Accuracy, Outcome

_BYTES_EACH = 64
"""The reference holds several float64 copies of a tensor at once."""


def check(session: Session, number: int, plan: Plan, outputs: Path | None) -> Outcome:
    with Scope(session.dnnl, plan.engine, plan.engine_index) as scope:
        instance = Instance(scope, plan).prepare()
        try:
            given = _given(instance, plan)
        except Unsupported as reason:
            return Outcome(number, message=str(reason))
        instance.run()
        try:
            actual = {name: values for name, _, values in instance.outputs()}
            signal.alarm(0)  # the reference is slow, and no hang of the library
            expected = accuracy.expected(given)
        except Unsupported as reason:
            return Outcome(number, message=str(reason))
        session.busy_with(number)
    expected = {name: right for name, right in expected.items() if name in actual}
    found = [_compare(name, actual[name], right) for name, right in expected.items()]
    if not (judged := list(filter(None, found))):
        return Outcome(number, message="no output has a defined value, given these inputs")
    if outputs:
        pairs = {name: np.stack(right, -1) for name, right in expected.items()}
        np.savez(outputs / f"{number}.npz", **pairs)  # type: ignore[arg-type]
    worst = max(
        judged, key=lambda x: math.inf if x.max_error is None else x.max_error / x.tolerance
    )
    wrong = sum(x.wrong for x in judged)
    return Outcome(
        number, accuracy=Accuracy(worst.max_error, worst.tolerance, not wrong, worst.worst, wrong)
    )


def _given(instance: Instance, plan: Plan) -> Given:
    assert plan.primitive
    given = Given(plan, plan.primitive, *instance.described(), inputs={})
    accuracy.require_reference(given)
    if instance.unfilled:
        raise Unsupported(f"the library cannot convert seeded values to {instance.unfilled[0]}")
    if not all(map(all, given.dims.values())):
        raise Unsupported("it has an empty tensor")
    if any(0 in (tensor.strides or ()) for tensor in plan.tensors):
        raise Unsupported("a stride of 0 gives several of its elements one place")
    memory.require(_BYTES_EACH * sum(map(math.prod, given.dims.values())))
    given.inputs.update((name, values.astype(np.float64)) for name, values in instance.inputs())
    return given


def _compare(name: str, actual: Array, expected: Estimate) -> Accuracy | None:
    value, tolerance = expected.value.ravel(), np.ravel(expected.error)
    if not (defined := np.isfinite(tolerance)).any():
        return None
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs(actual - value), nan=np.inf, posinf=np.inf)
        shares = np.where(defined, errors / tolerance, -1)
    place = int(shares.argmax())
    index = ", ".join(map(str, np.unravel_index(place, expected.value.shape)))
    text = f"{name}[{index}] is {actual[place]:.7g}, the reference {value[place]:.7g}"
    error, wrong = float(errors[place]), int((shares > 1).sum())
    return Accuracy(
        error if error < math.inf else None, float(tolerance[place]), not wrong, text, wrong
    )
