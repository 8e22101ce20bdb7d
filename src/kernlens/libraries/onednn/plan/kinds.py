"""How each kind of primitive is created, and on which buffers it runs.

A tensor's name in a plan is that of its `DNNL_ARG_*` constant. In the line of a backward pass,
`src` and `dst` often stand for their gradients.
"""

from collections.abc import Callable
from dataclasses import replace

from kernlens.libraries.onednn.plan import constants
from kernlens.libraries.onednn.plan.logged import POSITIVE, Logged, outputs, renamed, small
from kernlens.libraries.onednn.plan.model import (
    WORKSPACE,
    Arg,
    Buffer,
    Call,
    COnly,
    Dims,
    Engine,
    Floats,
    Plan,
    Tensor,
    Tensors,
    Unsupported,
    Value,
    Values,
)

_LRN_ALPHA, _LRN_K = 1e-4, 1.0


def plan(name: str, arguments: tuple[Value, ...], *buffers: Buffer, c_suffix: str = "") -> Plan:
    return Plan(Call(name, (Engine(), *arguments), c_suffix), buffers)


def after(forward: Plan, backward: Plan) -> Plan:
    return replace(backward, forward=forward)


def _weighted(line: Logged, before: tuple[Value, ...], behind: tuple[Value, ...]) -> Plan:
    """Convolution, deconvolution and inner product differ in what stands around their tensors."""
    kind, prop_kind = line.primitive.kind, line.primitive.prop_kind
    src, weights = line.tensor("src"), line.tensor("wei", "weights")
    bias, dst = (
        line.optional("bia", "bias"),
        line.optional("src_fused", "dst") or line.tensor("dst"),
    )

    def forward(*tensors: Tensor | None) -> Plan:
        arguments = line.forward_kind, *before, *tensors, *behind
        return plan(f"{kind}_forward", arguments, *line.inputs(*tensors[:3]), *outputs(dst))

    if not line.backward:
        return forward(src, weights, bias, dst)
    # These hints decide nothing, and f32 has a forward pass where a mix of types may have none.
    hint = forward(*(t and Tensor(t.name, t.dims, "f32") for t in (src, weights, None, dst)))
    diff_dst = renamed(dst, "diff_dst")
    tensors: tuple[Tensor | None, ...]
    if prop_kind == "backward_data":
        tensors = renamed(src, "diff_src"), weights, diff_dst
        buffers = *line.inputs(weights, diff_dst), *outputs(tensors[0])
    elif prop_kind == "backward_weights":
        gradients = renamed(weights, "diff_weights"), bias and renamed(bias, "diff_bias")
        tensors = src, *gradients, diff_dst
        buffers = *line.inputs(src, diff_dst), *outputs(*gradients)
    else:
        raise Unsupported(f"a {kind} has no propagation kind {prop_kind}")
    return after(hint, plan(f"{kind}_{prop_kind}", (*before, *tensors, *behind), *buffers))


def _convolution(line: Logged) -> Plan:
    windows = _windows(line)
    del windows["kernel"]
    return _weighted(line, (line.algorithm,), tuple(windows.values()))


def _windows(line: Logged) -> dict[str, Dims]:
    problem = line.primitive.problem
    wide, narrow = problem.shapes[:: -1 if line.primitive.kind == "deconvolution" else 1]
    end_padding = []
    for size, steps, window in zip(wide[2:], narrow[2:], problem.windows, strict=True):
        reach = (window.kernel - 1) * (window.dilation + 1) + 1
        least = (steps - 1) * window.stride + reach - size - window.padding
        # It is not printed, and with a stride several values fit. Models mostly pad evenly.
        end_padding.append(max(least, min(window.padding, least + window.stride - 1)))
    kernel, strides, dilation, padding = zip(*problem.windows, strict=True)
    named = {
        "strides": strides,
        "kernel": kernel,
        "dilation": dilation,
        "padding_l": padding,
        "padding_r": end_padding,
    }
    return {name: Dims(name, tuple(map(small, values))) for name, values in named.items()}


def _unary(
    line: Logged,
    names: tuple[str, str],
    before: tuple[Value, ...],
    behind: tuple[Value, ...],
    *internal: Buffer,
) -> Plan:
    """A primitive whose backward pass needs nothing but the gradient."""
    kind = line.primitive.kind
    take = line.pinned if line.backward else line.tensor
    src, dst = take(names[0], "src"), take(names[1], "dst")
    arguments = line.forward_kind, *before, src, dst, *behind
    forward = plan(f"{kind}_forward", arguments, line.input(src), *outputs(dst), *internal)
    if not line.backward:
        return forward
    diff_src, diff_dst = line.tensor(names[0], "diff_src"), line.tensor(names[1], "diff_dst")
    buffers = line.input(diff_dst), *outputs(diff_src), *internal
    return after(
        forward, plan(f"{kind}_backward", (*before, diff_src, diff_dst, *behind), *buffers)
    )


