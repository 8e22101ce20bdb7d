"""What a primitive should give, in float64 and from oneDNN's documented formulas alone."""

import numpy as np

from kernlens.libraries.onednn.accuracy import attributes, normalization, others, windowed
from kernlens.libraries.onednn.accuracy.estimate import Estimate, Given
from kernlens.libraries.onednn.plan import Unsupported

_KINDS = {**windowed.KINDS, **normalization.KINDS, **others.KINDS}


def require_reference(given: Given) -> None:
    if given.primitive.kind not in _KINDS:
        raise Unsupported(f"kernlens has no reference for {given.primitive.kind}")
    attributes.require_reference(given)


def expected(given: Given) -> dict[str, Estimate]:
    """Return each output by its buffer's name, as its type can hold it."""
    with np.errstate(all="ignore"):
        results = _KINDS[given.primitive.kind](given)
        if "dst" in results:
            results["dst"] = attributes.finished(given, results["dst"])
        return {
            name: result.reshaped(given.dims[name]).stored_as(given.dtypes[name])
            for name, result in results.items()
            if name in given.dims
        }
