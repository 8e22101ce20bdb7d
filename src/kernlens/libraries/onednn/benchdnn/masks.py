"""Masks as benchdnn's policy names, which every version accepts and numbers only recent ones."""

from kernlens.libraries.onednn.benchdnn.flags import Flags, Since
from kernlens.libraries.onednn.verbose import Dims, Quantization

_EVERY_DIMENSION = 4095  # what `per_tensor` prints before 3.9

_POLICIES: dict[int, tuple[str, Since]] = {
    0: ("common", (2, 0)),
    1: ("per_dim_0", (2, 0)),
    2: ("per_dim_1", (2, 0)),
    3: ("per_dim_01", (2, 0)),
    4: ("per_dim_2", (2, 6)),
    8: ("per_dim_3", (2, 6)),
    _EVERY_DIMENSION: ("per_tensor", (2, 1)),
}
_MODES: dict[str, tuple[str, Since]] = {
    "host_scalar": ("host_scalar", (3, 10)),
    "dynamic_mx": ("mx", (3, 11)),
    "dynamic_fp": ("dynamic_fp", (3, 11)),
}
_MATMUL_POLICIES_SINCE = {"wei": (2, 0), "src0": (3, 6), "dst": (3, 7)}


def operand_mask(flags: Flags, mask: int, numbers_since: Since) -> str:
    """Name the dimensions in which the operand of a post-op varies."""
    if name := _policy(flags, mask):
        return name
    dims = _destination(flags)
    varying = sum(1 << axis for axis, size in enumerate(dims) if size != 1)
    if flags.target < numbers_since and dims:
        # A dimension of size 1 may be named or not, to the same effect.
        alike = (_policy(flags, other) for other in _POLICIES if other & varying == mask & varying)
        if name := next(filter(None, alike), None):
            return name
    flags.require(numbers_since, f"a post-op with mask {mask}")
    return str(mask)


def quantization_mask(flags: Flags, item: Quantization) -> str:
    """Name the dimensions in which a scale or a zero point varies."""
    for extra in item.extras:
        if extra not in _MODES:
            flags.inexact.append(f"{extra} of {item.arg} left out (kernlens knows no flag for it)")
        elif flags.supports(_MODES[extra][1], f"{extra} of {item.arg}"):
            return _MODES[extra][0]
    if name := _quantization_policy(flags, item):
        return name
    flags.require((3, 12), f"mask {item.mask} on {item.arg}")
    return str(item.mask)


def _quantization_policy(flags: Flags, item: Quantization) -> str | None:
    if item.mask == 0:
        return "common"
    if item.arg == "attr_post_op_dw_wei":
        return "per_oc"
    if flags.driver in ("conv", "deconv", "ip") and item.arg == "wei":
        return "per_oc" if item.mask == (3 if flags.primitive.problem.groups else 1) else None
    rank = len(flags.primitive.problem.shapes[0]) if flags.primitive.problem.shapes else 1
    whole = item.mask in (_EVERY_DIMENSION, (1 << rank) - 1)
    if flags.driver == "matmul" and flags.target >= _MATMUL_POLICIES_SINCE.get(item.arg, (9, 0)):
        if item.mask == 1 << (rank - 1):
            return "per_oc"
        if item.mask == 3 << (rank - 2) and flags.target >= (3, 4):
            return "per_ocic"
        return "per_tensor" if whole and flags.target >= (3, 7) else None
    if item.groups:  # before 3.12, only these policies take groups
        if item.mask == 3 and flags.target >= (3, 4):
            return "per_ocic"
        return "per_tensor" if whole and flags.target >= (3, 7) else None
    return _policy(flags, item.mask) or (_policy(flags, _EVERY_DIMENSION) if whole else None)


def _policy(flags: Flags, mask: int) -> str | None:
    name, since = _POLICIES.get(mask, (None, (0, 0)))
    return name if flags.target >= since else None


def _destination(flags: Flags) -> Dims:
    pairs = zip(flags.primitive.tensors, flags.primitive.dims, strict=True)
    return next((dims for t, dims in pairs if dims and t.name in ("dst", "data")), ())
