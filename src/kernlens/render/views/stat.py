"""Per-kernel statistics as a document."""

from collections.abc import Iterator

from kernlens.analysis.stat import Stat, StatRow
from kernlens.model.profile import Profile
from kernlens.render.document import Block, Column, Row, Span, Table
from kernlens.render.views import describe
from kernlens.units import amount, count, counted, percent

_COLUMNS = [
    Column("id"),
    Column("op", "text"),
    *(Column(title, "number") for title in ("calls", "avg ms", "min ms", "max ms", "rsd")),
]


def blocks(result: Stat) -> Iterator[Block]:
    companions = [other for profile, _ in result.profiles for other in profile.companions]
    for profile, rows in result.profiles:
        yield describe.timed_profile(profile, companion=profile in companions)
        yield Table(_COLUMNS, [_row(profile, row) for row in rows])


def _row(profile: Profile, row: StatRow) -> Row:
    cost = row.cost
    calls = count(profile.per_run(cost.count))
    if row.kernel is None:
        total = f"{amount(profile.per_run(cost.total))} ms in all"
        return Row([Span(counted(row.others, "other"), "dim"), "", calls, "", "", "", ""], [total])
    times = map(amount, (cost.mean, cost.best, cost.worst))
    cells = [row.kernel.id, row.kernel.op, calls, *times, percent(row.relative_stdev)]
    return Row(cells, describe.kernel_details(row.kernel))
