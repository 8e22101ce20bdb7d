"""Parquet: a row for each call, or for each site where the input has no single calls."""

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kernlens.analysis.selection import Selection
from kernlens.model.costs import Basis, Metric
from kernlens.model.profile import Profile
from kernlens.model.sites import Function, Site
from kernlens.render.calls import arrays_of, has_single_calls
from kernlens.render.stacks import rounded

_KERNEL_TEXT = ("prop_kind", "impl", "shape", "dtype", "layout", "fusion", "device", "node")
_ROWS_AT_ONCE = 1 << 20


def write(profile: Profile, selection: Selection, out: BinaryIO) -> list[str]:
    singly = has_single_calls(profile)
    tables = _calls(profile, selection) if singly else _sites(profile, selection)
    first = next(tables)
    # Without Arrow's own schema, readers see plain text and not categories.
    with pq.ParquetWriter(out, first.schema, compression="zstd", store_schema=False) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
    site = "function" if profile.calls is None else "kernel"
    notes = [f"Each row is one {'call' if singly else site}."]
    if (launches := len(profile.runs)) > 1:
        notes.append(f"It holds all {launches} launches: divide sums by {launches} for the mean.")
    return notes


def _calls(profile: Profile, selection: Selection) -> Iterator[pa.Table]:
    for number, run in enumerate(profile.runs):
        for process, calls in enumerate(arrays_of(run, selection)):
            described = {
                name: column.dictionary_encode() if column.type == pa.string() else column
                for name, column in _described(profile, calls.kernels).items()
            }
            for start in range(0, len(calls.kernel_index) or 1, _ROWS_AT_ONCE):
                part = slice(start, start + _ROWS_AT_ONCE)
                index = pa.array(calls.kernel_index[part])
                count = len(index)
                threads = pa.nulls(count, pa.int64())
                yield pa.table(
                    {name: column.take(index) for name, column in described.items()}
                    | {
                        "launch": np.full(count, number, np.int32),
                        "process": np.full(count, process, np.int32),
                        "thread": threads if calls.thread is None else calls.thread[part],
                        "start_ms": pa.array(calls.start_ms[part], from_pandas=True),  # NaN: null
                        "calls": np.ones(count, np.int64),
                        "total_ms": calls.duration_ms[part],
                    }
                )


def _sites(profile: Profile, selection: Selection) -> Iterator[pa.Table]:
    counted = {Basis.TIMED: "calls", Basis.SAMPLED: "samples"}.get(profile.metric.basis)
    for number, run in enumerate(profile.runs):
        tables = {metric: run.costs.get(metric, {}) for metric in profile.metrics}
        every_site = dict.fromkeys(site for costs in tables.values() for site in costs)
        sites = list(filter(selection.accepts, every_site))
        columns = _described(profile, sites) | {"launch": np.full(len(sites), number, np.int32)}
        if counted:
            main = tables[profile.metric]
            counts = [main[site].count if site in main else 0 for site in sites]
            columns[counted] = pa.array(counts, pa.int64())
        for metric, costs in tables.items():
            totals = [costs[site].total if site in costs else 0 for site in sites]
            name = "total_ms" if metric == profile.metric and metric.unit == "ms" else metric.name
            columns[name] = _amounts(totals, metric)
        yield pa.table(columns)


def _amounts(totals: list[float], metric: Metric) -> pa.Array:
    if metric.basis is Basis.SIMULATED:
        return pa.array(list(rounded(totals)), pa.int64())
    return pa.array(map(float, totals), pa.float64())


def _described(profile: Profile, sites: Sequence[Site]) -> dict[str, Any]:
    texts: dict[str, list[str | None]] = {
        "label": [profile.label] * len(sites),
        "id": [site.id for site in sites],
        "op": [site.op for site in sites],
    }
    kernels = [site.kernel if isinstance(site, Function) else site for site in sites]
    if profile.calls is None:
        texts["function"] = [getattr(site, "name", None) for site in sites]
        for name in ("kind", "library", "file"):
            texts[name] = [getattr(site, name, None) for site in sites]
    for name in _KERNEL_TEXT:
        texts[name] = [getattr(kernel, name, None) for kernel in kernels]
    columns = {name: pa.array(map(_utf8, column), pa.string()) for name, column in texts.items()}
    if profile.calls is not None:
        for name in ("flops", "bytes_moved"):
            values = [getattr(kernel, name, None) for kernel in kernels]
            columns[name] = pa.array((v if v is None else float(v) for v in values), pa.float64())
    return columns


def _utf8(text: str | None) -> bytes | None:
    """A file name that is not UTF-8 reaches Python as surrogates, which Arrow refuses."""
    return None if text is None else text.encode(errors="replace")
