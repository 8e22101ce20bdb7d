"""A replay in words: the libraries, a row for each kernel, then the tally."""

from collections import Counter
from collections.abc import Iterator

from kernlens.analysis.significance import Verdict
from kernlens.libraries.reproducing.jobs import Loaded
from kernlens.libraries.reproducing.result import Change, Replay, Result, Row, Variant, remarks
from kernlens.libraries.versions import parse_version
from kernlens.render import document
from kernlens.render.document import Block, Cell, Column, Paragraph, Span, Table
from kernlens.render.views.compare_table import STYLES, span
from kernlens.render.views.describe import kernel_details
from kernlens.units import amount, counted, percent, ratio

_MOVED = {Verdict.WORSE: "slower", Verdict.BETTER: "faster"}
_SHOWN = 15
"""Of a framework's ops, which come from the costliest. Those with a fault or a change are added."""


def blocks(replay: Replay, *, everything: bool = False) -> Iterator[Block]:
    titles = _titles(replay)
    libraries = []
    for title, name, loaded in zip(titles, replay.names, replay.libraries, strict=True):
        words = setup_words(replay.work.reproducer.title, loaded)
        libraries.append(
            Span(words if title == loaded.version else f"{title}: {words} ({name})", "bold")
        )
    yield Paragraph([*libraries, *(Span(line, "dim") for line in _about(replay))])
    rows = replay.entries
    if replay.work.reproducer.runs_whole_ops and not everything:
        rows = [row for place, row in enumerate(rows) if place < _SHOWN or _is_notable(row)]
    yield _table(replay, rows, titles)
    rest = len(replay.entries) - len(rows)
    more = [Span(f"{rest:,} cheaper ops are not shown. See --top.", "dim")] if rest else []
    yield Paragraph([*more, *_tally(replay, titles), *_checks(replay), *_narrowing(replay)])


def setup_words(library: str, loaded: Loaded) -> str:
    threads = counted(loaded.threads, "thread") if loaded.threads else None
    return ", ".join(
        filter(None, (f"{library} {loaded.version}", loaded.isa, loaded.runtime, threads))
    )


def outcome_word(result: Result) -> Span:
    if result.status != "ok":
        return Span(result.status, "warn" if result.status == "unsupported" else "bad")
    if result.is_wrong:
        return Span("wrong output", "bad")
    if result.identical:
        return Span("as logged")
    return Span("different" if result.differences else "unconfirmed", "warn")


def measures(result: Result) -> Iterator[Span]:
    """Yield what was measured besides its time."""
    if result.chosen:
        yield Span(f"the library chose {result.chosen}")
    if result.accuracy and result.accuracy.passed:
        yield Span(f"accurate; the worst: {result.accuracy}", "good")
    if result.gap:
        yield Span(result.gap)
    yield from map(_variant, result.variants)


def _variant(variant: Variant) -> Span:
    if not variant.ratio:
        return Span(f"with {variant.name}: {variant.message}", "dim")
    note = f" ({variant.message})" if variant.message else ""
    text = f"with {variant.name}: {amount(variant.time_ms)} ms, {ratio(variant.ratio)} the time"
    return Span(text + note)


def _is_notable(row: Row) -> bool:
    return bool(row.changed_in) or any(r.is_wrong or r.status == "crashed" for r in row.results)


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
    logged, reproducer = replay.work.run, replay.work.reproducer
    if logged.version:
        words = setup_words(reproducer.title, Loaded(logged.version, logged.isa, logged.threads))
        yield f"The {'model' if reproducer.runs_whole_ops else 'log'}: {words}"
    wanted, used = reproducer.isa_limit(logged), reproducer.isa_limit(replay.libraries[0])
    if wanted and used and reproducer.is_older_isa(wanted, used):
        yield f"Pass --isa {wanted} to get the log's implementations."
    if len({loaded.runtime for loaded in replay.libraries}) > 1:
        yield "The runtimes differ in their cost for each call, so don't trust short kernels."
    if len(replay.libraries) > 1 and replay.launches > 1:
        yield f"Warm calls in ms: the median of {replay.launches} interleaved launches each."
    elif len(replay.libraries) > 1:
        yield "Warm calls in ms. Unreplicated: one launch each, so noise can pass for a change."


def _table(replay: Replay, shown: list[Row], titles: list[str]) -> Table:
    columns = [Column("id"), Column("op", "text")]
    if len(titles) == 1:
        columns += [Column(title, "number") for title in ("logged ms", "warm ms", "of peak")]
        columns.append(Column("result"))
    else:
        columns += [Column(title, "number") for title in ("logged", *titles)]
        columns += [Column("ratio", "number"), Column("verdict")] if len(titles) == 2 else []
    rows, described = [], set()
    for row in shown:
        details = [] if row.kernel in described else list(_details(row, titles))
        described.add(row.kernel)
        details += _changes(row, titles)
        rows.append(document.Row(_cells(row), details))
    return Table(columns, rows)


