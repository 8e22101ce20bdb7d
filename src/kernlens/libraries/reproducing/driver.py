"""Runs generated programs in the user's own Python, which may be 3.9 and lack kernlens.

It reads `job.json` in the folder that it is given, and appends each result to `events` there.
A program has `calls(device, threads)`, which yields the time of one call after another, and may
have `check(device, threads)` and `SHAPES`.
"""

from __future__ import annotations

import importlib
import json
import os
import runpy
import signal
import statistics
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from waiting import Waiting  # type: ignore[import-not-found]

_WARM_UP_MS, _BUDGET_MS = 10, 40
_FEWEST_CALLS, _MOST_CALLS = 3, 2000
_LONG_MS = 500
"""A call this long warms itself up, and its noise is small."""
_LARGER_THAN_CACHES = 128 << 20


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text(encoding="utf-8"))
    with (folder / "events").open("a", encoding="utf-8", buffering=1) as events:
        framework = importlib.import_module(job["module"])
        print(json.dumps(_describe(framework, job["threads"])), file=events)
        for task in job["tasks"]:
            signal.alarm(job["timeout_s"])  # its default action ends a call that never returns
            try:
                result = task.get("refused") or _run(folder / str(task["number"]), task, job)
            except Exception as error:
                first = (str(error).strip().splitlines() or [type(error).__name__])[0]
                result = f"the framework refuses it: {first[:300].rstrip('.')}"
            except SystemExit as stop:  # a program's own words
                result = str(stop.code)
            print(json.dumps(result), file=events)


def _describe(framework: Any, threads: int | None) -> dict[str, Any]:
    found = {"version": str(framework.__version__), "threads": threads}
    if framework.__name__ == "torch":
        found["threads"] = threads or framework.get_num_threads()
        ask = getattr(getattr(framework.backends, "cpu", None), "get_cpu_capability", None)
        found["isa"] = ask and ask()
    return found


def _run(folder: Path, task: dict[str, Any], job: dict[str, Any]) -> dict[str, Any]:
    program = runpy.run_path(str(folder / "repro.py"))
    where = task["device"], job["threads"]
    if job["check"]:
        return {"accuracy": program["check"](*where)}

    def watched() -> Iterator[float]:
        for ms in program["calls"](*where):
            yield ms
            signal.alarm(job["timeout_s"])

    calls = watched()
    if next(calls) < _LONG_MS and not job["repeat"]:
        _until(calls, _WARM_UP_MS, 1)
    waiting = Waiting()
    times = list(islice(calls, job["repeat"])) if job["repeat"] else _until(calls, _BUDGET_MS)
    typical = statistics.median_low(times)
    result = {"time_ms": typical, "best_ms": min(times), "disturbed": waiting.was_long()}
    if typical < task["cold_under_ms"]:
        result["cold_ms"] = _cold(calls)
    return {**result, "shapes": program.get("SHAPES")}


def _until(calls: Iterator[float], budget_ms: float, fewest: int = _FEWEST_CALLS) -> list[float]:
    """The budget includes what a program does between calls, which can be most of it."""
    end, times = time.perf_counter() + budget_ms / 1000, [next(calls)]
    while times[0] < _LONG_MS and len(times) < _MOST_CALLS:
        if len(times) >= fewest and time.perf_counter() > end:
            break
        times.append(next(calls))
    return times


def _cold(calls: Iterator[float]) -> float:
    other, times = bytearray(b"\1") * _LARGER_THAN_CACHES, []
    for _ in range(_FEWEST_CALLS):
        other.find(0)  # reading it pushes the op's data out
        times.append(next(calls))
    return statistics.median_low(times)


if __name__ == "__main__":
    del sys.path[0]  # our modules must not shadow the framework's
    os.chdir(sys.argv[1])
    main(Path.cwd())
