"""Findings as a numbered list: what was seen, the likely cause, and what to try."""

from collections.abc import Iterator, Sequence

from kernlens.analysis.findings import Finding
from kernlens.render.document import Block, Paragraph, Span
from kernlens.units import amount


def blocks(findings: Sequence[Finding]) -> Iterator[Block]:
    for number, finding in enumerate(findings, 1):
        title = Span(f"{finding.id}: {amount(finding.cost_ms)} ms at stake", "bold")
        told = (finding.evidence, finding.place, finding.cause, finding.advice)
        yield Paragraph([title, *filter(None, told)], marker=f"{number}. ")
