"""What changed in the work of one layer, line or op."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TypeAlias

from kernlens.analysis.compare.rows import Cause, Change, Part, clipped
from kernlens.analysis.compare.side_costs import SideCosts
from kernlens.model.origins import Origin
from kernlens.model.sites import Kernel, Role, Site
from kernlens.model.steps import OUTSIDE, PYTHON
from kernlens.units import amount, count, counted

# An op or a type is a row's own if it holds this much of its time, and absent below the second.
_MUCH, _LITTLE = 0.25, 0.05
_LOOP_FACTOR, _LOOP_CALLS = 4, 20
_SMALL_OP_MS = 0.02
_KERNEL_NAME = 50
# Time in no op has no shapes to show a change, so it must move further than noise would move it,
# and be most of the row's change.
_OVERHEAD_FACTOR = 3
_OVERHEAD_SHARE, _REPLICATED_OVERHEAD_SHARE = 0.03, 0.003
_TYPE_NAMES = {
    "f64": "float64",
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "s8": "int8",
    "u8": "int8",
    "s4": "int4",
    "u4": "int4",
}


class Work:
    """One side of a row."""

    def __init__(self, parts: list[Part], side: SideCosts) -> None:
        self.parts, self.side = parts, side
        self.total = sum(part.total for part in parts)
        self.kernels = [(p.site, p) for p in parts if isinstance(p.site, Kernel)]

    @cached_property
    def ops(self) -> dict[str, float]:
        return _sums((part.site.op or "", part.total) for part in self.parts)

    @cached_property
    def host_ops(self) -> dict[str, float]:
        return _sums((part.origin.host_op or "", part.total) for part in self.parts)

    def of(self, *roles: Role) -> list[tuple[Kernel, Part]]:
        return [(kernel, part) for kernel, part in self.kernels if kernel.role in roles]

    @cached_property
    def computing(self) -> dict[str, float]:
        return _sums((kernel.op, part.total) for kernel, part in self.of(Role.COMPUTE))

    @cached_property
    def calls(self) -> float:
        return sum(part.calls for kernel, part in self.kernels if kernel.role is not Role.OVERHEAD)

    @cached_property
    def arithmetic(self) -> float:
        return sum((kernel.flops or 0) * part.calls for kernel, part in self.kernels)

    def main_op(self) -> str | None:
        return max(self.computing, key=self.computing.__getitem__, default=None)

    def shapes(self, op: str) -> dict[str, float]:
        """Return the calls of each shape of an op, the costliest first."""
        ranked = sorted(self.kernels, key=lambda item: -item[1].total)
        return _sums((k.shape, part.calls) for k, part in ranked if k.op == op and k.shape)

    def shares(self, values: Callable[[Kernel], Iterable[str]]) -> dict[str, float]:
        """Return the share of the time in ops that has each value."""
        found = self.of(Role.COMPUTE, Role.DATA_MOVEMENT)
        whole = sum(part.total for _, part in found) or 1
        return _sums((v, part.total / whole) for kernel, part in found for v in set(values(kernel)))

    def records_gradients(self) -> bool:
        conditions = self.side.profile.runs[0].conditions
        layers = {origin.layer for origin in conditions.recorded_gradients}
        return any(p.origin.layer is not None and p.origin.layer in layers for p in self.parts)


_Rule: TypeAlias = Callable[[Work, Work], Cause | None]


def causes_of(old: Work, new: Work) -> list[Cause]:
    """Return what differs. A cause stands before those that it brings along."""
    if not (old.kernels and new.kernels):
        return []
    rules = _DEVICE_RULES if new.side.on_device else _RULES
    found = [cause for rule in rules if (cause := rule(old, new))]
    kinds = {cause.kind for cause in found}
    implied = {kind for cause in kinds for kind in _IMPLIES.get(cause, ())}
    return [cause for cause in found if cause.kind not in implied]


def sites_by_change(old: Work, new: Work) -> tuple[list[Site], list[Site]]:
    """Return each side's sites, those of the op that moved most first."""
    sign = 1 if new.total >= old.total else -1

    def ranked(work: Work) -> list[Site]:
        def weight(part: Part) -> tuple[float, float]:
            op = part.site.op or ""
            return sign * (old.ops.get(op, 0) - new.ops.get(op, 0)), -part.total

        def costliest(part: Part) -> tuple[float, float]:
            return 0, -part.total

        # The cheaper side's ops may all have moved the other way.
        key = weight if (work is new) == (sign > 0) else costliest
        return list(dict.fromkeys(part.site for part in sorted(work.parts, key=key)))

    return ranked(old), ranked(new)


