"""From device work and its launches to one Device for each accelerator."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from kernlens.model.devices import GRAPH_LAUNCH, NO_LAUNCH, NO_OP, Device, Idle, Stake, Work
from kernlens.model.origins import NO_ORIGIN
from kernlens.model.sites import Role
from kernlens.readers.timeline import idle
from kernlens.readers.timeline.builder import Trait
from kernlens.readers.timeline.intervals import Times, Union
from kernlens.readers.timeline.launches import host_ops
from kernlens.readers.timeline.nesting import Mask, Rows, Spans, nearest, take
from kernlens.readers.timeline.origins import Origins
from kernlens.readers.timeline.tally import Booked, as_calls, column, distinct, kernels_of, sums

_STAKES = 8


class Card(NamedTuple):
    """What an input says about a device, apart from its work."""

    name: str | None = None
    number: str | None = None
    capability: int | None = None


class Setup(NamedTuple):
    source: str
    cards: Mapping[str, Card] = {}
    """By the text of the first half of a stream's key in the timeline."""
    rank: int | None = None
    world_size: int | None = None


class DeviceReducer:
    def __init__(self, spans: Spans, origins: Origins, setup: Setup, *, keep_calls: bool) -> None:
        self._spans, self._origins, self._setup = spans, origins, setup
        self._keep_calls = keep_calls
        self._host = idle.Host.of(spans)
        self._worker = nearest(spans.parent, spans.where(lambda label: label.work))
        self._kernel, self._kernels = kernels_of(spans)
        self._graphs = spans.having(Trait.GRAPH)
        self._traits = np.array([label.traits for label in spans.labels], dtype=np.intc)

    def devices(self, booked: Booked, launch: Rows) -> list[Device]:
        owner = self._spans.process(booked.rows)
        found = [
            self._device(booked.part(owner == number), launch[owner == number])
            for number in np.unique(owner).tolist()
        ]
        return sorted(found, key=lambda device: (len(device.index), device.index))

    def _device(self, booked: Booked, launch: Rows) -> Device:
        spans, setup = self._spans, self._setup
        start, end = spans.start[booked.rows], spans.end(booked.rows)

        def covered(chosen: Mask) -> float:
            return Union(start[chosen], end[chosen]).length / 1000

        kernel, busy = self._having(booked, Trait.KERNEL), Union(start, end)
        talks = np.array([k.role is Role.COMMUNICATION for k in booked.kernels])[booked.kernel]
        pageable = self._having(booked, Trait.PAGEABLE)
        plain = self._having(booked, Trait.PLAIN_FP32)
        gaps = idle.gaps_of(spans, self._host, booked.rows, launch, busy)
        key = str(spans.threads[spans.thread[booked.rows[0]]][0])
        card = setup.cards.get(key, Card())
        index = card.number or key
        device = Device(
            name=card.name or f"GPU {index}",
            rank=setup.rank,
            kernels=int(kernel.sum()),
            kernel_ms=float(booked.ms[kernel].sum()),
            span_ms=float(busy.end[-1] - busy.start[0]) / 1000,
            busy_ms=busy.length / 1000,
            exposed_communication_ms=max(covered(kernel) - covered(kernel & ~talks), 0),
            idle={str(c): float(us.sum()) / 1000 for c, us in gaps.lengths.items() if us.any()},
            index=index,
            source=PurePath(setup.source).name,
            capability=card.capability,
            world_size=setup.world_size,
            communication_ms=covered(talks),
            copy_ms=covered(~kernel),
            exposed_copy_ms=max(busy.length / 1000 - covered(kernel), 0),
            python_traced=bool((self._traits & int(Trait.PYTHON)).any()),
            loads_in_process=bool((self._traits & int(Trait.IN_PROCESS)).any()),
            by_op=_by_op(booked.part(~talks)),
            syncs=self._syncs(gaps),
            delays=self._delays(gaps),
            pageable=_costliest(booked.part(pageable)),
            pageable_ms=float(booked.ms[pageable].sum()),
            plain_fp32=_costliest(booked.part(plain)),
            plain_fp32_ms=float(booked.ms[plain].sum()),
            work=self._work(booked.part(kernel), launch[kernel]),
            collectives=self._collectives(booked.part(talks)),
        )
        return self._with_calls(device, booked, gaps) if self._keep_calls else device

    def _having(self, booked: Booked, trait: Trait) -> Mask:
        chosen: Mask = self._traits[self._spans.label[booked.rows]] & int(trait) != 0
        return chosen

    def _syncs(self, gaps: idle.Gaps) -> list[Stake]:
        us = gaps.lengths[Idle.SYNC]
        caused = sums(gaps.wait[us > 0], us[us > 0] / 1000)
        if not caused:
            return []
        waits = np.array(list(caused))
        ms = np.array([ms for _, ms in caused.values()])
        return self._host_stakes(waits, self._called_ops(waits), ms)

    def _delays(self, gaps: idle.Gaps) -> list[Stake]:
        spans = self._spans
        for cause, start, length in gaps.stretches():
            if cause is Idle.LAUNCH:
                late = Union(start, start + length)
                found = [spans.own_within(thread, late) for thread in gaps.threads]
                rows, us = (np.concatenate(parts) for parts in zip(*found, strict=True))
                kept = (us > 0) & (self._kernel[spans.label[rows]] >= 0)
                return self._host_stakes(rows[kept], rows[kept], us[kept] / 1000)
        return []

    def _called_ops(self, rows: Rows) -> Rows:
        """Users know the op that they called, such as `item`, and not the ones inside it."""
        spans = self._spans
        inner = np.array([label.name.startswith("aten::") for label in spans.labels])
        while True:
            above = take(self._origins.op, spans.parent[rows])
            if not (nested := (above >= 0) & inner[spans.label[above]]).any():
                return rows
            rows = np.where(nested, above, rows)

    def _host_stakes(self, rows: Rows, askers: Rows, ms: Times) -> list[Stake]:
        origin, origins = self._origins.of(rows, *host_ops(self._spans, self._origins, askers))
        kernel = self._kernel[self._spans.label[rows]]
        return _costliest(Booked(rows, ms, kernel, self._kernels, origin, origins))

    def _work(self, booked: Booked, launch: Rows) -> list[Work]:
        op = np.where(self._graphs[launch], -1, take(self._worker, launch))
        ops, call = np.unique(op[op >= 0], return_inverse=True)
        by_label = sums(self._spans.label[ops], np.bincount(call, booked.ms[op >= 0]).astype(float))
        found = []
        for number, (calls, ms) in by_label.items():
            label = self._spans.labels[number]
            if (kernel := label.kernel) and label.work and ms > 0:
                flops, moved = label.work
                what = (kernel.id, kernel.op, kernel.shape, kernel.dtype)
                found.append(Work(*what, calls, ms, flops * calls, moved and moved * calls))
        return found

    def _collectives(self, booked: Booked) -> dict[str, Any]:
        found: defaultdict[str, list[float]] = defaultdict(list)
        labels = map(self._spans.labels.__getitem__, self._spans.label[booked.rows].tolist())
        for label, ms in zip(labels, booked.ms.tolist(), strict=True):
            found[f"{label.name} {label.group}".strip()].append(ms)
        return {kind: column("d", times) for kind, times in found.items()}

    def _with_calls(self, device: Device, booked: Booked, gaps: idle.Gaps) -> Device:
        spans, streams = self._spans, {}
        thread = spans.thread[booked.rows]
        for number in np.unique(thread).tolist():
            name = str(spans.threads[number][1]).removeprefix("stream ")
            streams[f"stream {name}"] = as_calls(spans, booked.part(thread == number))
        by_cause = {
            str(cause): (column("d", start / 1000), column("d", length / 1000))
            for cause, start, length in gaps.stretches()
        }
        return replace(device, streams=streams, gaps=by_cause)


def _stakes(booked: Booked) -> list[Stake]:
    origin = np.zeros_like(booked.kernel) if booked.origin is None else booked.origin
    origins = booked.origins or [NO_ORIGIN]
    pair, firsts = distinct(origin, booked.kernel)
    return [
        Stake(origins[origin[firsts[n]]], booked.kernels[booked.kernel[firsts[n]]], calls, ms)
        for n, (calls, ms) in sums(pair, booked.ms).items()
    ]


def _costliest(booked: Booked) -> list[Stake]:
    return sorted(_stakes(booked), key=lambda stake: -stake.ms)[:_STAKES]


def _by_op(booked: Booked) -> dict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for origin, kernel, _, ms in _stakes(booked):
        named = not (origin.host_op or "").startswith((GRAPH_LAUNCH, NO_LAUNCH, NO_OP))
        totals[(named and origin.host_op) or kernel.op] += ms
    return dict(totals)
