"""From the text of a sample's frames to the function that pays for it."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, groupby
from typing import NamedTuple

from kernlens.model import symbols
from kernlens.model.sites import Function
from kernlens.model.symbol_rules import Role
from kernlens.model.symbols import Frame
from kernlens.readers.samples import perf_frames
from kernlens.readers.samples.perf_frames import RawFrame

_ONE_FRAME = re.compile(r"\n(?=\t)")


class Resolved(NamedTuple):
    function: Function
    file: str | None
    line: int


class Stacks:
    """Lines repeat far more often than whole stacks, so each distinct one is parsed once."""

    def __init__(self, patterns: Sequence[re.Pattern[str]]) -> None:
        self._patterns = patterns
        self._parse = lru_cache(maxsize=1 << 15)(perf_frames.frames)
        self._frame = lru_cache(maxsize=1 << 15)(self._classify)
        self.seen_callers = False

    def resolve(self, text: str) -> Resolved:
        raw = self._raw(text)
        first = next(raw)
        here = [first]
        while here[-1].inlined and (outer := next(raw, None)):
            here.append(outer)
        # perf leaves out the real function's line where debug information has renamed it.
        inner = next(list(same) for _, same in groupby(here, lambda frame: frame.address))
        library = inner[-1].library
        own = [self._frame(frame.symbol, library) for frame in inner]
        # An inlined `operator[]` is part of its host, but an inlined kernel is a kernel.
        leaf = next((i for i, f in enumerate(own) if f.role in (Role.OP, Role.ROUTINE)), -1)
        self.seen_callers = self.seen_callers or "\n\t" in text or len(self._parse(text)) > 1

        def callers() -> Iterator[Frame]:
            yield from own[leaf % len(own) + 1 :]
            for rest in (here[len(inner) :], raw):
                yield from (self._frame(frame.symbol, frame.library) for frame in rest)

        return Resolved(symbols.charged(own[leaf], callers()), first.file, first.line)

    def names(self, text: str, leaf: str) -> tuple[str, ...]:
        """Return the stack from its outermost frame down to the function that pays."""
        names = [self._frame(f.symbol, f.library).function.name for f in self._raw(text)]
        return (*reversed(names[names.index(leaf) + 1 if leaf in names else 1 :]), leaf)

    def _raw(self, text: str) -> Iterator[RawFrame]:
        # Most samples are settled by their first frame, so the rest is split only on demand.
        first, *rest = _ONE_FRAME.split(text, maxsplit=1)
        for part in chain([first], chain.from_iterable(map(_ONE_FRAME.split, rest))):
            # Passing over a damaged frame would charge its sample to the caller.
            yield from self._parse(part) or [RawFrame("", symbols.UNKNOWN, None)]

    def _classify(self, symbol: str, library: str | None) -> Frame:
        return symbols.frame_of(symbol, library, None, self._patterns)
