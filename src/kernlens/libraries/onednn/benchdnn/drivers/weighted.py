"""The drivers of primitives with weights: conv, deconv, ip and matmul."""

from kernlens.libraries.onednn.benchdnn.draft import Draft, Untranslatable
from kernlens.libraries.onednn.benchdnn.drivers.common import add_algorithm, add_types, direction_of
from kernlens.libraries.onednn.verbose import Tensor

_WITH_BIAS = {"FWD_D": "FWD_B", "BWD_W": "BWD_WB"}


def add_weighted(draft: Draft) -> None:
    """A convolution, deconvolution or inner product."""
    # With a fused depthwise convolution, the flags describe the output of the first one.
    destination = draft.primitive.tensor("src_fused") or draft.tensor("dst")
    tensors = draft.tensor("src"), draft.tensor("wei"), destination
    _add_direction_and_bias(draft, tensors[1])
    add_types(draft, (3, 2), *tensors)
    strides_since = (3, 6) if draft.driver == "conv" else None
    draft.add_each(("stag", "wtag", "dtag"), draft.tags(strides_since, *tensors))
    if draft.driver != "ip" and not draft.parameter("alg").endswith("_direct"):
        add_algorithm(draft)
    draft.left_to_library("bia")


def _add_direction_and_bias(draft: Draft, weights: Tensor) -> None:
    direction, bias = direction_of(draft), draft.primitive.tensor("bia")
    if bias is None:
        draft.add("dir", direction)
        return
    # The type that FWD_B and BWD_WB imply. From 3.8 it is f32 for 16-bit weights too.
    implied = "f32" if weights.dtype in ("s8", "u8") else weights.dtype
    same_everywhere = direction in _WITH_BIAS and bias.dtype == implied == "f32"
    if draft.target >= (3, 8) and not same_everywhere:
        draft.add("dir", direction)
        draft.add("bia-dt", *draft.types(bias))
        return
    draft.add("dir", _WITH_BIAS.get(direction, "FWD_B" if direction == "FWD_I" else direction))
    if direction == "FWD_I":
        draft.inexact.append("forward_training (inference with a bias needs benchdnn 3.8)")
    if bias.dtype != implied:
        draft.supports((3, 8), f"the type {bias.dtype} of the bias")


def add_matmul(draft: Draft) -> None:
    tensors = draft.tensor("src"), draft.tensor("wei"), draft.tensor("dst")
    add_types(draft, (2, 7), *tensors)
    masks = draft.primitive.parameter("runtime_dims_masks")
    if bias := draft.primitive.tensor("bia"):
        # The older spelling still works, with a warning.
        draft.add("bia-dt" if draft.target >= (3, 8) else "bia_dt", *draft.types(bias))
        draft.add("bia_mask", str(_bias_mask(draft, bias, masks)))
    if any(tensor.kind == "sparse" for tensor in tensors):
        _add_sparse_layouts(draft, tensors)
    else:
        draft.add_each(("stag", "wtag", "dtag"), draft.tags((2, 3), *tensors))
    if masks:
        draft.add("runtime_dims_masks", masks)
    else:
        draft.left_to_library("bia")


def _bias_mask(draft: Draft, bias: Tensor, runtime_masks: str | None) -> int:
    weights = draft.primitive.problem.shapes[1]
    columns = 1 << (len(weights) - 1)
    if bias.mask is None:
        draft.assumed.append("one bias for each column (the line does not show its mask)")
        return columns
    # The mask is printed from the sizes, so it loses the bit of a run-time N that was 1.
    lost = runtime_masks and weights[-1] == 1 and int(runtime_masks.split(":")[1]) & columns
    return bias.mask | (columns if lost else 0)


def _add_sparse_layouts(draft: Draft, tensors: tuple[Tensor, ...]) -> None:
    encodings = [tensor.tag or "" if tensor.kind == "sparse" else "" for tensor in tensors]
    if "grouped" in encodings:
        raise Untranslatable("the line does not show the sizes of the groups")
    draft.require((3, 6) if "coo" in encodings else (3, 1), "a sparse tensor")
    draft.assumed.append("90% zeros in a sparse tensor (the line does not show how many)")
    draft.add("encoding", *(name and f"{name}+0.9" for name in encodings))
    tags = ["" if name else draft.tag(t) for t, name in zip(tensors, encodings, strict=True)]
    draft.add_each(("stag", "wtag", "dtag"), tags)
