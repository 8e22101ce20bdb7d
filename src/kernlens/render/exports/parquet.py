"""Parquet: a row for each call, or for each site and origin where there are no single calls."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from arro3.core import Array, DataType, RecordBatch, RecordBatchReader, Schema
from arro3.core import Field as ArrowField
from arro3.io import write_parquet
from numpy.typing import NDArray

from kernlens.analysis.selection import Selection
from kernlens.model.costs import Basis, Cost, Metric
from kernlens.model.origins import NO_ORIGIN, ORIGIN_FIELDS, Origin
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import KERNEL_FIELDS, Function, Site
from kernlens.render.calls import arrays_of, has_single_calls
from kernlens.render.stacks import rounded

_ROWS_AT_ONCE = 1 << 18
_Columns = dict[str, Array]


def write(profile: Profile, selection: Selection, out: BinaryIO) -> list[str]:
    singly = has_single_calls(profile)
    out.write(_encoded(_calls(profile, selection) if singly else _sites(profile, selection)))
    row = "call" if singly else "function" if profile.calls is None else "kernel"
    if not singly and any(run.origins for run in profile.runs):
        row += " in one layer and line"
    notes = [f"Each row is one {row}."]
    if not singly and any(run.steps for run in profile.runs):
        notes.append("The costs are those of one step.")
    if (launches := len(profile.runs)) > 1:
        notes.append(f"It holds all {launches} launches: divide sums by {launches} for the mean.")
    return notes


def _encoded(parts: Iterator[_Columns]) -> memoryview:
    """The writer panics at a Python exception, so Ctrl-C and a full disk are kept outside it."""
    first = next(parts)
    schema = Schema([ArrowField(name, column.type) for name, column in first.items()])
    stopped: list[BaseException] = []

    def batches() -> Iterator[RecordBatch]:
        try:
            yield RecordBatch(list(first.values()), schema=schema)
            for columns in parts:
                yield RecordBatch(list(columns.values()), schema=schema)
        except BaseException as error:
            stopped.append(error)

    file = io.BytesIO()
    reader = RecordBatchReader.from_batches(schema, batches())
    # Without Arrow's own schema, readers see plain text and not categories.
    write_parquet(reader, file, compression="zstd(1)", skip_arrow_metadata=True)
    if stopped:
        raise stopped[0]
    return file.getbuffer()


def _calls(profile: Profile, selection: Selection) -> Iterator[_Columns]:
    category = DataType.dictionary(DataType.int32(), DataType.string())
    for number, run in enumerate(profile.runs):
        for process, calls in enumerate(arrays_of(run, selection, by_origin=True)):
            described = {
                name: column.cast(category) if DataType.is_string(column.type) else column
                for name, column in _described(profile, calls.kernels, calls.origins).items()
            }
            for start in range(0, len(calls.kernel_index) or 1, _ROWS_AT_ONCE):
                part = slice(start, start + _ROWS_AT_ONCE)
                index, starts = _array(calls.kernel_index[part]), calls.start_ms[part]
                count = len(index)
                threads = np.zeros(count, np.int64) if calls.thread is None else calls.thread[part]
                yield {name: column.take(index) for name, column in described.items()} | {
                    "launch": _array(np.full(count, number, np.int32)),
                    "process": _array(np.full(count, process, np.int32)),
                    "thread": _array(threads, np.full(count, calls.thread is None)),
                    "start_ms": _array(starts, np.isnan(starts)),
                    "calls": _array(np.ones(count, np.int64)),
                    "total_ms": _array(calls.duration_ms[part]),
                }


def _array(values: NDArray[Any], unknown: NDArray[np.bool_] | None = None) -> Array:
    column = Array.from_numpy(values)
    if unknown is None or not unknown.any():
        return column
    places = [None if missing else at for at, missing in enumerate(unknown.tolist())]
    return column.take(Array(places, DataType.int32()))


def _sites(profile: Profile, selection: Selection) -> Iterator[_Columns]:
    counted = {Basis.TIMED: "calls", Basis.SAMPLED: "samples"}.get(profile.metric.basis)
    stepped = any(run.steps for run in profile.runs)
    for number, run in enumerate(profile.runs):
        tables = {metric: _by_origin(run, metric, profile.metric) for metric in profile.metrics}
        every = dict.fromkeys(key for costs in tables.values() for key in costs)
        keys = [(site, origin) for site, origin in every if selection.accepts(site)]
        columns = _described(profile, [site for site, _ in keys], [origin for _, origin in keys])
        columns["launch"] = _array(np.full(len(keys), number, np.int32))
        if counted:
            counts = [tables[profile.metric].get(key, Cost()).count for key in keys]
            # A mean step can hold a fraction of a call.
            whole = not stepped and all(count == round(count) for count in counts)
            columns[counted] = _array(np.array(counts, np.int64 if whole else np.float64))
        for metric, costs in tables.items():
            totals = [costs[key].total if key in costs else 0 for key in keys]
            name = "total_ms" if metric == profile.metric and metric.unit == "ms" else metric.name
            exact = metric.basis is Basis.SIMULATED
            columns[name] = _array(
                np.array(list(rounded(totals)), np.int64) if exact else np.array(totals, float)
            )
        yield columns


def _by_origin(run: Run, metric: Metric, main: Metric) -> dict[tuple[Site, Origin], Cost]:
    if metric == main:
        return {(site, origin): cost for origin, site, cost in run.by_origin(main)}
    return {(site, NO_ORIGIN): cost for site, cost in run.costs.get(metric, {}).items()}


def _described(profile: Profile, sites: Sequence[Site], origins: Sequence[Origin]) -> _Columns:
    columns = {
        "label": _texts([profile.label] * len(sites)),
        "id": _texts(site.id for site in sites),
        "op": _texts(site.op for site in sites),
    }
    if profile.calls is None:
        columns["function"] = _texts(getattr(site, "name", None) for site in sites)
        for name in ("kind", "library", "file"):
            columns[name] = _texts(getattr(site, name, None) for site in sites)
    kernels = [site.kernel if isinstance(site, Function) else site for site in sites]
    for name in (field.name for field in KERNEL_FIELDS if field.name not in columns):
        columns[name] = _texts(getattr(kernel, name, None) for kernel in kernels)
    for name in ORIGIN_FIELDS:
        columns[name] = _texts(getattr(origin, name) for origin in origins)
    if profile.calls is not None:
        for name in ("flops", "bytes_moved"):
            values = np.array([getattr(kernel, name, None) for kernel in kernels], float)
            columns[name] = _array(values, np.isnan(values))
    return columns


def _texts(texts: Iterable[str | None]) -> Array:
    """A file name that is not UTF-8 reaches Python as surrogates, which Arrow refuses."""
    valid = [text and text.encode(errors="replace").decode() for text in texts]
    return Array(valid, DataType.string())