def _cells(row: Row) -> list[Cell]:
    cells: list[Cell] = [row.kernel.id, row.kernel.op, amount(row.logged_ms)]
    cells += (amount(result.time_ms) for result in row.results)
    if len(row.results) == 1:
        cells += percent(row.results[0].share_of_peak), outcome_word(row.results[0])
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
    if where := ", ".join(
        filter(None, (None if row.kernel.node else row.origin.layer, row.origin.line))
    ):
        others = f", and {counted(len(row.origins) - 1, 'other place')}" if row.origins[1:] else ""
        yield f"in {where}{others}"
    said: dict[Span, list[str]] = {}
    for title, result in zip(titles, row.results, strict=True):
        status = f"{result.status}: " if result.status != "ok" and len(titles) > 1 else ""
        for text, style in (*findings(result), *_rate(result), *measures(result)):
            said.setdefault(Span(status + text, style), []).append(title)
            status = ""
    for (text, style), names in said.items():
        yield Span(f"on {', '.join(names)}, {text}" if len(titles) > 1 else text, style)
    if row.assumed:
        yield f"assumed: {'; '.join(row.assumed)}"


def _rate(result: Result) -> Iterator[Span]:
    if result.gflop_per_s:
        peak = (
            f", {percent(result.share_of_peak)} of the {result.bound} peak" if result.bound else ""
        )
        yield Span(f"{amount(result.gflop_per_s)} GFLOP/s{peak}", "dim")


def _changes(row: Row, titles: list[str]) -> Iterator[str | Span]:
    changes = [(title, r.change) for title, r in zip(titles, row.results, strict=True) if r.change]
    if len(titles) == 2:
        yield from (f"95% interval {span(c.interval)}" for _, c in changes if c.interval)
        return
    for title, change in changes:
        if change.verdict in _MOVED:
            before = titles[change.against]
            when = (
                f"in {title}" if _are_adjacent(before, title) else f"between {before} and {title}"
            )
            text = f"changed {when}: {_movement(change)}"
            yield Span(text, STYLES[change.verdict])
    if unsure := [title for title, c in changes if c.verdict is Verdict.INCONCLUSIVE]:
        yield f"inconclusive for {', '.join(unsure)}"
    elif changes and not row.changed_in:
        yield "the same in every version"


def _are_adjacent(older: str, newer: str) -> bool:
    """Only then can there be no release between them."""
    first, second = parse_version(older), parse_version(newer)
    return first is not None and second == first._replace(patch=first.patch + 1)


def _narrowing(replay: Replay) -> Iterator[str]:
    for pair in dict.fromkeys(pair for row in replay.entries for pair in row.changed_between):
        versions = (parse_version(replay.libraries[place].version) for place in pair)
        known = sorted(set(filter(None, versions)))
        if len(known) == 2 and not _are_adjacent(*map(str, known)):
            how = replay.work.reproducer.between(*known)
            yield f"Releases between {known[0]} and {known[1]} were not tried. {how}"


def _movement(change: Change) -> str:
    power = -1 if change.verdict is Verdict.BETTER else 1
    text = f"{ratio(change.ratio**power)} {_MOVED[change.verdict]}"
    if change.interval is None:
        return text
    low, high = sorted(end**power for end in change.interval)
    return f"{text} (95% interval {span((low, high))})"


def _tally(replay: Replay, titles: list[str]) -> Iterator[str | Span]:
    whole_ops = replay.work.reproducer.runs_whole_ops
    noun = "op" if whole_ops else "call" if replay.options.sequence else "kernel"
    for place, title in enumerate(titles):
        results = [row.results[place] for row in replay.entries]
        words = Counter(outcome_word(result).text for result in results)
        counts = ", ".join(f"{count:,} {word}" for word, count in words.most_common())
        where = f" on {title}" if len(titles) > 1 else ""
        text = f"{counted(len(results), noun)}{where}: {counts}."
        if replay.options.sequence:
            text += f" {amount(sum(r.time_ms or 0 for r in results))} ms in all."
        yield text
    if replay.coverage is not None:
        kind = "op" if whole_ops else "kernel"
        yield f"Those that ran hold {percent(replay.coverage)} of the input's {kind} time."
    if not replay.options.check_accuracy and any(result.identical for result in replay.results):
        same = "op on the same shapes" if whole_ops else "implementation and problem"
        yield Span(f'"As logged" means the same {same}. --check-accuracy checks the values.', "dim")
    if any(result.variants for result in replay.results):
        yield Span("A variant leaves out the cost of converting to its layout or type.", "dim")


def _checks(replay: Replay) -> Iterator[Span]:
    if replay.check_failed:
        yield Span("The check failed.", "bad")
        return
    if replay.options.check_bounds and any(result.status == "ok" for result in replay.results):
        compared = ", and no outputs differ" if len(replay.libraries) > 1 else ""
        yield Span(f"Every kernel that ran stayed within its buffers{compared}.", "good")
    if checked := sum(result.accuracy is not None for result in replay.results):
        rest = len(replay.results) - checked
        unchecked = f"; {rest:,} not checked" if rest else ""
        yield Span(f"{counted(checked, 'result')} within tolerance{unchecked}.", "good")
