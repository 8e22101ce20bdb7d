"""How far two programs' outputs differ. collectors/probes/outputs.py saves them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from kernlens.units import counted

_NAMED = 4
# What summing in another order can cost over a deep model, as a share of the largest output.
_ROUNDING = {"float64": 1e-9, "float32": 1e-4, "float16": 5e-3, "bfloat16": 4e-2}
_ROUNDING |= {"complex128": 1e-9, "complex64": 1e-4}


class _Output(msgspec.Struct, array_like=True):
    name: str
    dtype: str
    shape: list[int]
    stored: str

    def __str__(self) -> str:
        return f"{self.dtype}[{'x'.join(map(str, self.shape))}]"


class Difference(NamedTuple):
    name: str
    baseline: str | None
    """Its type and shape; None if that side has no such output."""
    candidate: str | None
    max_error: float | None = None
    """The largest difference over the baseline's largest value; None if the shapes differ."""
    max_difference: float | None = None
    cosine: float | None = None
    rounding: float = 0

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if name != "rounding"}

    def __str__(self) -> str:
        if self.baseline is None or self.candidate is None:
            return f"{self.name} is only on the {'old' if self.baseline else 'new'} side"
        changed = self.baseline != self.candidate
        words = [f"is {self.candidate}, and was {self.baseline}"] if changed else []
        if self.max_error == 0:
            words.append("has identical values")
        elif self.max_error is not None and self.max_difference is None:
            words.append("has NaN or infinity in other places")
        elif self.max_error is not None:
            cosine = "" if self.cosine is None else f", cosine similarity {self.cosine:.5f}"
            words.append(
                f"differs by up to {self.max_difference:.3g} "
                f"(relative error {self.max_error:.1e}{cosine})"
            )
        return f"{self.name} {'; it '.join(words)}"


def settings(folder: Path, *, seed: bool) -> dict[str, Any]:
    """Return the entry of `Options.extensions` that saves outputs into a new folder."""
    folder.mkdir(parents=True, exist_ok=True)
    return {"outputs": {"folder": str(folder), "seed": seed}}


def differences(baseline: Path, candidate: Path) -> list[Difference]:
    """Return each output's worst difference, over the calls that both sides saved."""
    worst: dict[tuple[str, str], Difference] = {}
    for index in sorted(baseline.glob("*.json")):
        model = index.stem.partition("-")[0]
        with suppress(OSError, ValueError, msgspec.DecodeError):  # the launch ended before it
            for found in _of_call(index, candidate / index.name):
                known = worst.get((model, found.name), found)
                worst[model, found.name] = max(known, found, key=lambda d: largest_error([d]))
    return list(worst.values())


def sentences(found: Sequence[Difference]) -> list[str]:
    if found and all(one.max_error == 0 and one.baseline == one.candidate for one in found):
        return ["The outputs are identical."]
    worst = sorted(found, key=lambda one: -largest_error([one]))
    lines = [f"Output {one}." for one in worst[:_NAMED]]
    if rest := worst[_NAMED:]:
        lines.append(f"{counted(len(rest), 'more output')}, none further off.")
    return lines or ["No output is a tensor of numbers, so they are not compared."]


def largest_error(found: Sequence[Difference]) -> float:
    return max(math.inf if one.max_error is None else one.max_error for one in found)


def _of_call(*indexes: Path) -> Iterator[Difference]:
    old, new = (msgspec.json.decode(path.read_bytes(), type=list[_Output]) for path in indexes)
    places = {output.name: place for place, output in enumerate(new)}
    if len(old) == len(new) and not any(output.name in places for output in old):
        places = {output.name: place for place, output in enumerate(old)}  # they were renamed
    for place, before in enumerate(old):
        if (other := places.pop(before.name, None)) is None:
            yield Difference(before.name, str(before), None)
            continue
        after = new[other]
        found = Difference(before.name, str(before), str(after))
        if before.shape == after.shape:
            values = _read(indexes[0], place, before), _read(indexes[1], other, after)
            found = _measured(found, *values)._replace(rounding=_ROUNDING.get(before.dtype, 0))
        yield found
    yield from (Difference(name, None, str(new[place])) for name, place in places.items())


def _read(index: Path, place: int, output: _Output) -> NDArray[Any]:
    values = np.fromfile(index.with_name(f"{index.stem}-{place}.bin"), output.stored)
    return values.view(values.real.dtype)


def _measured(found: Difference, before: NDArray[Any], after: NDArray[Any]) -> Difference:
    if np.array_equal(before, after, equal_nan=True):
        return found._replace(max_error=0.0, max_difference=0.0, cosine=1.0)
    # A mask is often the type's lowest value, beside which any error would look small.
    usual = np.abs(before) < (
        np.finfo(before.dtype).max / 2 if before.dtype.kind == "f" else np.inf
    )
    if not (
        np.isfinite(after[usual]).all() and np.array_equal(before[~usual], after[~usual], True)
    ):
        return found._replace(max_error=1.0)
    old, new = before[usual].astype(float), after[usual].astype(float)
    gap, scale = float(np.abs(new - old).max()), float(np.abs(old).max())
    # Wide integers are ids, of which a near one is as wrong as a far one.
    is_id = before.dtype.kind in "iu" and before.itemsize > 1
    with np.errstate(all="ignore"):
        cosine = float(old @ new / (np.linalg.norm(old) * np.linalg.norm(new)))
    return found._replace(
        max_error=1.0 if is_id or not scale else min(gap / scale, 1e300),
        max_difference=gap,
        cosine=cosine if math.isfinite(cosine) else None,
    )
