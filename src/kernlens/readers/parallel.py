"""Work on several cores, with results in order and memory bounded."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

A = TypeVar("A")
B = TypeVar("B")

# Past this, the one thread that reads and adds up is the limit.
_MOST_THREADS = 4


def ordered_map(function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    """Map with one thread a core. The caller's is one of them, and works when it would wait.

    With more threads than cores, the one that holds the interpreter lock is often not running.
    """
    threads = min(cores(), _MOST_THREADS)
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads - 1)
    jobs: deque[tuple[A, Future[B]]] = deque()
    try:
        for item in items:
            jobs.append((item, pool.submit(function, item)))
            while jobs and (len(jobs) > threads + 1 or jobs[0][1].done()):
                yield _oldest_result(function, jobs)
        while jobs:
            yield _oldest_result(function, jobs)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _oldest_result(function: Callable[[A], B], jobs: deque[tuple[A, Future[B]]]) -> B:
    item, newest = jobs[-1]
    if not jobs[0][1].done() and newest.cancel():
        done: Future[B] = Future()
        done.set_result(function(item))
        jobs[-1] = item, done
    return jobs.popleft()[1].result()


def cores() -> int:
    usable = getattr(os, "sched_getaffinity", None)
    return len(usable(0)) if usable else os.cpu_count() or 1