def main_origin(old: Work, new: Work, of_a_layer: bool = False) -> Origin | None:
    """Return the origin, on the costlier side, that holds most of the difference.

    In a row that spans layers, a layer or line is named only if it holds over half.
    """
    more, less = (new, old) if new.parts and new.total >= old.total else (old, new)
    weights: dict[Origin, float] = defaultdict(float)
    for part in more.parts:
        spent = more.ops[op := part.site.op or ""]
        gained = max(spent - less.ops.get(op, 0), 1e-6 * spent)
        weights[part.origin._replace(host_op=None)] += gained * part.total / (spent or 1)
    main = max(weights, key=lambda origin: (bool(origin.file), weights[origin]), default=None)
    if main is None or of_a_layer:
        return main
    half = sum(weights.values()) / 2
    if sum(weight for origin, weight in weights.items() if origin.layer == main.layer) <= half:
        main = main._replace(layer=None, layer_type=None)
    if sum(weight for origin, weight in weights.items() if origin.line == main.line) <= half:
        main = main._replace(file=None, number=None)
    return main


def _sums(items: Iterable[tuple[str, float]]) -> dict[str, float]:
    sums: dict[str, float] = {}
    for name, value in items:
        sums[name] = sums.get(name, 0) + value
    return sums


def _replaced(
    old: Work, new: Work, values: Callable[[Kernel], Iterable[str]]
) -> tuple[str, str] | None:
    """Return a value that came or went, each with the other side's commonest."""
    before, after = old.shares(values), new.shares(values)
    if not (before and after):
        return None
    was, now = (
        max(mine, key=lambda v: (mine[v] >= _MUCH and other.get(v, 0) < _LITTLE, mine[v], v))
        for mine, other in ((before, after), (after, before))
    )
    came = after[now] >= _MUCH and before.get(now, 0) < _LITTLE
    went = before[was] >= _MUCH and after.get(was, 0) < _LITTLE
    return (was, now) if was != now and (came or went) else None


def _types(kernel: Kernel) -> list[str]:
    return [_TYPE_NAMES[name] for name in (kernel.dtype or "").split(":") if name in _TYPE_NAMES]


def _layouts(kernel: Kernel) -> list[str]:
    return kernel.layout.split(":") if kernel.layout else []


def _dtype(old: Work, new: Work) -> Cause | None:
    if not (found := _replaced(old, new, _types)):
        return None
    words = f"now computes in {found[1]} instead of {found[0]}"
    return Cause("dtype", words, Change("dtype", *found))


def _loop(old: Work, new: Work) -> Cause | None:
    fewer, more = sorted((old.calls, new.calls))
    if more < max(_LOOP_FACTOR * fewer, fewer + _LOOP_CALLS) or PYTHON not in old.ops | new.ops:
        return None
    moving = [part for work in (old, new) for _, part in work.of(Role.DATA_MOVEMENT)]
    large = sum(part.total for part in moving if part.total > _SMALL_OP_MS * part.calls)
    if 2 * large > abs(new.total - old.total):  # one copy is several ops
        return None
    calls = f"{counted(round(new.calls), 'op')} instead of {count(round(old.calls))}"
    words = f"now runs {calls}, as a Python loop does" if more == new.calls else f"now runs {calls}"
    return Cause("python-loop", words, _call_counts(old, new))


