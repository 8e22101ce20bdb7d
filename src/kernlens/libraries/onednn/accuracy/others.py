"""Matrix products, and the primitives that work on single elements or along one axis."""

from collections.abc import Callable

import numpy as np

from kernlens.libraries.onednn.accuracy import attributes, functions
from kernlens.libraries.onednn.accuracy.attributes import real
from kernlens.libraries.onednn.accuracy.estimate import Estimate, Given, peak
from kernlens.libraries.onednn.accuracy.windowed import with_bias


def _matmul(given: Given) -> dict[str, Estimate]:
    src, weights = real(given, "src", "src0"), real(given, "weights", "wei")
    result = given.summed(src @ weights, src.shape[-1], peak(src, weights))
    return {"dst": result.plus(given.inputs.get("bias", 0.0))}


def _inner_product(given: Given) -> dict[str, Estimate]:
    args = {"src": "src0", "weights": "wei", "diff_dst": ""}
    flat = {
        name: real(given, name, arg).reshape(given.dims[name][0], -1)
        for name, arg in args.items()
        if name in given.inputs
    }
    if "diff_dst" not in flat:
        name, left, right = "dst", flat["src"], flat["weights"].T
    elif "weights" in flat:
        name, left, right = "diff_src", flat["diff_dst"], flat["weights"]
    else:
        name, left, right = "diff_weights", flat["diff_dst"].T, flat["src"]
    return with_bias(given, name, given.summed(left @ right, len(right), peak(left, right)))


def _softmax(given: Given) -> dict[str, Estimate]:
    axis, is_log = int(given.text("axis")), given.text("alg") == "softmax_log"
    if given.is_backward:
        y, gradient = given.inputs["dst"], given.inputs["diff_dst"]
        terms = gradient if is_log else gradient * y
        total = given.summed(terms.sum(axis, keepdims=True), y.shape[axis], peak(terms))
        if not is_log:
            return {"diff_src": total.times(-1).plus(gradient).times(y)}
        value, error = total.times(-np.exp(y))
        error = error + functions.APPROXIMATE * np.abs(value)
        return {"diff_src": Estimate(value, error).plus(gradient)}
    x = given.inputs["src"]
    x = x - x.max(axis, keepdims=True)
    total = given.summed(np.exp(x).sum(axis, keepdims=True), x.shape[axis], 1 / x.shape[axis])
    relative = total.error / total.value + functions.APPROXIMATE
    logarithm = x - np.log(total.value)
    value = logarithm if is_log else np.exp(logarithm)
    error = relative * (1 + np.abs(value) if is_log else value)
    if given.attributes.option("attr-acc-mode") in ("relaxed", "any"):
        # That lets a kernel keep its exponentials in the destination's type.
        error = error + (2 * given.step("dst") * np.abs(value) if given.step("dst") else 1)
    return {"dst": Estimate(value, error).times(attributes.scale(given, "src0", ()))}


def _eltwise(given: Given) -> dict[str, Estimate]:
    algorithm, numbers = given.text("alg"), (float(given.text("alpha")), float(given.text("beta")))
    if not given.is_backward:
        return {"dst": functions.eltwise(algorithm, Estimate(given.inputs["src"]), *numbers)}
    at = given.inputs["src" if "src" in given.inputs else "dst"]
    return {"diff_src": functions.slope(algorithm, at, *numbers).times(given.inputs["diff_dst"])}


def _binary(given: Given) -> dict[str, Estimate]:
    left, right = (real(given, f"src_{place}", f"src{place}") for place in (0, 1))
    first = Estimate(np.broadcast_to(left, given.dims["dst"]))
    return {"dst": functions.binary(given.text("alg"), first, right, given.inputs.get("src_2"))}


def _reorder(given: Given) -> dict[str, Estimate]:
    """Some int8 weights are stored halved. The sums that follow such weights are not checked."""
    halving = (
        t.compensation.scale for t in given.plan.tensors if t.compensation and t.name == "dst"
    )
    return {"dst": Estimate(real(given, "src", "src0") * (next(halving, 1) or 1))}


def _concat(given: Given) -> dict[str, Estimate]:
    count = sum(name.removeprefix("src_").isdigit() for name in given.inputs)
    parts = [real(given, f"src_{place}", f"msrc{place}") for place in range(count)]
    return {"dst": Estimate(np.concatenate(parts, int(given.text("axis"))))}


KINDS: dict[str, Callable[[Given], dict[str, Estimate]]] = {
    "binary": _binary,
    "concat": _concat,
    "eltwise": _eltwise,
    "inner_product": _inner_product,
    "matmul": _matmul,
    "reorder": _reorder,
    "softmax": _softmax,
}
