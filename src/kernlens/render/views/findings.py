"""Findings as a numbered list: what was seen, the likely cause, and what to try."""

from collections.abc import Iterator, Sequence

from kernlens.analysis.findings import Finding, remedies
from kernlens.render.document import Block, Paragraph, Span
from kernlens.units import amount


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
