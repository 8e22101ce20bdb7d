"""report.md, for a bug tracker. It may be public, so it names no input, path or user."""

import platform
import re
from collections.abc import Callable, Iterator, Sequence

from kernlens import machine
from kernlens.analysis.significance import Verdict
from kernlens.libraries.reproducing.case import Case
from kernlens.libraries.reproducing.reproducer import Instruction, Logged
from kernlens.libraries.reproducing.result import Result
from kernlens.libraries.reproducing.workload import call_cost, origins_of, warm_ms
from kernlens.model.profile import Run
from kernlens.render.document import Block, Code, Column, Heading, Paragraph, Row, Table
from kernlens.render.views.compare_table import span, words
from kernlens.render.views.replay import findings, measures, outcome_word, setup_words
from kernlens.units import amount, count, counted, percent, ratio

_UNKNOWN = "not logged"
_TUNING = re.compile("(OMP|KMP|GOMP|ONEDNN|DNNL)_(?!VERBOSE|JIT_PROFILE)[A-Z_]+=[^/~\\\\]*")


def report(case: Case, instructions: Sequence[Instruction]) -> Iterator[Block]:
    yield Heading(title(case))
    yield Paragraph([headline(case), confirmation(case)])
    sides = {"old": case.old, "new": case.new} if case.old else {"logged": case.new}
    yield _logged(case.work.reproducer.title, sides)
    if case.change and case.change.changes:
        yield Paragraph([f"Changed: {'; '.join(map(words, case.change.changes))}."])
    if lines := [side.kernel.line for side in sides.values() if side.kernel.line]:
        yield Code(lines)
    yield Heading("To reproduce")
    for text, commands in instructions:
        yield Paragraph([text])
        if commands:
            yield Code(commands)
    yield Heading("Assumed")
    assumed = dict.fromkeys(phrase for plan in case.plans.values() for phrase in plan.assumptions)
    for phrase in ("seeded inputs (no values are logged)", *assumed):
        yield Paragraph([phrase], "- ")
    for other, reason in case.left_out.items():
        yield Paragraph([f"left out of the program, {other.op} {other.shape}: {reason}"], "- ")
    yield from _replayed(case)


def title(case: Case) -> str:
    return " ".join(filter(None, (case.new.kernel.op, case.new.kernel.shape)))


def headline(case: Case) -> str:
    entry, new = case.change, case.new
    if entry is None or case.old is None:
        cost = call_cost(*new)
        calls = new.profile.per_run(cost.count)
        opening = "Only in the new log: " if entry else ""
        if not cost.total:
            return f"{opening}No time was logged for it."
        return f"{opening}{counted(calls, 'call')}, {amount(cost.mean)} ms each."
    totals = f"{amount(entry.baseline.total)} -> {amount(entry.candidate.total)} ms"
    about = [f"fastest call {ratio(entry.best_ratio)}"] if entry.best_ratio else []
    about.append(f"95% interval {span(entry.interval)}" if entry.interval else "one launch a side")
    return (
        f"In the logs: {ratio(entry.total_ratio)} the time, {totals} ({', '.join(about)}): "
        f"{entry.verdict.value}."
    )


def confirmation(case: Case) -> str:
    if case.replay is None or case.replayed is None:
        return "Not confirmed: replay was not run (it needs --lib)."
    results, versions = case.replayed.results, [one.version for one in case.replay.libraries]
    for version, result in zip(versions, results, strict=True):
        if result.status == "out-of-bounds" or result.is_wrong or result.status == "crashed":
            return f"Replay found a fault on {version}: {_remarks(result)[0]}."
    for version, result in zip(versions, results, strict=True):
        if result.status != "ok":
            return f"Not confirmed: replay could not run it on {version}: {_remarks(result)[0]}."
    if len(results) == 1:
        return _ran_once(case, results[0], versions[0])
    changes = [(v, r.change) for v, r in zip(versions, results, strict=True) if r.change]
    version, change = max(
        changes, key=lambda pair: (pair[1].verdict is Verdict.WORSE, pair[1].ratio)
    )
    noise = f"95% interval {span(change.interval)}" if change.interval else "one launch a side"
    before = versions[change.against]
    where = f", both on {version}" if version == before else f" on {version} against {before}"
    measured = f"{ratio(change.ratio)} the time{where}"
    measured += f" ({noise}): {change.verdict.value}."
    if case.change is None:
        return f"Replay measured {measured}"
    if not all(result.identical for result in results):
        measured += " Not everything that it ran is as logged."
    agrees = change.verdict is (Verdict.WORSE if case.change.difference > 0 else Verdict.BETTER)
    opening = "Confirmed by replay" if agrees else "Not confirmed by replay"
    return f"{opening}: {measured}"


