"""Two profiles to a Comparison: match, scale, group, judge, explain, gate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from kernlens.analysis.compare.blame import blame
from kernlens.analysis.compare.comparable import comparable, run_facts
from kernlens.analysis.compare.comparison import CompareOptions, Comparison
from kernlens.analysis.compare.explain import explain
from kernlens.analysis.compare.gate import gate
from kernlens.analysis.compare.groups import grouped
from kernlens.analysis.compare.inputs import other_inputs, other_outputs
from kernlens.analysis.compare.kernel_rows import kernel_rows, unlogged_types
from kernlens.analysis.compare.rows import DECIDED, ComparisonRow, ratio_of
from kernlens.analysis.compare.run_length import Counts
from kernlens.analysis.compare.side_costs import SideCosts
from kernlens.analysis.compare.sides import device_times, wall_times
from kernlens.analysis.compare.verdicts import give_verdicts
from kernlens.analysis.grouping import has_origins, require_groupings
from kernlens.analysis.significance import FINAL_BY_TURNS, FINAL_LOOK, Verdict
from kernlens.errors import KernlensError
from kernlens.model.caveats import Caveat
from kernlens.model.costs import Basis
from kernlens.model.profile import Profile
from kernlens.model.sites import Function
from kernlens.units import ratio

__all__ = ["CompareOptions", "Comparison", "compare"]

_DEFAULTS = CompareOptions()
# If more of the time than this is in kernels with no partner, who asked for them pairs better.
_UNPAIRED_SHARE = 0.01


def compare(
    baseline: Profile, candidate: Profile, options: CompareOptions = _DEFAULTS
) -> Comparison:
    first, second, notes = comparable(baseline, candidate, options.metric, options.selection)
    old, new = SideCosts(first), SideCosts(second)
    kernels, length = kernel_rows(old, new, options.selection)
    if not kernels:
        raise KernlensError(
            f"Neither {baseline.label} nor {candidate.label} has any {second.metric.name}"
            f"{f' for {options.selection}' if options.selection else ''}. Choose another --metric."
        )
    notes += unlogged_types(kernels, old, new)
    by = _grouping(old, new, kernels, options)
    # In a trace of a host and its device, `op` means the framework's op, as in its summary.
    aliases = {"op": "host_op"} if new.on_device and new.profile is not candidate else {}
    entries = grouped(kernels, old, new, by, options.depth, aliases) if by else kernels
    by_turns = _took_turns(old.profile, new.profile)
    if by_turns and options.risk is FINAL_LOOK:
        options = replace(options, risk=FINAL_BY_TURNS)
    scales = length.scales(Counts(0, 1))
    changes, facts = run_facts(old.profile, new.profile)
    comparison = Comparison(
        baseline=old.side(sum(entry.baseline.total for entry in entries), scales[0]),
        candidate=new.side(sum(entry.candidate.total for entry in entries), scales[1]),
        verdict=Verdict.INCONCLUSIVE,
        entries=entries,
        options=options,
        thresh=options.thresh,
        by=by,
        method="turns" if by_turns else "launches",
        changes=changes,
        facts=facts,
        other_inputs=other_inputs(old, new, kernels),
        devices=device_times(old.profile, new.profile, scales),
    )
    comparison.notes += [*notes, *_notes(comparison, old, new, kernels)]
    comparison.notes += other_outputs(old, new)
    # Steps leave start-up out, and the time that a simulator took is not the program's own.
    if not comparison.has_steps and new.basis is not Basis.SIMULATED:
        alike = length.factor == 1 and new.metric.unit == "ms" and not comparison.mixed_bases
        difference = comparison.difference if alike else None
        comparison.wall = wall_times(old.profile, new.profile, difference)
    give_verdicts(comparison, old, new, kernels)
    comparison.blame = blame(comparison, old, new)
    comparison.causes = explain(comparison)
    comparison.tallies = _tallies(entries)
    _rank(comparison)  # last, as rows are read fastest in the order in which they were made
    if options.fail_on is not None:
        comparison.gate = gate(comparison, options.fail_on, old, new, kernels)
    return comparison


def _notes(
    comparison: Comparison, old: SideCosts, new: SideCosts, kernels: Sequence[ComparisonRow]
) -> Iterator[Caveat]:
    """What every reader of the result should know."""
    baseline, candidate = comparison.baseline, comparison.candidate
    if baseline.scale != candidate.scale:
        shorter, longer = sorted((baseline, candidate), key=lambda side: -side.scale)
        before = sum(old.amount(row.baseline_sites).total for row in kernels)
        after = sum(new.amount(row.candidate_sites).total for row in kernels)
        yield Caveat.of(
            "scaled",
            None,
            "The runs have different lengths: most kernels have {factor:.4g}x as many calls in "
            "{longer}, so its calls and totals are scaled down to the length of {shorter}. If "
            "both ran the same number of steps, the ratio is {unscaled}.",
            factor=1 / longer.scale,
            longer=longer.label,
            shorter=shorter.label,
            unscaled=ratio(ratio_of(before, after)),
        )
    if bool(baseline.steps) != bool(candidate.steps):
        stepped, whole = (baseline, candidate) if baseline.steps else (candidate, baseline)
        template = "{stepped} counts one step, and {whole} its whole run. Record both in one way."
        yield Caveat.of("one-step", None, template, stepped=stepped.label, whole=whole.label)
    for side in (baseline, candidate):
        if side.incomplete:
            template = "{label} was cut short, so its total says nothing about the whole run."
            yield Caveat.of("cut-short", None, template, label=side.label)
        if side.steps and side.steps.cold:
            template = "{label} has only a first step, which also pays for warming up."
            yield Caveat.of("cold", None, template, label=side.label)


def _tallies(entries: Sequence[ComparisonRow]) -> dict[Verdict, tuple[int, ComparisonRow]]:
    groups: dict[Verdict, list[ComparisonRow]] = {verdict: [] for verdict in Verdict}
    for entry in entries:
        groups[entry.verdict].append(entry)
    return {verdict: (len(rows), ComparisonRow.rest(rows)) for verdict, rows in groups.items()}


def _rank(comparison: Comparison) -> None:
    entries = comparison.entries
    if comparison.by:
        blamed = comparison.blame and comparison.blame.row
        proven = DECIDED if comparison.replicated else ()
        entries.sort(key=lambda e: (e is not blamed, e.verdict not in proven, -abs(e.difference)))
    elif isinstance(entries[0].site, Function):
        # A function's gain is as much the news as its loss: an edit is usually meant to help.
        entries.sort(key=lambda entry: -abs(entry.difference))
    else:
        entries.sort(key=lambda entry: entry.baseline.total - entry.candidate.total)


def _took_turns(baseline: Profile, candidate: Profile) -> bool:
    old, new = ([run.steps and run.steps.pair for run in p.runs] for p in (baseline, candidate))
    return all(old) and old == new


def _grouping(
    old: SideCosts, new: SideCosts, kernels: Sequence[ComparisonRow], options: CompareOptions
) -> tuple[str, ...]:
    """Return the fields to group by; none for a row for each kernel."""

    def both_have(name: str) -> bool:
        return all(
            s.metric == s.profile.metric and has_origins(s.profile, name) for s in (old, new)
        )

    if options.by:
        require_groupings(options.by)
    if options.by or options.depth is not None:
        if old.basis is not new.basis and options.by != ("op",):
            raise KernlensError("Timed and sampled costs compare only by op. Leave out --by.")
        plain = options.by == ("kernel",) or old.basis is not new.basis
        return () if plain else options.by or ("layer",)
    if old.steps and new.steps and both_have("layer"):
        return ("layer",)
    known = next((name for name in ("host_op", "layer", "line") if both_have(name)), None)
    if old.nodes and new.nodes:
        known = "layer"
        loose = [row for row in kernels if any(change.field == "op" for change in row.changes)]
    else:
        loose = [row for row in kernels if not row.is_paired] if known else []
    if known is None:
        return ()
    unpaired = sum(row.baseline.total + row.candidate.total for row in loose)
    whole = sum(row.baseline.total + row.candidate.total for row in kernels)
    return (known,) if unpaired > _UNPAIRED_SHARE * whole else ()
