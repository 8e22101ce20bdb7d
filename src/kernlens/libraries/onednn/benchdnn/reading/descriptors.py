"""A problem such as `ic16ih7oc16kh3`, with all that benchdnn fills in."""

import re

from kernlens.libraries.onednn.benchdnn.reading.settings import Unreadable

_SIZE = re.compile(r"_?(?!n)([a-z]+)(-?[0-9]+(?:\.[0-9]+)?)")
_KNOWN = re.compile("g|mb|[io]c|[ioksdp][dhw]|ls|alpha|beta|k|eps|l|t|s[il]c|d[hi]c")
_USUAL_BATCH = 2


def shapes(problem: str) -> list[list[int]]:
    """Read `2x3:3x4`, without the name that may follow."""
    text = re.sub("_?n.*", "", problem)
    return [[int(size) for size in shape.split("x")] for shape in text.split(":")]


class Descriptor:
    def __init__(self, problem: str, batch: str = "") -> None:
        self.sizes: dict[str, str] = {}
        while found := _SIZE.match(problem):
            if not _KNOWN.fullmatch(found[1]):
                raise Unreadable(f"{found[1]} is no size that benchdnn knows")
            self.sizes[found[1]], problem = found[2], problem[found.end() :]
        if problem.lstrip("_")[:1] not in ("", "n"):
            raise Unreadable("it is no problem descriptor")
        self.batch = int(batch or 0) or self.get("mb", _USUAL_BATCH)
        named = "".join(axis for axis in "dhw" if f"i{axis}" in self.sizes)
        self.axes = "dhw"["dhw".index(named[0]) :] if named else ""
        # An axis that is left out copies the one before it.
        for before, axis in zip(self.axes, self.axes[1:], strict=False):
            if axis not in named:
                copied = {
                    k[0] + axis: v for k, v in self.sizes.items() if re.fullmatch(f".{before}", k)
                }
                self.sizes |= copied

    def get(self, name: str, usual: int | None = None) -> int:
        if usual is None and name not in self.sizes:
            raise Unreadable(f"it lacks {name}")
        return int(self.sizes.get(name, usual or 0))

    @property
    def rank(self) -> int:
        return 2 + len(self.axes)

    @property
    def groups(self) -> str:
        return f"g{self.get('g')}" if "g" in self.sizes else ""

    @property
    def image(self) -> str:
        spatial = "".join(f"i{axis}{self.get(f'i{axis}')}" for axis in self.axes)
        return f"mb{self.batch}ic{self.get('ic')}{spatial}"

    def windows(self, *, transposed: bool = False) -> str:
        if not self.axes:
            raise Unreadable("it has no spatial size")
        return "".join(self._window(axis, transposed) for axis in self.axes)

    def _window(self, axis: str, transposed: bool) -> str:
        size, kernel = self.get(f"i{axis}"), self.get(f"k{axis}")
        stride, gap = self.get(f"s{axis}", 1), self.get(f"d{axis}", 0)
        reach, padding = (kernel - 1) * (gap + 1) + 1, self.get(f"p{axis}", 0)
        if not (result := self.get(f"o{axis}", 0)):
            widened = (size - 1) * stride + reach - 2 * padding
            result = widened if transposed else (size - reach + 2 * padding) // stride + 1
        elif f"p{axis}" not in self.sizes:
            wide, narrow = (result, size) if transposed else (size, result)
            padding = int(((narrow - 1) * stride - wide + reach) / 2)
        values = size, result, kernel, stride, gap, padding
        return "_" + "".join(f"{x}{axis}{n}" for x, n in zip("ioksdp", values, strict=True))
