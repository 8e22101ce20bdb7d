"""Where a log reader books its records, until they become a Profile."""

import math
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from enum import IntEnum, auto
from itertools import compress
from typing import Any

from kernlens import limits
from kernlens.errors import KernlensError
from kernlens.model.calls import Calls
from kernlens.model.caveats import Caveat, Losses
from kernlens.model.costs import CREATE_TIME, EXEC_TIME, Cost, Spread
from kernlens.model.profile import Detail, Profile, Run
from kernlens.model.sites import Kernel, Site
from kernlens.readers.logs import scanner
from kernlens.readers.request import Request


class Account(IntEnum):
    EXEC = auto()
    CREATE = auto()
    CACHE_MISS = auto()
    """A creation that the cache did not serve."""
    PARTITION = auto()
    COMPILE = auto()


_LEFT_OUT = {
    "uncounted": "damaged records that are not executions were left out: {count:,}, the first on "
    "line {line}. The execution time is whole.",
    "not-understood": "lines with the {format} marker that were not understood: {count:,}, the "
    "first on line {line}. Any time that they hold is missing.",
}


class ProfileBuilder:
    def __init__(self, format: str, source: str, request: Request) -> None:
        self.source = source
        self.run = Run()
        self._format = format
        self._keep_calls = Detail.CALLS in request.detail
        self._caveats: dict[str, Caveat] = {}
        self.restart()

    def restart(self) -> None:
        """Forget the costs so far. What the header said still holds."""
        self.scanner = scanner.Scanner(self._keep_calls)
        self.run.costs.clear()
        self.losses = Losses()
        self._left_out: Counter[str] = Counter()
        self._first_left_out: dict[str, int] = {}
        self._last_row = self._last_damage = 0
        self._slots: dict[Account, dict[str, int]] = {account: {} for account in Account}
        self._kernels: list[Kernel] = []
        self._described_on = array("q")
        self._columns: list[array[Any]] = [array(code) for code in scanner.COLUMN_TYPES]

    def slot(self, line: int, account: Account, key: str, describe: Callable[[], Kernel]) -> int:
        """Return the number under which the scanner adds up this kernel's records of one kind."""
        slots = self._slots[account]
        slot = slots.setdefault(key, len(self._kernels))
        if slot == len(self._kernels):
            if len(slots) > limits.DISTINCT_SITES:
                raise self._too_many()
            self._kernels.append(describe())
            self._described_on.append(line)
        elif line < self._described_on[slot]:  # a block's repaired lines come after its clean ones
            self._kernels[slot], self._described_on[slot] = describe(), line
        return slot

    def add_call(self, line: int, slot: int, time_ms: float, start_ms: float | None = None) -> None:
        self.scanner.add(line, slot, time_ms)
        if self._keep_calls:
            at = bisect_right(self._columns[0], line)
            call = line, slot, time_ms, math.nan if start_ms is None else start_ms
            for column, value in zip(self._columns, call, strict=True):
                column.insert(at, value)

    def keep_scanned(self, calls: scanner.Columns) -> None:
        for column, values in zip(self._columns, calls, strict=True):
            column.frombytes(values)

    def add_row(self, line: int, kernel: Kernel, total_ms: float, calls: float) -> None:
        """Book a table's row, whose single calls are unknown."""
        self.run.cost(EXEC_TIME, kernel).add_bulk(total_ms, calls)
        self._last_row = max(self._last_row, line)
        if len(self.run.costs[EXEC_TIME]) > limits.DISTINCT_SITES:
            raise self._too_many()

    def lose(self, line: int, reason: str) -> None:
        self.losses.add(self.source, line, reason)
        self.note_cut(line)

    def lose_uncounted(self, line: int) -> None:
        """Note a damaged record that is no execution, and so leaves the total whole."""
        self._leave_out("uncounted", line)
        self.note_cut(line)

    def not_understood(self, line: int) -> None:
        """Note a line that has the format's marker, but is no record that we know."""
        self._leave_out("not-understood", line)

    def note_cut(self, line: int) -> None:
        """Note a record that is not whole. If no whole one follows, the log was cut short."""
        self._last_damage = max(self._last_damage, line)

    def note_whole(self, line: int) -> None:
        """Note a line, such as a table's footer, that shows that the log went on."""
        self._last_row = max(self._last_row, line)

    def warn_once(self, kind: str, template: str, /, **values: object) -> None:
        self._caveats.setdefault(kind, Caveat.of(kind, self.source, template, **values))

    @property
    def has_kernel_calls(self) -> bool:
        return bool(self._slots[Account.EXEC])

    @property
    def has_records(self) -> bool:
        return bool(self._kernels or self.run.costs)

    @property
    def first_not_understood(self) -> int | None:
        return self._first_left_out.get("not-understood")

    def finish(self) -> Profile | None:
        run, books = self.run, self._books()
        # Partitions wrap primitives, so they count only in a log that has nothing else.
        counted = Account.EXEC if books[Account.EXEC] else Account.PARTITION
        if counted is Account.EXEC:
            run.partitions = books[Account.PARTITION]
        if books[counted]:
            run.costs[EXEC_TIME] = books[counted]
        self._book_creation(books)
        if not run.costs:
            return None
        if self._keep_calls and books[counted]:
            run.calls = [self._calls(counted, books[counted])]
        metrics = [EXEC_TIME, CREATE_TIME] if CREATE_TIME in run.costs else [EXEC_TIME]
        self._add_caveats()
        cut = self._last_damage > max(self._last_row, self.scanner.last_line())
        caveats = list(self._caveats.values())
        return Profile("", self._format, metrics, [run], self.losses, caveats, incomplete=cut)

    def _too_many(self) -> KernlensError:
        return KernlensError(
            f"{self.source}: it has more than {limits.DISTINCT_SITES:,} distinct kernels, "
            "the most that kernlens keeps. Split it, and read the parts one by one."
        )

    def _leave_out(self, kind: str, line: int) -> None:
        self._left_out[kind] += 1
        self._first_left_out.setdefault(kind, line)

    def _books(self) -> dict[Account, dict[Site, Cost]]:
        """Return each account's costs, in order of first appearance."""
        totals = self.scanner.take_totals()
        first_lines = memoryview(totals).cast("q")[:: scanner.TOTALS.size // 8].tolist()
        first_lines += [0] * (len(self._kernels) - len(first_lines))
        costs = [
            Cost(
                n + 1, first + rest, Spread(1, first, first, first), Spread(n, rest, low, high, sq)
            )
            if n
            # A kernel with one call needs no floats of its own for the later ones: a sixth of it.
            else Cost(1, first, Spread(1, first, first, first), Spread())
            for _, first, n, rest, low, high, sq in scanner.TOTALS.iter_unpack(totals)
        ]
        books: dict[Account, dict[Site, Cost]] = {}
        executed, kernels = self._slots[Account.EXEC], self._kernels
        for account, slots in self._slots.items():
            if account is not Account.EXEC:  # a kernel shows its first call, not its creation
                for key, slot in slots.items():
                    kernels[slot] = kernels[executed.get(key, slot)]
            line_of = first_lines.__getitem__
            called = sorted(filter(line_of, slots.values()), key=line_of)
            books[account] = {kernels[slot]: costs[slot] for slot in called}
        return books

    def _add_caveats(self) -> None:
        if not (costs := self.run.costs.get(EXEC_TIME)):
            self.warn_once("no-calls", "it has creations but no execution. Level 2 logs both.")
        elif not any(cost.total for cost in costs.values()):
            self.warn_once(
                "no-timings",
                "all its times are 0, so it has no timings. It shows what ran, but not how long "
                "that took.",
            )
        for kind, count in self._left_out.items():
            line = self._first_left_out[kind]
            self.warn_once(kind, _LEFT_OUT[kind], count=count, line=line, format=self._format)

    def _book_creation(self, books: dict[Account, dict[Site, Cost]]) -> None:
        creations = [books[Account.CACHE_MISS], books[Account.CREATE]]
        if not any(creations) and not books[Account.EXEC]:
            creations = [books[Account.COMPILE]]
        for book in creations:
            for site, cost in book.items():
                self.run.cost(CREATE_TIME, site).merge(cost)
        for site, cost in books[Account.CACHE_MISS].items():
            if isinstance(site, Kernel):
                self.run.cache_misses[site] = int(cost.count)

    def _calls(self, counted: Account, book: dict[Site, Cost]) -> Calls:
        kernels = [site for site in book if isinstance(site, Kernel)]
        index = {self._slots[counted][kernel.key]: at for at, kernel in enumerate(kernels)}
        _, slots, times, starts = self._columns
        if len(index) < len(self._kernels):
            wanted = bytes(map(index.__contains__, slots))
            slots, times, starts = (
                array(column.typecode, compress(column, wanted))
                for column in (slots, times, starts)
            )
        return Calls(kernels, array("i", map(index.__getitem__, slots)), times, starts)