def _varying_shapes(old: Work, new: Work) -> Cause | None:
    if not (old.side.steps and new.side.steps) or not (op := new.main_op()):
        return None
    before, after = old.shapes(op), new.shapes(op)
    # A shape that is not in every step has under one call in the mean step.
    varied, varies = (sum(calls < 0.9 for calls in side.values()) > 1 for side in (before, after))
    if varied == varies or not before:
        return None
    shapes = f"{op} has {counted(len(after), 'shape')} instead of {len(before):,}"
    words = "now gets input sizes that keep changing" if varies else "now gets fixed input sizes"
    return Cause(
        "varying-shapes", f"{words}, so that {shapes}", Change("shapes", len(before), len(after))
    )


def _gradients(old: Work, new: Work) -> Cause | None:
    was, now = old.records_gradients(), new.records_gradients()
    if was == now or not (old.side.steps and new.side.steps):
        return None
    words = "now records gradients for autograd" if now else "no longer records gradients"
    return Cause(
        "gradients", words, Change("gradients", *("on" if x else "off" for x in (was, now)))
    )


def _other_op(old: Work, new: Work) -> Cause | None:
    was, now = old.main_op(), new.main_op()
    if not (was and now) or was in new.computing or now in old.computing:
        return None
    enabled = [work.side.profile.runs[0].conditions.onednn_enabled for work in (old, new)]
    why = ""
    if enabled == [True, False]:
        why = ", as mkldnn is switched off"
    elif "mkldnn" in was and "mkldnn" not in now and old.arithmetic == new.arithmetic:
        # The setting is read once, so it misses a layer that switches it off and on again.
        why = ", as when mkldnn is switched off"
    return Cause("op", f"now runs {now} instead of {was}{why}", Change("op", was, now))


def _shape(old: Work, new: Work) -> Cause | None:
    if not (op := new.main_op()):
        return None
    before, after = old.shapes(op), new.shapes(op)
    if not (before and after) or before.keys() == after.keys():
        return None
    steady = min(*before.values(), *after.values()) >= 0.9
    if not steady and not (len(before) == 1 or len(after) == 1):
        return None  # both vary, and the traced steps need not be the same ones
    was = next((shape for shape in before if shape not in after), None)
    now = next((shape for shape in after if shape not in before), None)
    if not (was and now):
        return None
    size, more = "another shape", ""
    if old.arithmetic and new.arithmetic and (factor := new.arithmetic / old.arithmetic) != 1:
        size = "a larger shape" if factor > 1 else "a smaller shape"
        more = f", {factor:.3g}x the arithmetic"
    words = f"now runs {op} on {size}, [{now}] instead of [{was}]{more}"
    return Cause("shape", words, Change("shape", was, now))


def _copies(old: Work, new: Work) -> Cause | None:
    before, after = (work.of(Role.DATA_MOVEMENT) for work in (old, new))
    calls = [sum(part.calls for _, part in side) for side in (before, after)]
    spent = sum(part.total for _, part in after) - sum(part.total for _, part in before)
    if abs(calls[1] - calls[0]) < 0.5 or abs(spent) < _LITTLE * max(old.total, new.total):
        return None
    copy = max(after if spent > 0 else before, key=lambda item: item[1].total)[0]
    # One copy is several ops, one inside the other.
    was, now = (sum(p.calls for k, p in side if k.op == copy.op) for side in (before, after))
    change = Change("copies", *(round(n, 1) for n in ((was, now) if was != now else calls)))
    if spent > 0 and len(set(_layouts(copy))) > 1:
        layouts = " and ".join(dict.fromkeys(_layouts(copy)))
        words = f"now copies its data to change the layout, between {layouts}"
        return Cause("layout-copies", words, change)
    words = f"now copies {'more' if spent > 0 else 'less'} data with {copy.op}"
    return None if _is_outweighed(spent, old, new) else Cause("copies", words, change)


def _is_outweighed(effect: float, old: Work, new: Work) -> bool:
    """A change is no cause if the row went the other way, and much further."""
    return (old.total - new.total) * effect > 2 * effect**2


def _field(name: str, noun: str, values: Callable[[Kernel], Iterable[str]]) -> _Rule:
    def rule(old: Work, new: Work) -> Cause | None:
        if not (found := _replaced(old, new, values)):
            return None
        words = f"now uses the {noun} {found[1]} instead of {found[0]}"
        return Cause(name, words, Change(name, *found))

    return rule