def _pooling(line: Logged) -> Plan:
    windows = tuple(_windows(line).values())
    return _unary(line, ("src", "dst"), (line.algorithm,), windows, WORKSPACE)


def _resampling(line: Logged) -> Plan:
    return _unary(line, ("src", "dst"), (line.algorithm, COnly(None)), ())


def _shuffle(line: Logged) -> Plan:
    return _unary(line, ("data", "data"), (), (line.integer("axis"), line.integer("group")))


def _in_place(line: Logged, behind: tuple[Value, ...], saved: str, *internal: Buffer) -> Plan:
    """A primitive whose line shows one `data` tensor for both ends, and one `diff`."""
    kind = line.primitive.kind
    src, dst = line.pinned("data", "src"), line.pinned("data", "dst")
    if not line.backward and "use_dst" in line.text("alg"):  # then the line shows the destination
        dst = line.tensor("data", "dst")
    arguments = line.forward_kind, line.algorithm, src, dst, *behind
    forward = plan(f"{kind}_forward", arguments, line.input(src), *outputs(dst), *internal)
    if not line.backward:
        return forward
    data = line.tensor("data", saved)
    diff_src, diff_dst = line.tensor("diff", "diff_src"), line.tensor("diff", "diff_dst")
    buffers = *line.inputs(data, diff_dst), *outputs(diff_src), *internal
    arguments = line.algorithm, diff_src, diff_dst, data, *behind
    return after(forward, plan(f"{kind}_backward", arguments, *buffers))


def _eltwise(line: Logged) -> Plan:
    saved = "dst" if "use_dst" in line.text("alg") else "src"
    return _in_place(line, (line.number("alpha"), line.number("beta")), saved)


def _lrn(line: Logged) -> Plan:
    problem = line.primitive.problem
    line.assume(f"alpha {_LRN_ALPHA} and k {_LRN_K:g} (the line does not show them)")
    behind = small(problem.local_size or 0), _LRN_ALPHA, float(problem.beta or 0), _LRN_K
    return _in_place(line, behind, "src", WORKSPACE)


def _softmax(line: Logged) -> Plan:
    take, axis = line.pinned if line.backward else line.tensor, line.integer("axis")
    src, dst = take("src"), take("dst")
    arguments: tuple[Value, ...] = line.forward_kind, line.algorithm, src, dst, axis
    forward = plan("softmax_forward", arguments, line.input(src), *outputs(dst))
    if not line.backward:
        return forward
    diff_src, diff_dst, dst = line.tensor("src", "diff_src"), *map(line.tensor, ("diff_dst", "dst"))
    buffers = replace(line.input(dst), values=POSITIVE), line.input(diff_dst), *outputs(diff_src)
    arguments = line.algorithm, diff_src, diff_dst, dst, axis
    return after(forward, plan("softmax_backward", arguments, *buffers))


def _prelu(line: Logged) -> Plan:
    src, weights = line.tensor("data", "src"), line.tensor("wei", "weights")
    dst = line.pinned("data", "dst")
    arguments: tuple[Value, ...] = line.forward_kind, src, weights, dst
    forward = plan("prelu_forward", arguments, *line.inputs(src, weights), *outputs(dst))
    if not line.backward:
        return forward
    gradients = line.tensor("diff", "diff_src"), line.tensor("diff_wei", "diff_weights")
    diff_dst = line.tensor("diff", "diff_dst")
    buffers = *line.inputs(src, weights, diff_dst), *outputs(*gradients)
    return after(forward, plan("prelu_backward", (src, weights, *gradients, diff_dst), *buffers))


def _reduction(line: Logged) -> Plan:
    src, dst = line.tensor("src"), line.tensor("dst")
    source = line.input(src)
    if line.text("alg") == "reduction_mul":  # any other factors end in denormals or infinity
        source = replace(source, values=Values(1) if src.dtype[0] == "u" else Values(-1, 2, 2))
    arguments = line.algorithm, src, dst, line.number("p"), line.number("eps")
    return plan("reduction", arguments, source, *outputs(dst))


def _binary(line: Logged) -> Plan:
    sources, dst = _sources(line), line.tensor("dst")
    select = line.text("alg") == "binary_select"
    if len(sources) != 2 + select:
        raise Unsupported(f"{line.text('alg')} does not take {len(sources)} inputs")
    buffers = *line.inputs(*sources), *outputs(dst)
    return plan(
        "binary", (line.algorithm, *sources, dst), *buffers, c_suffix="_v2" if select else ""
    )


