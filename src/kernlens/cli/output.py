"""Results go to standard output; progress and warnings go to standard error."""

import io
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, TextIO

from kernlens.render.document import Block, Code, Heading, Paragraph, Span, Style
from kernlens.render.writers import data, markdown, terminal


class _Absorbing(io.RawIOBase):
    """A stream on which some errors mean only that nobody is reading."""

    def __init__(self, raw: Any, absorbed: type[OSError]) -> None:
        self._raw, self._absorbed = raw, absorbed

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return int(self._raw.fileno())

    def isatty(self) -> bool:
        return bool(self._raw.isatty())

    def write(self, data: Any) -> int | None:
        try:
            written: int | None = self._raw.write(data)
        except self._absorbed:
            return memoryview(data).nbytes
        return written


def open_streams() -> None:
    """Keep a closed pipe, or a full standard error, from changing the work or the exit status."""
    sys.stdout = _absorbing(sys.stdout, BrokenPipeError)
    sys.stderr = _absorbing(sys.stderr, OSError)


def _absorbing(stream: Any, absorbed: type[OSError]) -> TextIO:
    if stream is None:  # closed, as by 2>&-
        return open(os.devnull, "w", encoding="utf-8")  # noqa: PTH123
    raw = _Absorbing(getattr(stream.buffer, "raw", stream.buffer), absorbed)
    by_line = stream.line_buffering or stream.write_through
    return io.TextIOWrapper(
        io.BufferedWriter(raw), stream.encoding, "backslashreplace", line_buffering=by_line
    )


def emit(
    output_format: str,
    result: data.Tabular,
    document: Callable[[], Iterable[Block]],
    following: Iterable[Sequence[str]] = (),
) -> None:
    """`following` are the commands to run next, without `kernlens`. Only a table shows them."""
    if output_format == "json":
        data.write_json(result.to_dict(), sys.stdout)
    elif output_format == "csv":
        data.write_csv(result.rows, sys.stdout)
    elif output_format == "markdown":
        write_lines(markdown.lines(document()))
    else:
        write_lines(terminal.lines(chain(document(), _next(following)), screen(sys.stdout)))


def suggest(commands: Iterable[Sequence[str]]) -> None:
    """End a result that `emit` did not write with the commands to run next."""
    if lines := list(terminal.lines(_next(commands), screen(sys.stdout))):
        write_lines(["", *lines])


def _next(commands: Iterable[Sequence[str]]) -> Iterator[Block]:
    if lines := [f"  kernlens {shlex.join(words)}" for words in commands]:
        yield Heading("Next")
        yield Code(lines)


def write_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(f"{line}\n" for line in lines)
    sys.stdout.flush()


def discard() -> None:
    """After a failed write, keep Python from failing again when it flushes standard output."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def screen(stream: TextIO) -> terminal.Screen:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return terminal.Screen(
        width=max(shutil.get_terminal_size().columns, 40),
        colour=stream.isatty() and not plain,
        unicode=(stream.encoding or "").lower().startswith("utf"),
    )


def note(message: str) -> None:
    _tell(message, "plain")


def warn(message: str) -> None:
    _tell(f"warning: {message}", "warn")


def error(message: str) -> None:
    _tell(f"error: {message}", "bad")


def _tell(message: str, style: Style) -> None:
    # A message is folded only for a person: in a pipe it stays on one line, for grep.
    target = screen(sys.stderr) if sys.stderr.isatty() else terminal.Screen(width=sys.maxsize)
    block = Paragraph([Span(line, style) for line in message.split("\n")])
    for line in terminal.lines([block], target):
        print(line, file=sys.stderr, flush=True)


@contextmanager
def progress(description: str) -> Iterator[Callable[[float, float | None], None]]:
    """Yield a function of (done, total) that draws a bar, if standard error is a terminal.

    Nothing is drawn, or imported, before the first call.
    """
    bar = None

    def advance(done: float, total: float | None) -> None:
        nonlocal bar
        if not sys.stderr.isatty():
            return
        if bar is None:
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            bar.add_task(escape(terminal.printable(description)))
            bar.start()
        bar.tasks[0].total = total
        bar.update(bar.task_ids[0], completed=done)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.stop()
