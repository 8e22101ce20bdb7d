"""Measuring this machine's peak rates, once.

Each figure is the best of many short trials, so that other work on the machine rarely lowers it.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from kernlens import machine, process
from kernlens.machine import Peak

_Key = TypeVar("_Key")
_SIDE = 512
_WORKING_SETS = (32 << 10, 512 << 10, 8 << 20, 32 << 20, 384 << 20)
_TRIAL_S = 0.06
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"), "1")


def measured() -> Peak | None:
    """Return the cached peak, or measure it in about a second; None if that fails."""
    return machine.peak() or measure()


def measure() -> Peak | None:
    """Other work on the machine can only lower a rate, so the best so far is kept."""
    command = process.Command((sys.executable, "-P", "-m", __name__), _ONE_THREAD | _widest_code())
    outcome, printed, _ = process.capture(command, timeout=120)
    if not outcome.ok:
        return None
    found = Peak(*json.loads(printed))
    if known := machine.peak():
        found = Peak(
            _best_of(known.gflop_per_s, found.gflop_per_s),
            sorted(_best_of(dict(known.gb_per_s), dict(found.gb_per_s)).items()),
            max(known.memory_gb_per_s, found.memory_gb_per_s),
            max(known.cores, found.cores),
        )
    machine.keep_peak(found)
    return found


def _best_of(old: dict[_Key, float], new: dict[_Key, float]) -> dict[_Key, float]:
    return old | {key: max(rate, old.get(key, 0)) for key, rate in new.items()}


def _widest_code() -> dict[str, str]:
    """NumPy's OpenBLAS takes a processor that is newer than itself for one with AVX2 alone."""
    has_avx512 = {"avx512f", "avx512vl", "avx512dq", "avx512bw"} <= set(machine.cpu_flags().split())
    return {"OPENBLAS_CORETYPE": "SkylakeX"} if has_avx512 else {}


def _measure() -> Peak:
    import numpy as np

    arithmetic = {}
    for name, dtype in (("f32", np.float32), ("f64", np.float64)):
        left, right, product = np.ones((3, _SIDE, _SIDE), dtype)
        seconds = _best(lambda: np.matmul(left, right, out=product))  # noqa: B023
        arithmetic[name] = 2 * _SIDE**3 / seconds / 1e9
    arithmetic["f64"] = max(arithmetic["f64"], arithmetic["f32"] / 2)  # half as many in a vector
    data = np.ones(_WORKING_SETS[-1] // 4, np.float32)
    by_size = [(size, _bandwidth(data[: size // 4].data, 1)) for size in _WORKING_SETS]
    cores = _cores()
    return Peak(arithmetic, by_size, _bandwidth(data.data, cores), cores)


def _bandwidth(data: memoryview, threads: int) -> float:
    """Return the GB/s of reading, or of copying one half to the other if that is faster."""
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np

    each = len(data) // threads // 2
    parts = np.asarray(data)[: 2 * each * threads].reshape(threads, 2, each)
    passes = max(1, (4 << 20) // parts.nbytes)
    # As views with a stride of 0, many passes over small data cost one call.
    views = np.lib.stride_tricks.as_strided(
        parts, (threads, 2, passes, each), (*parts.strides[:2], 0, 4)
    )
    works: tuple[Callable[[int], object], ...] = (
        lambda n: np.vecdot(views[n, 0], views[n, 1]),
        lambda n: np.positive(views[n, 0], out=views[n, 1]),
    )
    with ThreadPoolExecutor(threads) as pool:
        spread = pool.map if threads > 1 else map
        clock = time.perf_counter if threads > 1 else time.thread_time
        seconds = min(_best(lambda: list(spread(x, range(threads))), clock) for x in works)  # noqa: B023
    return float(parts.nbytes * passes / seconds / 1e9)


def _best(work: Callable[[], object], clock: Callable[[], float] = time.thread_time) -> float:
    """A thread's own clock stands still while other programs have its core."""
    times: list[float] = []
    while len(times) < 4 or sum(times) < _TRIAL_S:
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def _cores() -> int:
    """Count cores, and not their hardware threads, which share the arithmetic units."""
    lists = Path("/sys/devices/system/cpu").glob("cpu[0-9]*/topology/thread_siblings_list")
    return len({path.read_text() for path in lists}) or os.cpu_count() or 1


if __name__ == "__main__":
    sys.stdout.write(json.dumps(_measure()))
