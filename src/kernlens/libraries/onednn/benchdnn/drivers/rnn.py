"""The flags of the rnn driver, which has its own names for nearly everything."""

from kernlens.libraries.onednn.benchdnn.flags import Flags, Untranslatable
from kernlens.libraries.onednn.verbose import Tensor
from kernlens.libraries.onednn.verbose.grammar import format_dims

_PROPS = {"forward_inference": "FWD_I", "forward_training": "FWD_D", "backward": "BWD_DW"}
# benchdnn takes an unknown direction for left2right, without a word.
_DIRECTIONS = ("left2right", "right2left", "concat", "sum")
_DATA = ("src_layer", "src_iter", "dst_layer", "dst_iter")


def add_rnn(command: Flags) -> None:
    primitive, cell = command.primitive, command.parameter("alg")
    direction = command.parameter("direction").partition("_")[2]
    if direction not in _DIRECTIONS or primitive.prop_kind not in _PROPS:
        raise Untranslatable(f"benchdnn has no {primitive.prop_kind} RNN that runs {direction}")
    if "augru" in cell:
        command.require((2, 6), cell)
    command.add("prop", _PROPS[primitive.prop_kind])
    command.add("cfg", _configuration(command))
    command.add("alg", cell.upper())
    command.add("direction", direction)
    command.add("activation", (primitive.parameter("activation") or "undef").split("_")[-1].upper())
    for name, flag in (("wei_peephole", "with-peephole"), ("wei_proj", "with-projection")):
        if primitive.tensor(name):
            command.add(flag, "true")
    if (flags := primitive.parameter("flags")) and command.supports((3, 1), f"the flags {flags}"):
        command.add("flags", flags)
    _add_layouts(command)
    if missing := [name for name in ("src_iter", "dst_iter", "bias") if not primitive.tensor(name)]:
        command.inexact.append(f"benchdnn adds {', '.join(missing)}")


def _configuration(command: Flags) -> str:
    primitive = command.primitive
    source, destination = command.types(command.tensor("src_layer"), command.tensor("dst_layer"))
    if source in ("u8", "s8"):
        command.require((2, 3) if source == "s8" else (2, 0), "an RNN on s8 data")
        command.assumed.append("one scale for all weights (the line does not show their scaling)")
        state = primitive.tensor("src_iter", "dst_iter")
        kept = (state and state.dtype) or source
        return f"{kept}{source}{kept}{destination}"
    bias = primitive.tensor("bias")
    wide_bias = source != "f32" and bias is not None and bias.dtype == "f32"
    if wide_bias and source == "bf16" and (2, 4) <= command.target < (2, 7):
        return "bf16f32bf16bf16bf16f32"
    # Until a configuration of this name existed, the plain one had the f32 bias.
    since = (2, 7) if source == "bf16" else (3, 4)
    return f"{source}f32" if wide_bias and command.target >= since else source


def _add_layouts(command: Flags) -> None:
    present = [tensor for name in _DATA if (tensor := command.primitive.tensor(name))]
    strided = [tensor for tensor in present if tensor.strides and not tensor.chosen]
    # benchdnn's only strides are one more than dense, on every tensor of data at once.
    gapped = any(_has_gap_of_one(command, tensor) for tensor in strided if "iter" in tensor.name)
    command.add("trivial-strides", "false" if gapped else "true")
    for tensor in () if gapped else strided:
        command.inexact.append(f"{tensor.name} is dense, not strided {format_dims(tensor.strides)}")
    # Going backward, --tag sets the gradients' layouts, and only through them some of the others'.
    names = ("src_layer", "wei_layer", "dst_layer")
    tensors = [command.primitive.tensor(f"diff_{name}") or command.tensor(name) for name in names]
    if command.target >= (3, 5):
        command.add("tag", *(command.tag(tensor._replace(strides=())) for tensor in tensors))
    elif any(tensor.tag != "abc" for tensor in tensors[::2]):
        command.supports((3, 5), "the layouts of src_layer and dst_layer")
    command.left_to_library("bias", "wei_proj")


def _has_gap_of_one(command: Flags, state: Tensor) -> bool:
    dims = command.primitive.dims[command.primitive.tensors.index(state)]
    return dims is not None and state.strides[-2:] == (dims[-1] + 1, 1)
