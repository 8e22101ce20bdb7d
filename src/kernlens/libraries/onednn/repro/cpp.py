"""Plans as C++ on dnnl.hpp. Like the worker, it knows how to write each value, and no primitive."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from kernlens.libraries.onednn.plan import constants, model
from kernlens.libraries.onednn.plan.model import WORKSPACE, Buffer, Call, Plan, Tensor
from kernlens.libraries.reproducing.programs import template

_WIDTH = 100
_PRIVATE = "private_fields.hpp"


def files(
    kernels: Sequence[tuple[str, Plan]],
    order: Sequence[int],
    expected: dict[int, dict[str, str]] | None = None,
) -> dict[str, str]:
    """Return the program's files by name. Each kernel comes with its logged line.

    `expected` names, by kernel and output, the file that has the right values.
    """
    names = [f"kernel_{number}" for number in range(len(kernels))]
    functions = [
        "\n".join(_kernel(names[number], *kernel, (expected or {}).get(number, {})))
        for number, kernel in enumerate(kernels)
    ]
    one = len(order) == 1
    # Most kernels can be described by public calls alone.
    plans = (each for _, plan in kernels for each in (plan, plan.forward) if each)
    private = any(_is_private(tensor) for plan in plans for tensor in plan.tensors)
    return {
        **({_PRIVATE: template(__package__, f"{_PRIVATE}.in")} if private else {}),
        "repro.cpp": template(
            __package__,
            "repro.cpp.in",
            WHAT="one logged kernel" if one else f"{len(order):,} logged calls, in their order,",
            ENGINE=max(plan.engine for _, plan in kernels),
            HEADER=_PRIVATE if private else "harness.hpp",
            MAKERS=_list(names),
            ORDER=_list(map(str, order)),
            KERNELS="\n\n".join(functions),
        ),
        "harness.hpp": template(
            __package__, "harness.hpp.in", VALUE_PERIOD=str(model.VALUE_PERIOD)
        ),
        "Makefile": template(__package__, "Makefile.in"),
    }


def _is_private(tensor: Tensor) -> bool:
    return bool(tensor.offset or tensor.compensation or (tensor.tag and tensor.strides))


def _list(items: Iterable[str]) -> str:
    return f"\n{' ' * 16}".join(textwrap.wrap(", ".join(items), _WIDTH - 26))


def _kernel(name: str, line: str, plan: Plan, expected: dict[str, str]) -> Iterator[str]:
    yield _comment(line)
    yield from (_comment(f"Assumed: {phrase}") for phrase in plan.assumptions)
    yield f"static runner {name}(const engine &eng, primitive_attr attr) {{"
    for statement in _statements(plan, expected):
        indent = " " * (4 + len(statement) - len(statement.lstrip()))
        # Strings hold no spaces, so any space may become a line break.
        yield from textwrap.wrap(
            statement.lstrip(),
            _WIDTH,
            initial_indent=indent,
            subsequent_indent=indent + " " * 8,
            break_long_words=False,
            break_on_hyphens=False,
        ) or [""]
    yield "}"


def _comment(text: str) -> str:
    """A backslash or a trigraph at its end would carry a comment on into the next line."""
    return "// " + re.sub(r"[^ -~]|[\\?]", "_", text)


def _statements(plan: Plan, expected: dict[str, str]) -> Iterator[str]:
    if plan.forward:
        yield "const auto hint = [&] {"
        yield from (f"    {line}" for line in _declarations(plan.forward))
        call = plan.forward.create
        yield f"    return {call.name}::primitive_desc({_arguments(call)});"
        yield "}();"
    yield from _declarations(plan)
    yield from (f"attr.{call.name}({_arguments(call)});" for call in plan.settings)
    if plan.post_ops:
        yield "post_ops ops;"
        yield from (f"ops.{call.name}({_arguments(call)});" for call in plan.post_ops)
        yield "attr.set_post_ops(ops);"
    yield from _creation(plan.create, ["hint", "attr"] if plan.forward else ["attr"])
    yield ""
    yield "runner k(eng, pd);"
    yield from (_addition("k", buffer) for buffer in plan.buffers)
    if plan.forward and WORKSPACE in plan.buffers:
        yield "runner forward(eng, hint);"
        yield from (_addition("forward", buffer) for buffer in plan.forward.buffers)
        yield "k.fill_workspace(forward);"
    for buffer in (buffer for buffer in plan.buffers if buffer.name in expected):
        yield f'k.expect("{buffer.name}", {_value(buffer.arg)}, "{expected[buffer.name]}");'
    yield "return k;"


def _creation(call: Call, trailing: list[str]) -> Iterator[str]:
    if not call.needs_c:
        yield f"const {call.name}::primitive_desc pd({', '.join((_arguments(call), *trailing))});"
        return
    arguments = ["&created", *map(_c_value, call.arguments), *(f"{x}.get()" for x in trailing)]
    function = f"dnnl_{call.name}_primitive_desc_create{call.c_suffix}"
    yield "dnnl_primitive_desc_t created; // the C++ API cannot pass these flags"
    yield f'error::wrap_c_api({function}({", ".join(arguments)}), "{call.name}");'
    yield "const primitive_desc_base pd(created);"


def _declarations(plan: Plan) -> Iterator[str]:
    inline = {buffer.tensor for buffer in plan.buffers if _is_inline(buffer)}
    for tensor in plan.tensors:
        if tensor not in inline:
            yield f"const auto {tensor.name} = {_descriptor(tensor)};"
            if tensor.tag and tensor.strides:
                yield f"set_strides({tensor.name}, {_braces(tensor.strides)});"
            if tensor.compensation:
                fields = ", ".join(map(_value, tensor.compensation))
                yield f"set_compensation({tensor.name}, {fields});"
            if tensor.offset:
                yield f"set_offset({tensor.name}, {tensor.offset});"
    named = [value for value in plan.create.arguments if isinstance(value, model.Dims)]
    if named:
        yield f"const memory::dims {', '.join(d.name + _braces(d.values) for d in named)};"


def _is_inline(buffer: Buffer) -> bool:
    return buffer.tensor is not None and buffer.tensor.name == buffer.name


def _descriptor(tensor: Tensor) -> str:
    start = f"{_braces(tensor.dims)}, dt::{tensor.dtype}"
    if tensor.strides and not tensor.tag:
        return f"memory::desc({start}, memory::dims{_braces(tensor.strides)})"
    return f'layout({start}, "{tensor.tag or "any"}")'


def _addition(runner: str, buffer: Buffer) -> str:
    words = [f'"{buffer.name}"', _value(buffer.arg)]
    if buffer.values or buffer.tensor or buffer.on_host:
        low, step, kinds = buffer.values or (0, 0, 0)
        words.append(f"{{{_value(float(low))}, {_value(float(step))}, {kinds}}}" if kinds else "{}")
    if buffer.tensor:
        words.append(_descriptor(buffer.tensor) if _is_inline(buffer) else buffer.tensor.name)
    if buffer.on_host:
        words += ["true"] if buffer.tensor else ["{}", "true"]
    method = "add_host_scalar" if buffer.host_scalar else "add"
    return f"{runner}.{method}({', '.join(words)});"


def _arguments(call: Call) -> str:
    values = call.cpp_arguments or call.arguments
    return ", ".join(_value(value) for value in values if not isinstance(value, model.COnly))


def _value(value: model.Value) -> str:
    match value:
        case Tensor():
            return value.name
        case model.Tensors():
            return f"{{{', '.join(tensor.name for tensor in value.values)}}}"
        case model.Enum():
            scope = "dt" if value.type is constants.DATA_TYPE else value.type.cpp_type
            return " | ".join(f"{scope}::{name}" for name in value.names or ("none",))
        case model.Arg():
            return _arg(value)
        case model.Dims():
            return value.name or _braces(value.values)
        case model.Floats():
            return f"std::vector<float>{{{', '.join(map(_value, value.values))}}}"
        case model.Engine():
            return "host()" if value.host else "eng"
        case int() | float():
            return _number(value)
    return "memory::desc()"


def _c_value(value: model.Value) -> str:
    match value:
        case model.COnly():
            return _c_value(value.value)
        case model.Enum():
            return " | ".join(value.type.c_prefix + name for name in value.names) or "0"
        case Tensor() | model.Engine():
            return f"{_value(value)}.get()"
        case None:
            return "nullptr"
    return _value(value)


def _number(value: float) -> str:
    if isinstance(value, int):
        return "DNNL_RUNTIME_DIM_VAL" if value == constants.RUNTIME_DIM else str(value).lower()
    return f"{value!r}f" if math.isfinite(value) else repr(value).upper().replace("INF", "INFINITY")


def _arg(arg: model.Arg) -> str:
    parts = [f"DNNL_ARG_{name}" for name in arg.names]
    if arg.source is not None:
        parts.append(f"(DNNL_ARG_MULTIPLE_SRC + {arg.source})")
    if arg.post_op is not None:
        parts.insert(0, f"DNNL_ARG_ATTR_MULTIPLE_POST_OP({arg.post_op})")
    return " | ".join(parts)


def _braces(values: Iterable[int]) -> str:
    return f"{{{', '.join(map(_number, values))}}}"