def _ran_once(case: Case, result: Result, version: str) -> str:
    ran = f"on {version}, in {amount(result.time_ms)} ms"
    reproducer = case.work.reproducer
    if not result.identical:
        return f"Not confirmed: replay ran something else than the logged kernel {ran}."
    if case.old:
        flag = reproducer.chosen_by
        return f"Replay ran the new kernel {ran}. The ratio needs a second {flag} to confirm."
    if result.gap:
        return f"Replay ran it {ran}, which is {result.gap}."
    if result.chosen:
        return f"Replay ran it as {result.chosen} {ran}."
    what = "ran alone" if reproducer.runs_whole_ops else "printed the same line"
    return f"Confirmed by replay: it {what} {ran}."


def _logged(library: str, sides: dict[str, Logged]) -> Table:
    facts: dict[str, Callable[[Logged], str | None]] = {
        library: lambda side: side.run.version,
        "layer": _layer,
        "line": lambda side: next((origin.line for origin in origins_of(*side)), None),
        "CPU": lambda side: side.run.isa,
        "runtime": lambda side: side.run.runtime,
        "threads": lambda side: str(side.run.threads or ""),
        "implementation": lambda side: side.kernel.impl,
        "types": lambda side: side.kernel.dtype,
        "calls": lambda side: count(side.profile.per_run(call_cost(*side).count)),
        "warm call, ms": lambda side: amount(warm_ms(*side)),
        "fastest call, ms": lambda side: amount(best) if (best := call_cost(*side).best) else None,
    }
    if any(_tuning(side.run) for side in sides.values()):
        facts["settings"] = lambda side: _tuning(side.run) or "none"
    rows = [
        Row([name, *(fact(side) or _UNKNOWN for side in sides.values())])
        for name, fact in facts.items()
        if name == library or any(map(fact, sides.values()))
    ]
    return Table([Column(""), *map(Column, sides)], rows)


def _tuning(launch: Run) -> str:
    assignments = (f"{name}={value}" for name, value in launch.environment.items())
    return " ".join(filter(_TUNING.fullmatch, assignments))


def _layer(side: Logged) -> str | None:
    layers = {o.layer or "(the model)": o for o in origins_of(*side) if o.layer is not None}
    for name, origin in layers.items():
        kind = f" ({origin.layer_type})" if origin.layer_type else ""
        return name + kind + (f", and {len(layers) - 1:,} more" if len(layers) > 1 else "")
    return side.kernel.node


def _replayed(case: Case) -> Iterator[Block]:
    if case.replay is None or case.replayed is None:
        yield Paragraph([f"This report was written on {_machine()}."])
        return
    yield Heading("Replay")
    launches = counted(case.replay.launches, "launch", "launches")
    checked = ", after a check with guard pages" if case.replay.options.check_bounds else ""
    lines = [f"On {_machine()}: the median warm call of {launches} each{checked}."]
    if any(result.disturbed for result in case.replayed.results):
        lines.append("The machine was busy: threads waited for a core, so times may be too long.")
    yield Paragraph(lines)
    rows = [
        Row(
            [
                setup_words(case.work.reproducer.title, loaded),
                amount(result.time_ms),
                amount(result.gflop_per_s),
                percent(result.share_of_peak),
                outcome_word(result),
            ],
            _remarks(result),
        )
        for loaded, result in zip(case.replay.libraries, case.replayed.results, strict=True)
    ]
    numbers = [Column(name, "number") for name in ("ms", "GFLOP/s", "of peak")]
    yield Table([Column("library"), *numbers, Column("against the log")], rows)
    if lines := [result.verbose for result in case.replayed.results if result.verbose]:
        yield Code(lines)


def _remarks(result: Result) -> list[str]:
    """A message can quote a path, whose folders may name the user."""
    return [re.sub(r"\S*/", "", text) for text, _ in (*findings(result), *measures(result))]


def _machine() -> str:
    return f"{machine.processor()} ({platform.machine()}, {platform.system()})"
