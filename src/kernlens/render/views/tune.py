"""What `tune` prints: the proved gain, how to get it, and everything that was tried."""

import shlex
from collections import defaultdict
from collections.abc import Iterator

from kernlens.experiments.tuning.result import Attempt, Best, Tuning
from kernlens.render.document import Block, Code, Column, Heading, Paragraph, Row, Span, Table
from kernlens.units import MISSING, amount, counted, ratio

_COLUMNS = (
    Column("remedy", "text"),
    Column("speed-up", "number"),
    Column("interval", "number"),
    Column("error", "number"),
    Column("result"),
)
_RESULTS = {"better": Span("faster", "good"), "worse": Span("slower", "bad")}


def headline(tuning: Tuning) -> str:
    best, before = tuning.best, amount(tuning.baseline_ms)
    if best is None:
        opening = "Nothing helped" if tuning.complete else "Nothing is proved so far"
        return f"{opening}: a step takes {before} ms."
    return (
        f"{ratio(1 / best.ratio)} as fast with {', '.join(best.ids)}: a step takes "
        f"{amount(tuning.baseline_ms * best.ratio)} ms, down from {before} ms."
    )


def blocks(tuning: Tuning) -> Iterator[Block]:
    best = tuning.best
    yield Paragraph([Span(headline(tuning), "bold"), *(_evidence(best) if best else ())])
    if best and best.environment:
        yield Heading("Set before the program starts")
        yield Code([f"export {name}={shlex.quote(v)}" for name, v in best.environment.items()])
    if best and best.code:
        yield Heading("Paste into the script")
        yield Code(best.code.splitlines())
    if tried := [attempt for attempt in tuning.trials if attempt.status != "skipped"]:
        yield Heading("Tried, in one launch each")
        yield Table(_COLUMNS, [_row(attempt) for attempt in tried])
    skipped = defaultdict(list)
    for attempt in tuning.trials:
        if attempt.status == "skipped":
            skipped[attempt.reason].append(attempt.id)
    if skipped:
        yield Heading("Not tried")
        yield Paragraph([f"{', '.join(ids)}: {reason}" for reason, ids in skipped.items()])
    if tuning.notes:
        yield Paragraph(tuning.notes)


def _evidence(best: Best) -> Iterator[str]:
    yield (
        f"Confirmed on {counted(best.launches, 'fresh pair')} of launches "
        f"(95% interval {_speed_ups(best.interval)})."
    )
    if best.max_error is None:
        yield "Its outputs could not be checked."
    elif best.max_error:
        yield f"Its outputs differ by at most {best.max_error:.1e} of their largest value."
    else:
        yield "Its outputs are identical."
    if best.one_off_s and best.repaid_after_steps:
        yield (
            f"It takes {best.one_off_s:,.1f} s longer to start, which "
            f"{counted(best.repaid_after_steps, 'step')} repay."
        )


def _row(attempt: Attempt) -> Row:
    result = _RESULTS.get(attempt.verdict or "", Span("no clear change", "dim"))
    if attempt.status != "ok":
        result = Span(attempt.status, "warn")
    error = attempt.max_error
    cells: list[str | Span] = [
        attempt.id.replace("+", " + "),
        ratio(1 / attempt.ratio) if attempt.ratio else MISSING,
        _speed_ups(attempt.interval) if attempt.interval else MISSING,
        MISSING if error is None else f"{error:.1e}" if error else "0",
        result,
    ]
    details = [attempt.reason] if attempt.reason else []
    if attempt.one_off_s:
        details.append(f"{attempt.one_off_s:,.1f} s longer to start")
    return Row(cells, details)


def _speed_ups(interval: tuple[float, float]) -> str:
    return f"{1 / interval[1]:.2f} to {ratio(1 / interval[0])}"
