"""What works here, with the command that mends each thing that doesn't."""

from collections.abc import Iterator

from kernlens.doctor import Checkup
from kernlens.render.document import Block, Column, Row, Span, Table


def blocks(checkup: Checkup) -> Iterator[Block]:
    rows = [
        Row(
            [name, Span("yes", "good") if probe.works else Span("no", "warn"), needed_for],
            details=[probe.detail] if probe.detail else [],
            verbatim=[probe.remedy] if probe.remedy and not probe.works else [],
        )
        for name, needed_for, probe in checkup.checks
    ]
    yield Table([Column("name"), Column("works"), Column("needed for", "text")], rows)
