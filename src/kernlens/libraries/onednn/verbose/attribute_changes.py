"""How the scales, zero points and modes of two primitives differ, as pairs of short texts."""

from collections.abc import Iterator

from kernlens.libraries.onednn.verbose.attributes import Attributes, Quantization
from kernlens.libraries.onednn.verbose.modern import output_scale_as_scale
from kernlens.libraries.onednn.verbose.primitive import Primitive


def attribute_changes(a: Primitive, b: Primitive) -> Iterator[tuple[str, str]]:
    if a.attributes is None or b.attributes is None:
        return
    x, y = a.attributes, b.attributes
    if bool(x.output_scale) == bool(y.output_scale):
        yield from _quantization_changes("scales", _scales(a, x), _scales(b, y))
    elif not (_scales(a, x) and _scales(b, y)) or _per_channel(x) != _per_channel(y):
        # One output scale stands for any product of scales, so only its granularity compares.
        yield _spell("scales", _scales(a, x)), _spell("scales", _scales(b, y))
    yield from _quantization_changes("zero-points", x.zero_points, y.zero_points)
    first, second = dict(x.options), dict(y.options)
    for name in first | second:
        u, v = first.get(name), second.get(name)
        if u != v and not _same_option(name, u, v):
            label = name.removeprefix("attr-")
            yield _option(label, u), _option(label, v)


def _same_option(name: str, u: str | None, v: str | None) -> bool:
    if u is not None and v is not None:  # dropout gained parts in 3.11
        return name == "attr-dropout" and (u.startswith(v) or v.startswith(u))
    return (name, u or v) in (("attr-scratchpad", "library"), ("attr-fpmath", "strict"))


def _option(label: str, value: str | None) -> str:
    return "" if value is None else f"{label}:{value}".removesuffix(":")


def _scales(primitive: Primitive, attributes: Attributes) -> tuple[Quantization, ...]:
    if attributes.output_scale is None:
        return attributes.scales
    return (*attributes.scales, output_scale_as_scale(primitive, attributes.output_scale))


def _per_channel(attributes: Attributes) -> bool:
    return any(scale.mask for scale in (attributes.output_scale, *attributes.scales) if scale)


def _quantization_changes(
    label: str, first: tuple[Quantization, ...], second: tuple[Quantization, ...]
) -> Iterator[tuple[str, str]]:
    """Values are data, like the contents of a tensor, so they don't count."""
    x, y = ({item.arg: item for item in items} for items in (first, second))
    if x.keys() != y.keys() or not all(_same_quantization(x[arg], y[arg]) for arg in x):
        yield _spell(label, first), _spell(label, second)


def _same_quantization(a: Quantization, b: Quantization) -> bool:
    same_rest = (a.mask, a.groups, a.extras) == (b.mask, b.groups, b.extras)
    return same_rest and (a.dtype == b.dtype or None in (a.dtype, b.dtype))


def _spell(label: str, items: tuple[Quantization, ...]) -> str:
    return f"{label}:{'+'.join(str(item._replace(value=None)) for item in items)}" if items else ""
