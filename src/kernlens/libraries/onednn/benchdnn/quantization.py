"""The flags for scales and zero points, whose grammar changed in 2.3, 3.0, 3.1 and 3.4."""

from math import isfinite

from kernlens.libraries.onednn.benchdnn.flags import Flags, Since, decimal
from kernlens.libraries.onednn.benchdnn.masks import quantization_mask
from kernlens.libraries.onednn.verbose import Attributes, Quantization
from kernlens.libraries.onednn.verbose.grammar import format_dims
from kernlens.libraries.onednn.verbose.modern import output_scale_as_scale

_WEIGHTED = ("conv", "deconv", "ip", "matmul")
_EVERY_DRIVER = (3, 5)
_OUTPUT_SCALE_SINCE: dict[str, Since] = {
    **dict.fromkeys((*_WEIGHTED, "reorder"), (2, 0)),
    "softmax": (2, 6),
    "lnorm": (2, 7),
}
_SCALES_SINCE: dict[str, Since] = {
    **dict.fromkeys(_OUTPUT_SCALE_SINCE, (3, 0)),
    "binary": (2, 0),
    "concat": (2, 7),
    "gnorm": (3, 3),
}
_ZERO_POINTS_SINCE: dict[str, Since] = {
    **dict.fromkeys(("conv", "matmul", "reorder"), (2, 0)),
    "deconv": (2, 2),
}

# Any values but the neutral ones, with which benchdnn would leave the attribute out.
_SCALE, _ZERO_POINT = 0.5, 1.0


def add_quantization(flags: Flags, attributes: Attributes) -> None:
    driver = flags.driver
    if flags.target < (3, 0) and driver in _OUTPUT_SCALE_SINCE:
        _add_output_scale(flags, attributes)
    elif attributes.scales and flags.supports(_SCALES_SINCE.get(driver, _EVERY_DRIVER), "scales"):
        _add_list(flags, "scales", attributes.scales, _SCALE)
    since = _ZERO_POINTS_SINCE.get(driver, _EVERY_DRIVER)
    if attributes.zero_points and flags.supports(since, "zero points"):
        _add_list(flags, "zero-points", attributes.zero_points, _ZERO_POINT)


def _add_output_scale(flags: Flags, attributes: Attributes) -> None:
    scale = attributes.output_scale
    if not (scale or attributes.scales):
        return
    if not flags.supports(_OUTPUT_SCALE_SINCE[flags.driver], "scales"):
        return
    if scale is None:
        flags.inexact.append("one output scale for the scales by argument, which came in 3.0")
        scale = max(attributes.scales, key=lambda item: item.mask)
    else:
        scale = output_scale_as_scale(flags.primitive, scale)
    policy = "per_oc" if scale.mask and flags.driver in _WEIGHTED else None
    policy = policy or quantization_mask(flags, scale._replace(extras=(), groups=()))
    value = _value(flags, scale, _SCALE, "output scales")
    flags.add("attr-oscale", policy, decimal(value))


def _value(flags: Flags, item: Quantization, stand_in: float, what: str) -> float:
    """Return the printed value where benchdnn takes it, and else the stand-in, with a note."""
    value = item.value
    if value is None or not isfinite(value):  # before 2.3, a run-time scale prints as NaN
        flags.assumed.append(f"{what} of {decimal(stand_in)} (the line does not show them)")
    elif value == 0 or (stand_in == _SCALE and (value < 0 or value == 1)):
        why = "benchdnn would refuse or ignore it"
        flags.inexact.append(f"{what} of {decimal(stand_in)} for {decimal(value)} ({why})")
    else:
        return value
    return stand_in


def _add_list(flags: Flags, name: str, items: tuple[Quantization, ...], stand_in: float) -> None:
    if flags.target < (3, 2) and any(item.arg.startswith("attr_post_op") for item in items):
        flags.supports((3, 2), f"{name} of the depthwise post-op")
        items = tuple(item for item in items if not item.arg.startswith("attr_post_op"))
    entries = [_entry(flags, item, stand_in) for item in items]
    if entries:
        flags.add(f"attr-{name}", ("_" if flags.target < (2, 3) else "+").join(entries))


def _entry(flags: Flags, item: Quantization, stand_in: float) -> str:
    is_scale = stand_in == _SCALE
    policy = quantization_mask(flags, item)
    parts = ["src" if item.arg == "src0" else item.arg, policy]
    # Later versions refuse a value for a mask other than 0. Earlier ones need it.
    if policy in ("common", "host_scalar") or flags.target < ((3, 1) if is_scale else (3, 4)):
        value = _value(flags, item, stand_in, "scales" if is_scale else "zero points")
        unknown_point = not is_scale and value != item.value
        at_run_time = flags.target == (3, 0) or (flags.target < (3, 0) and unknown_point)
        parts.append(decimal(value) + "*" * at_run_time)
    plain = item.dtype == ("f32" if is_scale else "s32") and not item.groups
    if not plain and flags.supports((3, 4), f"the type and groups of {item.arg}'s quantization"):
        parts += filter(None, (flags.type_name(item.dtype), format_dims(item.groups)))
    return ":".join(parts)
