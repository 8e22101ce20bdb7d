"""TensorRT's time by layer: the JSON of `trtexec --exportProfile`, or the table of `--dumpProfile`.

Both give sums over the iterations and no timeline. The profile is that of one mean iteration.
"""

import re
from collections.abc import Iterator

from kernlens.model.caveats import Caveat, Losses
from kernlens.model.costs import EXEC_TIME
from kernlens.model.origins import Origin
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Kernel, Role
from kernlens.readers.logs.read import NoRecords
from kernlens.readers.request import Request
from kernlens.readers.source import Source

FORMAT = "trtexec"

_NUMBER = r"\d{1,15}(?:\.\d+)?(?:[eE][-+]?\d{1,2})?"
_COUNT = re.compile(r'"count"\s*:\s*(\d{1,15})')
# trtexec does not escape the names, so its file need not be JSON.
_NAME = re.compile(r'"name"\s*:\s*"(.*?)"(?=\s*(?:,\s*"\w+"\s*:|\}))')
_TIME = re.compile(rf'"timeMs"\s*:\s*({_NUMBER})\s*[,}}]')
_ENTRY = re.compile(r'\{(?=\s*"\w+"\s*:)')
_TITLE = re.compile(r"=== Profile \((\d{1,15}) iterations \) ===")
_PREFIX = re.compile(r"^.*?\[I\]")
_REFORMAT = re.compile(r"Reformatting CopyNode for \w+ Tensor \d+ to (.*)|(.*) \w+ reformatter \d+")
_FUSED_BLOCK = re.compile(r"\{ForeignNode\[(.*?)(?:\.\.\.|\]\})")


def detect(head: bytes) -> bool:
    exported = b'"timeMs"' in head and b'"averageMs"' in head and b'"count"' in head
    return exported or b"RUNNING TensorRT.trtexec" in head or b" iterations ) ===" in head


def read(source: Source, request: Request) -> Profile:
    profile = Profile("", FORMAT, [EXEC_TIME], [run := Run()])
    reader = _Layers(source, profile.losses)
    for name, ms in reader.exported() if b'"timeMs"' in source.head else reader.printed():
        kernel, origin = _layer(name)
        run.cost(EXEC_TIME, kernel).add_bulk(ms, 1)
        run.cost_from(origin, kernel).add_bulk(ms, 1)
    if not run.costs:
        raise NoRecords(
            source.name,
            "it has no times by layer. Run trtexec with --dumpProfile or --exportProfile=FILE.",
        )
    run.facts["iterations"] = f"{reader.iterations:,}; the times are those of a mean one"
    if reader.profiles > 1:
        text = "it holds {profiles} profiles, and only the first is read. Give each its own file."
        profile.caveats.append(Caveat.of("several", source.name, text, profiles=reader.profiles))
    if not reader.ended:
        text = "the list of layers is cut short, so this is only what it holds."
        profile.caveats.append(Caveat.of("cut-short", source.name, text))
        profile.incomplete = True
    return profile


class _Layers:
    """Yields each layer's name with its ms in a mean iteration."""

    def __init__(self, source: Source, losses: Losses) -> None:
        self.iterations, self.profiles, self.ended = 1, 0, False
        self._source, self._losses = source, losses

    def exported(self) -> Iterator[tuple[str, float]]:
        text, line = b"".join(self._source.chunks()).decode(errors="replace"), 1
        self.ended = bool(re.search(r"\}\s*\][^{]*\Z", text[-4096:]))
        for entry in _ENTRY.split(text):
            name, time, count = (part.search(entry) for part in (_NAME, _TIME, _COUNT))
            if count and not name:
                self.profiles += 1
                self.iterations = max(int(count[1]), 1) if self.profiles == 1 else self.iterations
            elif name and time and self.profiles == 1:
                yield name[1], float(time[1]) / self.iterations
            elif self.profiles == 1 and (self.ended or "}" in entry):
                self._losses.add(self._source.name, line, "not a layer with its time")
            line += entry.count("\n")

    def printed(self) -> Iterator[tuple[str, float]]:
        """Versions differ in having a median, and in whether the name comes first or last."""
        figures, name_last = 0, False
        for line, whole in self._source.lines():
            text = " ".join(_PREFIX.sub("", whole).split())
            if title := _TITLE.search(text):
                self.profiles += 1
                self.iterations = max(int(title[1]), 1) if self.profiles == 1 else self.iterations
            elif self.profiles != 1 or self.ended or not text:
                continue
            elif "Layer" in text and "(ms)" in text and not figures:
                figures, name_last = text.count("(ms)") + 1, text.endswith("Layer")
            elif row := self._row(text, figures, name_last):
                self.ended = row[0] == "Total"
                yield from () if self.ended else (row,)
            else:
                self._losses.add(self._source.name, line, "not a layer with its time")

    def _row(self, text: str, figures: int, name_last: bool) -> tuple[str, float] | None:
        cells = text.split(None, figures) if name_last else text.rsplit(None, figures)
        name = cells.pop(-1 if name_last else 0)
        if not 2 < len(cells) == figures or not all(re.fullmatch(_NUMBER, c) for c in cells):
            return None
        # The sum has two decimals and the mean has four: take the one that says more.
        return name, float(cells[0]) / self.iterations if self.iterations > 100 else float(cells[1])


def _layer(name: str) -> tuple[Kernel, Origin]:
    """TensorRT names a layer after the nodes that it fused. It counts for the first of them."""
    reformat = _REFORMAT.fullmatch(name)
    fused = (reformat[1] or reformat[2] or name) if reformat else name
    block = _FUSED_BLOCK.match(fused)
    nodes = re.split(
        r" \+ | \|\| |, ", re.sub(r"PWN\(|\)+(?=,|$| \+)", "", block[1] if block else fused)
    )
    # Weights and their quantisation are fused too, and stand first.
    computing = [node for node in nodes if not re.search(r"weight|[qQ]uantize", node)] or nodes
    kinds = [re.sub(r"(_\d+)+$", "", node.rpartition("/")[2]) for node in computing]
    op = "Reformat" if reformat else "ForeignNode" if block else " + ".join(dict.fromkeys(kinds))
    role = Role.DATA_MOVEMENT if reformat else Role.COMPUTE
    kernel = Kernel(f"{FORMAT} {name}", op or name, device="gpu", node=name, role=role)
    return kernel, Origin(computing[0] or name, kinds[0] or None)
