"""report.md, for a bug tracker. It may be public, so it names no input, path or user."""

import platform
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from kernlens.analysis.significance import Verdict
from kernlens.libraries.onednn.kernels import warm_ms
from kernlens.libraries.onednn.replay import Result
from kernlens.libraries.onednn.repro.case import Case, Side
from kernlens.libraries.onednn.repro.folder import Commands
from kernlens.model.profile import Run
from kernlens.render.document import Block, Code, Column, Heading, Paragraph, Row, Table
from kernlens.render.views.compare_table import span, words
from kernlens.render.views.replay import findings, outcome_word, setup_words
from kernlens.units import amount, count, counted, ratio

_UNKNOWN = "not logged"
_TUNING = re.compile("(OMP|KMP|GOMP|ONEDNN|DNNL)_(?!VERBOSE|JIT_PROFILE)[A-Z_]+=[^/~\\\\]*")


def report(case: Case, commands: Commands) -> Iterator[Block]:
    kernel = case.new.kernel
    yield Heading(f"{kernel.op} {kernel.shape}")
    yield Paragraph([headline(case), confirmation(case)])
    sides = {"old": case.old, "new": case.new} if case.old else {"logged": case.new}
    yield _logged(sides)
    if case.entry and case.entry.changes:
        yield Paragraph([f"Changed: {'; '.join(map(words, case.entry.changes))}."])
    yield Code([side.kernel.line or "" for side in sides.values()])
    yield Heading("To reproduce")
    threads = f"OMP_NUM_THREADS={case.new.run.threads} " * bool(case.new.run.threads)
    yield Code(["make DNNLROOT=PREFIX", f"{threads}./repro {case.plans[kernel].engine}"])
    yield Paragraph([_program(case)])
    earlier = ["# the old kernel", *commands.old] if commands.old and not case.same_problem else []
    batches = ["# or, from this folder", *commands.batches] if commands.batches else []
    yield Code([*commands.new, *batches, *earlier])
    yield Heading("Assumed")
    assumed = dict.fromkeys(phrase for plan in case.plans.values() for phrase in plan.assumptions)
    for phrase in ("seeded inputs (a log holds no data)", *assumed):
        yield Paragraph([phrase], "- ")
    for other, reason in case.left_out.items():
        yield Paragraph([f"left out of the program, {other.op} {other.shape}: {reason}"], "- ")
    yield from _replayed(case)


def headline(case: Case) -> str:
    entry, new = case.entry, case.new
    if entry is None or case.old is None:
        calls = new.profile.per_run(new.cost.count)
        opening = "Only in the new log: " if entry else ""
        if not new.cost.total:
            return f"{opening}No time was logged for it."
        return f"{opening}{counted(calls, 'call')}, {amount(new.cost.mean)} ms each."
    totals = f"{amount(entry.baseline.total)} -> {amount(entry.candidate.total)} ms"
    about = [f"fastest call {ratio(entry.best_ratio)}"] * bool(entry.best_ratio)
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
        if result.status == "out-of-bounds" or result.wrong_output or result.status == "crashed":
            return f"Replay found a fault on {version}: {_remarks(result)[0]}."
    for version, result in zip(versions, results, strict=True):
        if result.status != "ok":
            return f"Not confirmed: replay could not run it on {version}: {_remarks(result)[0]}."
    if len(results) == 1:
        ran = f"on {versions[0]}, in {amount(results[0].time_ms)} ms"
        if not results[0].identical:
            return f"Not confirmed: replay ran something else than the logged kernel {ran}."
        if case.old:
            return f"Replay printed the new line {ran}. The ratio needs a second --lib to confirm."
        return f"Confirmed by replay: it printed the same line {ran}."
    changes = [(v, r.change) for v, r in zip(versions, results, strict=True) if r.change]
    version, change = max(
        changes, key=lambda pair: (pair[1].verdict is Verdict.WORSE, pair[1].ratio)
    )
    noise = f"95% interval {span(change.interval)}" if change.interval else "one launch a side"
    before = versions[change.against]
    where = f", both on {version}" if version == before else f" on {version} against {before}"
    measured = f"{ratio(change.ratio)} the time{where}"
    measured += f" ({noise}): {change.verdict.value}."
    if case.entry is None:
        return f"Replay measured {measured}"
    if not all(result.identical for result in results):
        measured += " Not every line that it printed is the logged one."
    agrees = change.verdict is (Verdict.WORSE if case.entry.difference > 0 else Verdict.BETTER)
    opening = "Confirmed by replay" if agrees else "Not confirmed by replay"
    return f"{opening}: {measured}"


def _logged(sides: dict[str, Side]) -> Table:
    facts: dict[str, Callable[[Side], str | None]] = {
        "oneDNN": lambda side: side.run.version,
        "CPU": lambda side: side.run.isa,
        "runtime": lambda side: side.run.runtime,
        "threads": lambda side: str(side.run.threads or ""),
        "implementation": lambda side: side.kernel.impl,
        "calls": lambda side: count(side.profile.per_run(side.cost.count)),
        "warm call, ms": lambda side: amount(warm_ms(side.cost)),
        "fastest call, ms": lambda side: amount(side.cost.best or None),
    }
    if any(_tuning(side.run) for side in sides.values()):
        facts["settings"] = lambda side: _tuning(side.run) or "none"
    rows = [
        Row([name, *(fact(side) or _UNKNOWN for side in sides.values())])
        for name, fact in facts.items()
    ]
    return Table([Column(""), *map(Column, sides)], rows)


def _tuning(launch: Run) -> str:
    assignments = (f"{name}={value}" for name, value in launch.environment.items())
    return " ".join(filter(_TUNING.fullmatch, assignments))


def _program(case: Case) -> str:
    what = "the kernel" if case.old is None else "the new kernel"
    if case.work.sequence is not None:
        what = f"a sequence of {counted(len(case.work.sequence), 'call')} that holds {what}"
    return (
        f"PREFIX is a oneDNN 3.x installation. The program runs {what}, prints its verbose line "
        "and its time, and checks the padding around each buffer. With benchdnn:"
    )


def _replayed(case: Case) -> Iterator[Block]:
    if case.replay is None or case.replayed is None:
        yield Paragraph([f"This report was written on {_machine()}."])
        return
    yield Heading("Replay")
    launches = counted(case.replay.launches, "launch", "launches")
    checked = ", after a check with guard pages" * case.replay.checked_bounds
    lines = [f"On {_machine()}: the median warm call of {launches} each{checked}."]
    if any(result.disturbed for result in case.replayed.results):
        lines.append("The machine was busy: threads waited for a core, so times may be too long.")
    yield Paragraph(lines)
    rows = [
        Row([setup_words(loaded), amount(result.time_ms), outcome_word(result)], _remarks(result))
        for loaded, result in zip(case.replay.libraries, case.replayed.results, strict=True)
    ]
    yield Table([Column("library"), Column("ms", "number"), Column("against the log")], rows)
    if lines := [result.verbose for result in case.replayed.results if result.verbose]:
        yield Code(lines)


def _remarks(result: Result) -> list[str]:
    """A message can quote a path, whose folders may name the user."""
    return [re.sub(r"\S*/", "", remark.text) for remark in findings(result)]


def _machine() -> str:
    model = None
    with suppress(OSError):
        text = Path("/proc/cpuinfo").read_text(errors="replace")
        model = re.search(r"^model name\s*: (.+)", text, re.MULTILINE)
    return f"{model[1] if model else 'an unnamed CPU'} ({platform.machine()}, {platform.system()})"
