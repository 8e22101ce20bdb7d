"""A command in the making: its flags so far, and what they don't capture."""

import re
from dataclasses import dataclass, field
from decimal import Decimal

from kernlens.libraries.onednn.benchdnn.versions import Version
from kernlens.libraries.onednn.verbose import TYPE_BITS, Primitive, Tensor
from kernlens.libraries.onednn.verbose.grammar import format_dims

Since = tuple[int, int]

_TYPES_SINCE = {
    "f64": (2, 7), "f8_e5m2": (3, 4), "f8_e4m3": (3, 4), "s4": (3, 5), "u4": (3, 5),
    "e8m0": (3, 6), "f4_e2m1": (3, 7), "f4_e3m0": (3, 7),
}  # fmt: skip

# Tags that every version has in its enumeration. Others need --allow-enum-tags-only=0.
_is_common_tag = re.compile(
    r"any|abx|a|ab|ba|abc|acb|bac|abcd|acdb|abcde|acdeb|aB(c|cd|cde)(8|16)b"
).fullmatch


class Untranslatable(ValueError):
    """No command for this target runs this problem. The message says why."""


@dataclass
class Flags:
    primitive: Primitive
    """In its 3.x form."""
    driver: str
    target: Version
    shows_choice: bool
    """Whether the line told the layouts that the library chose from those that it was given."""
    words: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)
    inexact: list[str] = field(default_factory=list)
    rare_tags: bool = False

    def add(self, name: str, *values: str) -> None:
        self.words.append(f"--{name}={':'.join(values)}")

    def require(self, since: Since, what: str) -> None:
        if self.target < since:
            raise Untranslatable(f"{what} needs benchdnn {Version(*since)}, not {self.target}")

    def supports(self, since: Since, what: str) -> bool:
        """Say whether the target has a feature, and note its loss if not."""
        if self.target < since:
            self.inexact.append(f"{what} left out (it needs benchdnn {Version(*since)})")
        return self.target >= since

    def tensor(self, *names: str) -> Tensor:
        found = self.primitive.tensor(*names)
        if found is None:
            raise Untranslatable(f"the line has no {names[0]} tensor")
        return found

    def parameter(self, key: str) -> str:
        found = self.primitive.parameter(key)
        if found is None:
            raise Untranslatable(f"the line has no {key}")
        return found

    def type_name(self, dtype: str | None) -> str:
        name = dtype or "f32"
        self.require(_TYPES_SINCE.get(name, (0, 0)), f"the type {name}")
        if name not in TYPE_BITS:
            self.assumed.append(f"that benchdnn knows the type {name}")
        return name

    def types(self, *tensors: Tensor) -> list[str]:
        return [self.type_name(tensor.dtype) for tensor in tensors]

    def use_tag(self, tag: str) -> str:
        self.rare_tags = self.rare_tags or not _is_common_tag(tag)
        return tag

    def printed_tag(self, tensor: Tensor) -> str:
        """Return the layout that a tensor had, even if the library chose it."""
        if tensor.kind != "blocked" or tensor.tag in (None, "*"):
            if tensor.kind != "any":
                self.inexact.append(f"plain layout for the {tensor.layout} one of {tensor.name}")
            return "abx"
        # Strides are printed for an empty tensor too, where they mean nothing.
        empty = any(0 in shape for shape in self.primitive.problem.shapes)
        if tensor.strides and not (tensor.chosen or empty):
            self.inexact.append(
                f"{tensor.name} is dense, not strided {format_dims(tensor.strides)}"
            )
        return self.use_tag(tensor.tag or "abx")

    def tag(self, tensor: Tensor) -> str:
        """Return the layout to ask for: `any`, where the caller did."""
        if tensor.chosen:
            return "any"
        if self.driver != "reorder" and (tensor.flags or tensor.kind != "blocked"):
            # A tag would lose the compensation or the packing, and with them the implementation.
            self.left_to_library(tensor.name)
            return "any"
        return self.printed_tag(tensor)

    def tags(self, strides_since: Since | None, *tensors: Tensor) -> list[str]:
        """Add --strides where tensors have some, and return tags for the others; "" for those."""
        given = [t.strides if not t.chosen and t.kind == "blocked" else () for t in tensors]
        if not any(given) or strides_since is None or self.target < strides_since:
            return list(map(self.tag, tensors))
        if any(0 in strides for strides in given):
            self.inexact.append("a stride of 0 needs --mode=P (benchdnn's check fails or crashes)")
        self.add("strides", *map(format_dims, given))
        return ["" if strides else self.tag(t) for t, strides in zip(tensors, given, strict=True)]

    def add_each(self, names: tuple[str, ...], values: list[str]) -> None:
        for name, value in zip(names, values, strict=True):
            if value:
                self.add(name, value)

    def left_to_library(self, *names: str) -> None:
        """Note the tensors that had a given layout, where benchdnn always asks for `any`."""
        given = [t.name for t in self.primitive.tensors if t.present and not t.chosen]
        if self.shows_choice and (lost := [name for name in names if name in given]):
            self.inexact.append(f"benchdnn lets the library choose the layout of {', '.join(lost)}")


def decimal(value: float | str) -> str:
    """Write a number with no plus sign, at which benchdnn would split a list."""
    text = repr(float(value)).removesuffix(".0")
    return format(Decimal(text), "f") if "+" in text else text