def _overhead(old: Work, new: Work) -> Cause | None:
    replicated = min(len(work.side.tables) for work in (old, new)) > 1
    share = _REPLICATED_OVERHEAD_SHARE if replicated else _OVERHEAD_SHARE
    for op, kind, where in ((PYTHON, "python", "in Python code"), (OUTSIDE, "outside", "in no op")):
        was, now = old.ops.get(op, 0), new.ops.get(op, 0)
        least = max(abs(new.total - old.total) / 2, share * max(old.side.total, new.side.total))
        if max(was, now) > _OVERHEAD_FACTOR * min(was, now) and abs(now - was) > least:
            words = f"now spends {amount(now)} ms {where} instead of {amount(was)}"
            return Cause(kind, words, Change(f"{kind}_ms", was, now))
    return None


def _more_ops(old: Work, new: Work) -> Cause | None:
    for mine, other, verb in ((new, old, "now also runs"), (old, new, "no longer runs")):
        own = [op for op in mine.computing if op not in other.computing]
        spent = sum(mine.computing[op] for op in own)
        effect = spent if mine is new else -spent
        if spent > _LITTLE * mine.total and not _is_outweighed(effect, old, new):
            op = max(own, key=mine.computing.__getitem__)
            change = Change("op", None, op) if mine is new else Change("op", op, None)
            return Cause("other-ops", f"{verb} {op}", change)
    return None


def _calls(old: Work, new: Work) -> Cause | None:
    if not (op := new.main_op()):
        return None
    was, now = (sum(p.calls for k, p in work.kernels if k.op == op) for work in (old, new))
    if not was or abs(now - was) < max(0.5, _LITTLE * was):
        return None
    if _is_outweighed(old.ops[op] * (now / was - 1), old, new):
        return None
    words = f"now calls {op} {counted(round(now, 1), 'time')} instead of {count(round(was, 1))}"
    return Cause("calls", words, Change("calls", round(was, 1), round(now, 1)))


def _host_op(old: Work, new: Work) -> Cause | None:
    before, after = old.host_ops, new.host_ops
    was, now = (max(ops, key=ops.__getitem__) for ops in (before, after))
    if not (was and now) or was in after or now in before:
        return None
    return Cause("op", f"now runs {now} instead of {was}", Change("op", was, now))


def _device_kernel(old: Work, new: Work) -> Cause | None:
    # The costliest kernels of a layer's two sides may serve different ops.
    shared = [op for op in new.host_ops if op in old.host_ops]
    if shared:
        op = max(shared, key=lambda op: abs(new.host_ops[op] - old.host_ops[op]))
        old, new = (
            Work([p for p in w.parts if (p.origin.host_op or "") == op], w.side) for w in (old, new)
        )
    if not (cause := _other_op(old, new)):
        return None
    was, now = (clipped(str(name), _KERNEL_NAME) for name in cause.change[1:])
    words = f"now runs the kernel {now} instead of {was}"
    return Cause("kernel", words, cause.change._replace(field="kernel"))


def _call_counts(old: Work, new: Work) -> Change:
    return Change("calls", round(old.calls, 1), round(new.calls, 1))


_RULES: Sequence[_Rule] = (
    _field("device", "device", lambda kernel: filter(None, [kernel.device])),
    _dtype,
    _loop,
    _varying_shapes,
    _gradients,
    _other_op,
    _shape,
    _overhead,
    _copies,
    _field("impl", "implementation", lambda kernel: filter(None, [kernel.impl])),
    _field("layout", "layout", _layouts),
    _calls,
    _more_ops,
)
# A device kernel's shape is its grid, which differs between any two cards.
_DEVICE_RULES: Sequence[_Rule] = (_dtype, _host_op, _device_kernel, _calls)
_IMPLIES = {
    "dtype": ("other-ops",),
    "python-loop": ("calls", "other-ops", "layout", "copies", "layout-copies"),
    "varying-shapes": ("shape",),
    "op": ("other-ops", "calls"),
}
