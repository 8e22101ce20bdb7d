"""The drivers of primitives with weights: conv, deconv, ip and matmul."""

from kernlens.libraries.onednn.benchdnn.drivers.common import add_algorithm, add_types, direction_of
from kernlens.libraries.onednn.benchdnn.flags import Flags, Untranslatable
from kernlens.libraries.onednn.verbose import Tensor

_WITH_BIAS = {"FWD_D": "FWD_B", "BWD_W": "BWD_WB"}


def add_weighted(flags: Flags) -> None:
    """A convolution, deconvolution or inner product."""
    # With a fused depthwise convolution, the flags describe the output of the first one.
    destination = flags.primitive.tensor("src_fused") or flags.tensor("dst")
    tensors = flags.tensor("src"), flags.tensor("wei"), destination
    _add_direction_and_bias(flags, tensors[1])
    add_types(flags, (3, 2), *tensors)
    strides_since = (3, 6) if flags.driver == "conv" else None
    flags.add_each(("stag", "wtag", "dtag"), flags.tags(strides_since, *tensors))
    if flags.driver != "ip" and not flags.parameter("alg").endswith("_direct"):
        add_algorithm(flags)
    flags.left_to_library("bia")


def _add_direction_and_bias(flags: Flags, weights: Tensor) -> None:
    direction, bias = direction_of(flags), flags.primitive.tensor("bia")
    if bias is None:
        flags.add("dir", direction)
        return
    # The type that FWD_B and BWD_WB imply. From 3.8 it is f32 for 16-bit weights too.
    implied = "f32" if weights.dtype in ("s8", "u8") else weights.dtype
    same_everywhere = direction in _WITH_BIAS and bias.dtype == implied == "f32"
    if flags.target >= (3, 8) and not same_everywhere:
        flags.add("dir", direction)
        flags.add("bia-dt", *flags.types(bias))
        return
    flags.add("dir", _WITH_BIAS.get(direction, "FWD_B" if direction == "FWD_I" else direction))
    if direction == "FWD_I":
        flags.inexact.append("forward_training (inference with a bias needs benchdnn 3.8)")
    if bias.dtype != implied:
        flags.supports((3, 8), f"the type {bias.dtype} of the bias")


def add_matmul(flags: Flags) -> None:
    tensors = flags.tensor("src"), flags.tensor("wei"), flags.tensor("dst")
    add_types(flags, (2, 7), *tensors)
    masks = flags.primitive.parameter("runtime_dims_masks")
    if bias := flags.primitive.tensor("bia"):
        # The older spelling still works, with a warning.
        flags.add("bia-dt" if flags.target >= (3, 8) else "bia_dt", *flags.types(bias))
        flags.add("bia_mask", str(_bias_mask(flags, bias, masks)))
    if any(tensor.kind == "sparse" for tensor in tensors):
        _add_sparse_layouts(flags, tensors)
    else:
        flags.add_each(("stag", "wtag", "dtag"), flags.tags((2, 3), *tensors))
    if masks:
        flags.add("runtime_dims_masks", masks)
    else:
        flags.left_to_library("bia")


def _bias_mask(flags: Flags, bias: Tensor, runtime_masks: str | None) -> int:
    weights = flags.primitive.problem.shapes[1]
    columns = 1 << (len(weights) - 1)
    if bias.mask is None:
        flags.assumed.append("one bias for each column (the line does not show its mask)")
        return columns
    # The mask is printed from the sizes, so it loses the bit of a run-time N that was 1.
    lost = runtime_masks and weights[-1] == 1 and int(runtime_masks.split(":")[1]) & columns
    return bias.mask | (columns if lost else 0)


def _add_sparse_layouts(flags: Flags, tensors: tuple[Tensor, ...]) -> None:
    encodings = [tensor.tag or "" if tensor.kind == "sparse" else "" for tensor in tensors]
    if "grouped" in encodings:
        raise Untranslatable("the line does not show the sizes of the groups")
    flags.require((3, 6) if "coo" in encodings else (3, 1), "a sparse tensor")
    flags.assumed.append("90% zeros in a sparse tensor (the line does not show how many)")
    flags.add("encoding", *(name and f"{name}+0.9" for name in encodings))
    tags = ["" if name else flags.tag(t) for t, name in zip(tensors, encodings, strict=True)]
    flags.add_each(("stag", "wtag", "dtag"), tags)
