"""Findings as a numbered list: what was seen, the likely cause, and what to try."""

from collections.abc import Iterator, Sequence

from kernlens.analysis.findings import Finding, remedies
from kernlens.analysis.summary import ProfileSummary
from kernlens.render.document import Block, Heading, Paragraph, Span
from kernlens.units import amount


def sections(parts: Sequence[ProfileSummary]) -> Iterator[Block]:
    """List each input's findings, those of the libraries that it called among them."""
    inputs: list[tuple[str, list[Finding]]] = []
    for part in parts:
        if not (part.companion and inputs):
            inputs.append((part.profile.label, []))
        # A library can show again what the op that called it has shown.
        told = {(finding.id, finding.cause) for finding in inputs[-1][1]}
        inputs[-1][1].extend(f for f in part.findings if (f.id, f.cause) not in told)
    for label, findings in inputs:
        if findings:
            yield Heading(f"Findings in {label}" if len(inputs) > 1 else "Findings")
            yield from blocks(sorted(findings, key=lambda finding: -(finding.cost_ms or 0)))


def blocks(findings: Sequence[Finding]) -> Iterator[Block]:
    for number, finding in enumerate(findings, 1):
        stake = "" if finding.cost_ms is None else f": {amount(finding.cost_ms)} ms at stake"
        title = Span(finding.id + stake, "bold")
        trial = finding.remedy and _trial(finding.remedy)
        advice = " ".join(filter(None, (finding.advice, trial)))
        told = (finding.evidence, finding.place, finding.cause, advice)
        yield Paragraph([title, *filter(None, told)], marker=f"{number}. ")


def _trial(remedy: str) -> str:
    tolerance = " --tolerance 1e-4" if remedy in remedies.LOWER_PRECISION else ""
    return f"To test that: `kernlens tune --only {remedy}{tolerance} -- COMMAND`."
