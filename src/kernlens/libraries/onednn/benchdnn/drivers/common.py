"""Flags that several drivers share."""

from kernlens.libraries.onednn.benchdnn.algorithms import short_name
from kernlens.libraries.onednn.benchdnn.flags import Flags, Since, Untranslatable
from kernlens.libraries.onednn.verbose import Tensor

_DIRECTIONS = {
    "forward_training": "FWD_D",
    "forward_inference": "FWD_I",
    "backward_data": "BWD_D",
    "backward_weights": "BWD_W",
    "backward": "BWD_DW",
}

_FIRST_CONFIGURATIONS = (
    "f32 f16 u8s8f32 u8s8s32 u8s8s8 u8s8u8 s8s8f32 s8s8s32 s8s8s8 s8s8u8 "
    "bf16bf16f32 bf16bf16bf16 f32bf16bf16 bf16f32bf16"
)
_CONFIGURATIONS: dict[str, dict[Since, str]] = {
    "conv": {
        (2, 0): _FIRST_CONFIGURATIONS,
        (2, 1): "f16f16f32",
        (2, 2): "f32f32s8 f16f16s8",
        (2, 5): "u8s8f16 u8s8bf16 s8s8f16 s8s8bf16 bf16bf16s8 bf16bf16u8 f16f16u8",
        (2, 6): "bf16bf16f16 f32f32u8",
        (2, 7): "f64",
        (3, 0): "f32f16f16 f16f32f16",
    },
    "ip": {
        (2, 0): _FIRST_CONFIGURATIONS,
        (2, 4): "f16f16s8 f16f16u8 s8s8bf16 u8s8bf16",
        (2, 6): "s8s8f16 u8s8f16",
        (3, 0): "f16f16f32 f32f16f16 f16f32f16",
    },
    "pool": {
        (2, 0): "f32 s32 f16 bf16 s8 u8 s8f32 f32s8 u8f32 f32u8",
        (2, 3): "s8u8 u8s8 s8f16 f16s8 u8f16 f16u8",
    },
}
"""The names that --cfg takes, by the version that added them."""


def direction_of(flags: Flags) -> str:
    if flags.primitive.prop_kind not in _DIRECTIONS:
        raise Untranslatable(f"benchdnn has no direction {flags.primitive.prop_kind}")
    return _DIRECTIONS[flags.primitive.prop_kind]


def add_algorithm(flags: Flags) -> None:
    flags.add("alg", short_name(flags, flags.parameter("alg")))


def add_types(flags: Flags, since: Since, *tensors: Tensor) -> None:
    """Add --dt, or before that existed, the --cfg that is named after the types."""
    types = flags.types(*tensors)
    if flags.target >= since:
        flags.add("dt", *types)
        return
    alike = len(set(types)) == 1 and (len(types) == 2 or types[0] in ("f16", "f32", "f64"))
    name = types[0] if alike else "".join(types)
    family = {"deconv": "conv", "matmul": "ip"}.get(flags.driver, flags.driver)
    added = (version for version, names in _CONFIGURATIONS[family].items() if name in names.split())
    flags.require(
        min(next(added, since), since), f"{flags.driver} with the types {':'.join(types)}"
    )
    flags.add("cfg", name)


def add_one_type(flags: Flags, types: list[str], pair_since: Since) -> None:
    if len(set(types)) > 1:
        flags.require(pair_since, f"{flags.driver} from {types[0]} to {types[1]}")
    flags.add("dt", types[0])


def add_data(flags: Flags) -> None:
    """For the drivers that take one type and one layout."""
    data = flags.tensor("data", "src")
    flags.add("dir", direction_of(flags))
    flags.add("dt", *flags.types(data))
    if flags.driver == "bnorm" and data.strides and flags.target >= (3, 4):
        flags.tags((3, 4), data, data._replace(strides=(), chosen=True))
    else:
        flags.add("tag", flags.printed_tag(data))
    flags.left_to_library("diff")
