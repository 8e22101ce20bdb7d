"""Where a log reader books its records, until they become a Profile."""

from collections.abc import Callable
from enum import IntEnum, auto

from kernlens import limits
from kernlens.errors import KernlensError
from kernlens.model.caveats import Caveat, Losses
from kernlens.model.costs import CREATE_TIME, EXEC_TIME, Cost, Metric
from kernlens.model.profile import Calls, Detail, Profile, Run
from kernlens.model.sites import Kernel, Site
from kernlens.readers.logs.tally import PlainTally, Tally
from kernlens.readers.request import Request


class Account(IntEnum):
    EXEC = auto()
    CREATE = auto()
    CACHE_MISS = auto()
    """A creation that the cache did not serve."""
    PARTITION = auto()
    COMPILE = auto()


class ProfileBuilder:
    def __init__(self, format: str, source: str, request: Request) -> None:
        self.source = source
        self.keep_calls = Detail.CALLS in request.detail
        self.tally: Tally = PlainTally(self.keep_calls)
        self.run = Run()
        self.losses = Losses()
        self._caveats: dict[str, Caveat] = {}
        self._uncounted: list[int] = []
        self._format = format
        self._kernels: dict[str, Kernel] = {}
        self._slots: dict[tuple[Account, str], int] = {}
        self._first_lines: list[int] = []

    def kernel(self, key: str, describe: Callable[[], Kernel]) -> Kernel:
        if (kernel := self._kernels.get(key)) is None:
            if len(self._kernels) >= limits.DISTINCT_SITES:
                raise KernlensError(
                    f"{self.source}: it has more than {limits.DISTINCT_SITES:,} distinct kernels, "
                    "the most that kernlens keeps. Split it, and read the parts one by one."
                )
            kernel = self._kernels[key] = describe()
        return kernel

    def slot(self, line: int, account: Account, key: str, describe: Callable[[], Kernel]) -> int:
        """Return the number under which the tally keeps this kernel's records of one kind."""
        slot = self._slots.setdefault((account, key), len(self._slots))
        if slot == len(self._first_lines):
            self._first_lines.append(line)
        # A kernel shows its first call, though its creation comes earlier, and though a block's
        # mended lines are booked after its clean ones.
        if line <= self._first_lines[slot]:
            self._first_lines[slot] = line
            if account is Account.EXEC:
                self._kernels.pop(key, None)
            self.kernel(key, describe)
        return slot

    def add_call(
        self, line: int, account: Account, key: str, describe: Callable[[], Kernel], time_ms: float
    ) -> None:
        self.tally.add(line, self.slot(line, account, key, describe), time_ms, None)

    def add_row(self, kernel: Kernel, total_ms: float, calls: int) -> None:
        """Book a table's row, whose single calls are unknown."""
        self.run.cost(EXEC_TIME, self.kernel(kernel.key, lambda: kernel)).add_bulk(total_ms, calls)

    def lose(self, line: int, reason: str) -> None:
        self.losses.add(self.source, line, reason)

    def lose_uncounted(self, line: int) -> None:
        """Note a damaged record that is no execution, and so leaves the total whole."""
        self._uncounted.append(line)

    def warn_once(self, kind: str, template: str, /, **values: object) -> None:
        self._caveats.setdefault(kind, Caveat.of(kind, self.source, template, **values))

    @property
    def has_kernel_calls(self) -> bool:
        return any(account is Account.EXEC for account, _ in self._slots)

    @property
    def has_records(self) -> bool:
        return bool(self._slots or self.run.costs)

    def restart(self) -> None:
        """Forget the costs so far. What the header said still holds."""
        self.tally.clear()
        self.run.costs.clear()
        self.losses = Losses()
        self._uncounted.clear()
        self._kernels.clear()
        self._slots.clear()
        self._first_lines.clear()

    def finish(self) -> Profile | None:
        books: dict[Account, dict[Site, Cost]] = {account: {} for account in Account}
        entries = list(self._slots)
        for slot, cost in self.tally.costs().items():
            account, key = entries[slot]
            books[account][self._kernels[key]] = cost
        run = self.run
        # Partitions wrap primitives, so they count only in a log that has nothing else.
        counted = Account.EXEC if books[Account.EXEC] else Account.PARTITION
        if counted is Account.EXEC:
            run.partitions = books[Account.PARTITION]
        if books[counted]:
            run.costs[EXEC_TIME] = books[counted]
        self._book_creation(books)
        if not run.costs:
            return None
        if self.keep_calls and books[counted]:
            run.calls = [self._calls(counted, books[counted])]
        metrics: list[Metric] = [EXEC_TIME, *[CREATE_TIME] * (CREATE_TIME in run.costs)]
        self._add_caveats()
        return Profile("", self._format, metrics, [run], self.losses, [*self._caveats.values()])

    def _add_caveats(self) -> None:
        if EXEC_TIME not in self.run.costs:
            self.warn_once("no calls", "it has creations but no execution. Level 2 logs both.")
        if self._uncounted:
            self.warn_once(
                "uncounted",
                f"damaged records that are not executions were left out: {len(self._uncounted):,}, "
                f"the first on line {self._uncounted[0]}. The execution time is whole.",
            )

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
        place = {kernel.key: index for index, kernel in enumerate(kernels)}
        index = [place.get(key, -1) if account is counted else -1 for account, key in self._slots]
        calls = self.tally.calls(index)
        calls.kernels = kernels
        return calls