def _sources(line: Logged) -> list[Tensor]:
    return [renamed(tensor, f"src_{i}") for i, tensor in enumerate(line.each("src"))]


def _joined(line: Logged, how: Callable[[int], Value]) -> Plan:
    sources, dst = _sources(line), line.tensor("dst")
    arguments = dst, COnly(len(sources)), how(len(sources)), Tensors(tuple(sources))
    inputs = (line.input(tensor, Arg((), source=i)) for i, tensor in enumerate(sources))
    return plan(line.primitive.kind, arguments, *inputs, *outputs(dst))


def _sum(line: Logged) -> Plan:
    line.assume("a scale of 1 for each input (the line does not show them)")
    return _joined(line, lambda count: Floats((1.0,) * count))


def _reorder(line: Logged) -> Plan:
    src, dst = line.tensor("src"), line.tensor("dst")
    on_host = line.device == "cpu2gpu", line.device == "gpu2cpu"
    buffers: tuple[Buffer, ...]
    buffers = (
        replace(line.input(src), on_host=on_host[0]),
        replace(*outputs(dst), on_host=on_host[1]),
    )
    if line.primitive.parameter("runtime-dim-mask") is not None:
        buffers = _with_tensors(buffers, src, dst)
        src, dst = (_deferred(t, line.integer("runtime-dim-mask")) for t in (src, dst))
    ends = Engine(on_host[0]), Engine(on_host[1])
    call = Call("reorder", (src, ends[0], dst, ends[1]), cpp_arguments=(ends[0], src, ends[1], dst))
    return Plan(call, tuple(buffers))


def _matmul(line: Logged) -> Plan:
    src, weights = line.tensor("src"), line.tensor("wei", "weights")
    bias, dst = line.optional("bia", "bias"), line.tensor("dst")
    buffers = *line.inputs(src, weights, bias), *outputs(dst)
    if masks := line.primitive.parameter("runtime_dims_masks"):
        src_mask, weights_mask = map(int, masks.split(":"))
        columns = 1 << len(dst.dims) - 1
        rows = columns >> 1
        dst_mask = (src_mask & ~columns) | (weights_mask & ~rows)
        buffers = _with_tensors(buffers, *filter(None, (src, weights, bias, dst)))
        if bias:
            # With one column, a bias for each column prints like one for all. It is the usual one.
            whole = sum(1 << axis for axis, size in enumerate(bias.dims) if size != 1)
            mask = dst_mask & (whole | (columns if dst.dims[-1] == 1 else 0))
            bias = _deferred(bias, mask) if mask else bias
        if src_mask or weights_mask:
            src, weights = (
                _deferred(tensor, mask) if mask else tensor
                for tensor, mask in ((src, src_mask), (weights, weights_mask))
            )
            dst = _deferred(dst, dst_mask) if dst_mask else dst
        else:
            src, weights, dst = (_deferred(tensor, 0) for tensor in (src, weights, dst))
    return plan("matmul", (src, weights, bias, dst), *buffers)


def _with_tensors(buffers: tuple[Buffer, ...], *tensors: Tensor) -> tuple[Buffer, ...]:
    """A primitive made for sizes that come later cannot describe its own buffers."""
    pairs = zip(buffers, tensors, strict=True)
    return tuple(replace(buffer, tensor=renamed(t, f"actual_{t.name}")) for buffer, t in pairs)


def _deferred(tensor: Tensor, mask: int) -> Tensor:
    """Leave some sizes to run time; with no mask, only the strides."""
    later = constants.RUNTIME_DIM
    dims = tuple(later if mask >> axis & 1 else size for axis, size in enumerate(tensor.dims))
    if tensor.tag and (mask or not tensor.tag.islower()):
        return Tensor(tensor.name, dims, tensor.dtype, tensor.tag)
    if tensor.tag:
        innermost = ord(tensor.tag[-1]) - ord("a")
        strides = tuple(1 if axis == innermost else later for axis in range(len(dims)))
    else:
        strides = tuple(1 if step == 1 else later for step in tensor.strides or ())
    return Tensor(tensor.name, dims, tensor.dtype, strides=strides or None)


BUILDERS: dict[str, Callable[[Logged], Plan]] = {
    "binary": _binary,
    "concat": lambda line: _joined(line, lambda count: line.integer("axis")),
    "convolution": _convolution,
    "deconvolution": _convolution,
    "eltwise": _eltwise,
    "inner_product": lambda line: _weighted(line, (), ()),
    "lrn": _lrn,
    "matmul": _matmul,
    "pooling": _pooling,
    "prelu": _prelu,
    "reduction": _reduction,
    "reorder": _reorder,
    "resampling": _resampling,
    "shuffle": _shuffle,
    "softmax": _softmax,
    "sum": _sum,
}
