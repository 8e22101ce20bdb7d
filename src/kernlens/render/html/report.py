"""The analyses that a page shows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from kernlens.analysis.annotate.annotation import Annotation
from kernlens.analysis.annotate.sources import SourceSearch
from kernlens.analysis.compare.build import compare
from kernlens.analysis.compare.comparison import CompareOptions, Comparison, Side
from kernlens.analysis.devices.efficiency import Rates
from kernlens.analysis.grouping import has_origins
from kernlens.analysis.summary import ProfileSummary, SummaryOptions, summarize
from kernlens.errors import KernlensError
from kernlens.experiments.tuning import result
from kernlens.experiments.tuning.result import Tuning
from kernlens.model.costs import Basis
from kernlens.model.profile import Detail, Profile
from kernlens.model.sites import Function
from kernlens.readers.load import load
from kernlens.readers.request import Request
from kernlens.render.document import Block
from kernlens.render.html import (
    devices,
    source,
)
from kernlens.render.views import simulated


@dataclass(frozen=True)
class Report:
    summaries: list[ProfileSummary]
    """The baseline first; after each input, its companions."""
    annotations: list[Annotation | None]
    """One for each summary."""
    comparisons: list[Comparison]
    """Of each other input with the baseline."""
    regrouped: list[list[Comparison]]
    """For each of those, the same with other rows: by kernel, by layer."""
    refusals: list[str]
    """Why an input could not be compared."""
    beside: list[Block]
    """Simulated counts beside real time."""
    options: CompareOptions
    tuning: Tuning | None = None

    @property
    def holds_source(self) -> bool:
        functions = (entry for found in self.annotations if found for entry in found.functions)
        return any(listing.source.path for entry in functions for listing in entry.listings)

    @property
    def inputs(self) -> list[str]:
        return [summary.profile.label for summary in self.summaries if not summary.companion]

    @property
    def with_devices(self) -> list[Profile]:
        """For each input that ran on a device, the part of it that has the device's kernels."""
        mains = (summary.profile for summary in self.summaries if not summary.companion)
        return list(filter(None, map(devices.part_with_devices, mains)))

    @property
    def first(self) -> int:
        """The position of the summary that the page opens with: a device's, if it has kernels."""
        label = self.comparisons[0].candidate.label if self.comparisons else None
        label = label or next(iter(self.inputs), None)
        for profile in self.with_devices:
            if profile.label == label:
                return self.position(profile)
        return self.position(self.comparisons[0].candidate) if self.comparisons else 0

    def position(self, side: Side | Profile) -> int:
        names = [(summary.profile.label, summary.profile.format) for summary in self.summaries]
        return names.index((side.label, side.format))

    def scale(self, position: int) -> float:
        """Return what brings an input's run to the length of the shortest that was compared."""
        scales = {}
        for found in self.comparisons:
            scales[self.position(found.baseline)] = 1.0
            scales[self.position(found.candidate)] = found.candidate.scale / found.baseline.scale
        return scales[position] / max(scales.values()) if position in scales else 1


def analyse(
    profiles: Sequence[Profile],
    options: CompareOptions,
    search: SourceSearch,
    device_peak: Rates | None = None,
) -> Report:
    """The first profile is the baseline."""
    chosen = SummaryOptions(
        ("kernel",), options.selection, sort=options.metric, device_peak=device_peak
    )
    summaries = summarize(profiles, chosen).profiles
    annotations = [source.annotation_of(summary, search) for summary in summaries]
    by_basis = {summary.metric.basis: summary for summary in summaries}
    if len(profiles) == 2 and set(by_basis) == {Basis.SIMULATED, Basis.SAMPLED}:
        beside = simulated.side_by_side(by_basis[Basis.SIMULATED], by_basis[Basis.SAMPLED])
        return Report(summaries, annotations, [], [], [], list(beside), options)
    comparisons, regrouped, refusals = [], [], []
    for candidate in profiles[1:]:
        if _names_samples(profiles[0], candidate) or _names_samples(candidate, profiles[0]):
            continue
        try:
            comparisons.append(compare(profiles[0], candidate, options))
        except KernlensError as refusal:
            refusals.append(str(refusal))
        else:
            regrouped.append(list(_regrouped(profiles[0], candidate, comparisons[-1])))
    return Report(summaries, annotations, comparisons, regrouped, refusals, [], options)


def _regrouped(baseline: Profile, candidate: Profile, first: Comparison) -> Iterator[Comparison]:
    layered = has_origins(baseline, "layer") and has_origins(candidate, "layer")
    for name, missing in (("layer", layered and first.by != ("layer",)), ("kernel", first.by)):
        if missing:
            with suppress(KernlensError):  # the first comparison stands without it
                yield compare(baseline, candidate, replace(first.options, by=(name,)))


def of_tuning(folder: Path, options: CompareOptions, search: SourceSearch) -> Report:
    """Take what `tune -o` kept: its result, and the recordings from before and after."""
    tuning = result.load(folder)
    proved = tuning.best and (folder / "old").is_dir() and (folder / "new").is_dir()
    labels = {"old": "untouched", "new": "tuned"} if proved else {"profile": "untouched"}
    profiles = [
        _load(folder / name, label) for name, label in labels.items() if (folder / name).is_dir()
    ]
    found = (
        analyse(profiles, options, search) if profiles else Report([], [], [], [], [], [], options)
    )
    return replace(found, tuning=tuning)


def _load(recording: Path, label: str) -> Profile:
    profile = load([str(recording)], label, Request(detail=Detail.ALL))
    profile.path = str(recording)
    return profile


def _names_samples(log: Profile, samples: Profile) -> bool:
    """Tell whether a log was given to put shapes on the samples of its run, and not to compare."""
    logged = log.pooled()
    return any(isinstance(site, Function) and site.kernel in logged for site in samples.pooled())
