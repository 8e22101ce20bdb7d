"""Reading a job's files side by side: in threads, in processes, or on a Dask cluster.

Each file is reduced alone, to a profile whose size follows its distinct kernels. The results come
back in the files' order, a few at a time, so the merged profile is the same however it was read.
"""

import contextlib
import os
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from kernlens.errors import KernlensError
from kernlens.model.profile import Profile
from kernlens.readers.parallel import cores, ordered_map
from kernlens.readers.request import Request

Result: TypeAlias = Profile | KernlensError
Read: TypeAlias = Callable[[Path, Request], Profile]

# Starting a process costs about as much as reading this much text.
_WORTH_A_PROCESS = 32 << 20
_USUAL_COMPRESSION = 15
_PACKED = (".gz", ".zst", ".xz", ".bz2")
_CONNECT_SECONDS = 10
_STAYS_HERE = ("progress", "stop", "jobs", "cluster")


class _Job(NamedTuple):
    """One file's reading, in a form that can be sent to another process."""

    read: Read
    path: Path
    settings: dict[str, Any]

    def __call__(self) -> Result:
        return _attempt(self.read, self.path, Request(**self.settings))


def read_each(read: Read, paths: Sequence[Path], request: Request) -> Iterator[Result]:
    """Yield each file's profile, or why it has none."""
    settings = {f.name: getattr(request, f.name) for f in fields(request)}
    settings = {name: value for name, value in settings.items() if name not in _STAYS_HERE}
    if request.cluster is not None:
        return _on_cluster([_Job(read, path, settings) for path in paths], request.cluster)
    if (count := _processes(paths, request.jobs)) > 1:
        return _in_processes([_Job(read, path, settings) for path in paths], count)
    if request.jobs == 1:
        return (_attempt(read, path, request) for path in paths)
    return ordered_map(lambda path: _attempt(read, path, request), paths)


def _attempt(read: Read, path: Path, request: Request) -> Result:
    try:
        return read(path, request)
    except KernlensError as error:
        return error.with_traceback(None)  # its frames hold what was read


def _processes(paths: Sequence[Path], jobs: int | None) -> int:
    if jobs is None or not all(map(os.path.isfile, paths)):  # a pipe is this process's own
        return 1
    if jobs:
        return min(jobs, len(paths))
    sizes = (p.stat().st_size * (_USUAL_COMPRESSION if p.suffix in _PACKED else 1) for p in paths)
    return min(cores(), len(paths), sum(sizes) // _WORTH_A_PROCESS)


def _windowed(submit: Callable[[_Job], Any], jobs: list[_Job], most: int) -> Iterator[Any]:
    """Yield futures in order, and start no more than `most` ahead of the one that is awaited."""
    started: deque[Any] = deque()
    for job in jobs:
        started.append(submit(job))
        if len(started) > most:
            yield started.popleft()
    while started:
        yield started.popleft()


def _in_processes(jobs: list[_Job], count: int) -> Iterator[Result]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import active_children, get_context

    others = set(active_children())
    # A fork would copy the locks of this process's threads. Ctrl-C is for this one to handle.
    pool = ProcessPoolExecutor(
        count, get_context("spawn"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
    )
    try:
        for future in _windowed(lambda job: pool.submit(job.__call__), jobs, 2 * count):
            yield future.result()
    except BrokenProcessPool as error:
        raise KernlensError(
            f"One of the {count} processes that read the files was killed, perhaps for lack of "
            "memory. Try --jobs 1."
        ) from error
    finally:
        for worker in set(active_children()) - others:
            worker.terminate()
        pool.shutdown(cancel_futures=True)


def _on_cluster(jobs: list[_Job], address: str) -> Iterator[Result]:
    """Dask runs a lost worker's files again on another one."""
    with _client(address) as client:
        from distributed import KilledWorker

        def submit(job: _Job) -> Any:
            return client.submit(_Job.__call__, _absolute(job), pure=False)

        futures = _windowed(submit, jobs, 2 * sum(client.nthreads().values()))
        for job, future in zip(jobs, futures, strict=True):
            try:
                yield _as_named(future.result(), job.path)
            except KilledWorker:
                yield KernlensError(f"{job.path}: each worker that read it died.")
            except Exception as error:  # whatever a worker or the connection raised
                raise KernlensError(
                    f"--cluster {address}: reading {job.path} failed ({error!r:.200}). The "
                    "scheduler and every worker need this version of kernlens."
                ) from error


@contextlib.contextmanager
def _client(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError as error:
        raise KernlensError("--cluster needs Dask: pip install 'kernlens[dask]'.") from error
    try:
        client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise KernlensError(
            f"--cluster {address}: no Dask scheduler answers there ({error})."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError as error:
            raise KernlensError(f"--cluster {address}: it has no workers. Start one.") from error
        yield client


def _absolute(job: _Job) -> _Job:
    """A worker has its own working folder."""
    log = job.settings["call_log"]
    return _Job(job.read, job.path.absolute(), job.settings | {"call_log": log and log.absolute()})


def _as_named(result: Result, path: Path) -> Result:
    """Put the user's name for a file back in place of the one that the worker was given."""
    sent, named = str(path.absolute()), str(path)
    if isinstance(result, KernlensError):
        return type(result)(*(str(part).replace(sent, named) for part in result.args))
    result.caveats = [c._replace(place=named) if c.place == sent else c for c in result.caveats]
    result.losses.examples = [loss._replace(source=named) for loss in result.losses.examples]
    return result
