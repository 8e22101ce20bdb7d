"""A replay in words: the libraries, a row for each kernel, then the tally."""

from collections import Counter
from collections.abc import Iterator

from kernlens.analysis.significance import Verdict
from kernlens.libraries.onednn import isa
from kernlens.libraries.onednn.replay.result import Change, Replay, Result, Row, remarks
from kernlens.libraries.onednn.worker.messages import Loaded
from kernlens.render import document
from kernlens.render.document import Block, Cell, Column, Paragraph, Span, Table
from kernlens.render.views.compare_table import STYLES, span
from kernlens.render.views.describe import kernel_details
from kernlens.units import amount, counted, ratio

_MOVED = {Verdict.WORSE: "slower", Verdict.BETTER: "faster"}


def blocks(replay: Replay) -> Iterator[Block]:
    titles = _titles(replay)
    libraries = [
        Span(f"{'' if title == loaded.version else f'{title}: '}{setup_words(loaded)}", "bold")
        for title, loaded in zip(titles, replay.libraries, strict=True)
    ]
    yield Paragraph([*libraries, *(Span(line, "dim") for line in _about(replay))])
    yield _table(replay, titles)
    yield Paragraph(list(_tally(replay, titles)))


def setup_words(loaded: Loaded) -> str:
    threads = counted(loaded.threads, "thread") if loaded.threads else None
    return ", ".join(
        filter(None, (f"oneDNN {loaded.version}", loaded.isa, loaded.runtime, threads))
    )


def outcome_word(result: Result) -> Span:
    if result.status != "ok":
        return Span(result.status, "warn" if result.status == "unsupported" else "bad")
    if result.wrong_output:
        return Span("wrong output", "bad")
    if not result.verbose:
        return Span("unconfirmed", "warn")
    return Span("identical") if result.identical else Span("different", "warn")


def findings(result: Result) -> Iterator[Span]:
    style = outcome_word(result).style
    yield from (Span(remark, style) for remark in remarks(result))
    for field, logged, replayed in result.differences:
        yield Span(f"{field}: logged {logged}, ran {replayed}", "warn")


def _titles(replay: Replay) -> list[str]:
    versions = [loaded.version for loaded in replay.libraries]
    if len(set(versions)) == len(versions):
        return versions
    return [f"#{place}" for place in range(1, len(versions) + 1)]


def _about(replay: Replay) -> Iterator[str]:
    logged, first = replay.logged, replay.libraries[0]
    if logged.version:
        yield f"The log: {setup_words(Loaded(logged.version, logged.isa, logged.threads))}"
    wanted, used = isa.name_of(logged.isa), isa.name_of(first.isa)
    if wanted and used and isa.NAMES.index(wanted) < isa.NAMES.index(used):
        yield f"Pass --isa {wanted} to get the log's implementations."
    if len({loaded.runtime for loaded in replay.libraries}) > 1:
        yield "The runtimes differ in their cost for each call, so don't trust short kernels."
    if len(replay.libraries) > 1 and replay.launches > 1:
        yield f"Warm calls in ms: the median of {replay.launches} interleaved launches each."
    elif len(replay.libraries) > 1:
        yield "Warm calls in ms. Unreplicated: one launch each, so noise can pass for a change."


def _table(replay: Replay, titles: list[str]) -> Table:
    columns = [Column("id"), Column("op", "text")]
    if len(titles) == 1:
        columns += [Column("logged ms", "number"), Column("warm ms", "number"), Column("result")]
    else:
        columns += [Column(title, "number") for title in ("logged", *titles)]
        columns += [Column("ratio", "number"), Column("verdict")] if len(titles) == 2 else []
    rows, described = [], set()
    for row in replay.entries:
        details = [] if row.kernel in described else list(_details(row, titles))
        described.add(row.kernel)
        details += _changes(row, titles)
        rows.append(document.Row(_cells(row), details))
    return Table(columns, rows)


def _cells(row: Row) -> list[Cell]:
    cells: list[Cell] = [row.kernel.id, row.kernel.op, amount(row.logged_ms)]
    cells += (amount(result.time_ms) for result in row.results)
    if len(row.results) == 1:
        cells.append(outcome_word(row.results[0]))
    elif len(row.results) == 2 and (change := row.results[1].change):
        cells += (
            ratio(change.ratio),
            Span(change.verdict.value, STYLES.get(change.verdict, "plain")),
        )
    elif len(row.results) == 2:
        cells += "-", ""
    return cells


def _details(row: Row, titles: list[str]) -> Iterator[str | Span]:
    yield from kernel_details(row.kernel)
    said: dict[Span, list[str]] = {}
    for title, result in zip(titles, row.results, strict=True):
        status = f"{result.status}: " if result.status != "ok" and len(titles) > 1 else ""
        for text, style in findings(result):
            said.setdefault(Span(status + text, style), []).append(title)
            status = ""
    for (text, style), where in said.items():
        yield Span(f"on {', '.join(where)}, {text}" if len(titles) > 1 else text, style)
    if row.assumed:
        yield f"assumed: {'; '.join(row.assumed)}"


def _changes(row: Row, titles: list[str]) -> Iterator[str | Span]:
    changes = [(title, r.change) for title, r in zip(titles, row.results, strict=True) if r.change]
    if len(titles) == 2:
        yield from (f"95% interval {span(c.interval)}" for _, c in changes if c.interval)
        return
    for title, change in changes:
        if change.verdict in _MOVED:
            text = f"changed in {title}: {_movement(change, titles[change.against])}"
            yield Span(text, STYLES[change.verdict])
    if unsure := [title for title, c in changes if c.verdict is Verdict.INCONCLUSIVE]:
        yield f"inconclusive for {', '.join(unsure)}"
    elif changes and not row.changed_in:
        yield "the same in every version"


def _movement(change: Change, before: str) -> str:
    power = -1 if change.verdict is Verdict.BETTER else 1
    text = f"{ratio(change.ratio**power)} {_MOVED[change.verdict]} than {before}"
    if change.interval is None:
        return text
    low, high = sorted(end**power for end in change.interval)
    return f"{text} (95% interval {span((low, high))})"


def _tally(replay: Replay, titles: list[str]) -> Iterator[str | Span]:
    rows = counted(len(replay.entries), "call" if replay.sequence else "kernel")
    for place, title in enumerate(titles):
        results = [row.results[place] for row in replay.entries]
        words = Counter(outcome_word(result).text for result in results)
        counts = ", ".join(f"{count:,} {word}" for word, count in words.most_common())
        total = f" {amount(sum(r.time_ms or 0 for r in results))} ms in all." * replay.sequence
        yield f"{rows}{f' on {title}' * (len(titles) > 1)}: {counts}.{total}"
    if replay.check_failed:
        yield Span("The check failed.", "bad")
    elif replay.checked_bounds and any(result.status == "ok" for result in replay.results):
        compared = ", and no outputs differ" * (len(titles) > 1)
        yield Span(f"Every kernel that ran stayed within its buffers{compared}.", "good")
