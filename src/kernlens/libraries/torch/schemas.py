"""Which overload of an op was called. A trace lists the arguments, without names or overload."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from kernlens.libraries.reproducing.jobs import Unsupported
from kernlens.model.ops import Argument

Scalar: TypeAlias = bool | int | float
Value: TypeAlias = Scalar | list[Scalar]

LISTING = """
import json, torch
found = {}
for schema in torch._C._jit_get_all_schemas():
    found.setdefault(schema.name, []).append([schema.overload_name, [
        [a.name, str(getattr(a, "real_type", a.type)), a.kwarg_only, a.has_default_value(),
         bool(a.alias_info and a.alias_info.is_write)]
        for a in schema.arguments
    ]])
print("\\n" + json.dumps(found))
"""
"""A script that prints every op's overloads."""

_WHOLE = ("int", "SymInt", "ScalarType", "Layout", "MemoryFormat", "QScheme", "DeviceIndex")
_ACCEPTS = {
    bool: ("bool", "number"),
    int: (*_WHOLE, "number", "float"),
    float: ("float", "number"),
}


class Parameter(NamedTuple):
    name: str
    type: str
    """Such as `Optional[List[int]]`."""
    keyword_only: bool
    has_default: bool
    is_written: bool

    @property
    def is_optional(self) -> bool:
        return self.type.startswith("Optional[")

    @property
    def bare(self) -> str:
        return self.type.removeprefix("Optional[")[:-1] if self.is_optional else self.type


class Overload(NamedTuple):
    name: str
    parameters: list[Parameter]


def overload_of(listing: bytes, name: str, given: Sequence[Argument]) -> Overload:
    if name not in (table := _parsed(listing)):
        if "::" not in name or "autograd::" in name:
            raise Unsupported("it is no operator, but a frame around ops with rows of their own")
        raise Unsupported("this PyTorch has no such op: it may be an extension's, or compiled code")
    overloads = [Overload(x or "default", [Parameter(*p) for p in rest]) for x, rest in table[name]]
    if not given and all(overload.parameters for overload in overloads):
        raise Unsupported("its shapes are missing: profile with record_shapes=True")
    scores = [
        (sum(fits), overload)
        for overload in overloads
        if len(overload.parameters) == len(given)
        and all(fits := list(map(_fit, overload.parameters, given)))
    ]
    if not scores:
        raise Unsupported("no overload in this PyTorch takes the recorded arguments")
    return max(scores, key=lambda pair: pair[0])[1]


def value_of(argument: Argument) -> Value | None:
    """Read numbers as the profiler prints them. Any other text is None."""
    text = (argument.value or "").strip()
    if not (text.startswith("[") and text.endswith("]")):
        return _scalar(text)
    items = [_scalar(item.strip()) for item in text[1:-1].split(",") if item]
    return None if None in items else [item for item in items if item is not None]


def _scalar(text: str) -> Scalar | None:
    if text in ("True", "False"):
        return text == "True"
    try:
        return int(text) if re.fullmatch("-?[0-9]{1,20}", text) else float(text)
    except ValueError:
        return None


@lru_cache(maxsize=4)
def _parsed(listing: bytes) -> dict[str, list[tuple[str, list[tuple[str, str, bool, bool, bool]]]]]:
    return dict(json.loads(listing.splitlines()[-1]))


def _fit(parameter: Parameter, argument: Argument) -> int:
    """Return 0 if the argument can't be this parameter, and more the likelier it is."""
    kind = parameter.bare
    if argument.dims is not None:
        return 3 if kind == "Tensor" else 0
    if argument.items or argument.type == "TensorList":
        return 3 if kind == "List[Tensor]" else 0
    if argument.type in (None, "GenericList"):  # None, or a kind that is not recorded
        if parameter.is_optional or kind in ("str", "Device", "List[Optional[Tensor]]"):
            return 2
        return int(kind not in (*_WHOLE, "number", "float", "bool"))
    value = value_of(argument)
    if (argument.type == "ScalarList") != kind.startswith("List[") or "Tensor" in kind:
        return 0
    kind = kind.removeprefix("List[").removesuffix("]")
    items = value if isinstance(value, list) else [] if value is None else [value]
    known = kind in (*_WHOLE, "number", "float", "bool")
    return 3 if known and all(kind in _ACCEPTS[type(item)] for item in items) else 0
