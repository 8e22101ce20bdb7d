"""The drivers bnorm, gnorm, lnorm and lrn."""

from kernlens.libraries.onednn.benchdnn.drivers.common import (
    add_algorithm,
    add_data,
    add_one_type,
    direction_of,
)
from kernlens.libraries.onednn.benchdnn.flags import Flags, Since

_FLAGS_SINCE: dict[str, Since] = {"A": (2, 7), "M": (3, 9)}


def _add_normalization_flags(command: Flags) -> None:
    flags = command.parameter("flags")
    for flag in flags:
        command.require(_FLAGS_SINCE.get(flag, (0, 0)), f"the flag {flag}")
    if command.target < (2, 3):
        if ("C" in flags) != ("H" in flags):
            command.inexact.append("both scale and shift (one alone needs benchdnn 2.3)")
        flags = "".join(dict.fromkeys(flags.replace("C", "S").replace("H", "S")))
    if flags:
        command.add("flags", flags)


def add_batch_normalization(command: Flags) -> None:
    add_data(command)
    _add_normalization_flags(command)


def _group_normalization(command: Flags) -> None:
    """Also the start of a layer normalization."""
    source, destination = command.tensor("src"), command.tensor("dst")
    command.add("dir", direction_of(command))
    if command.target >= (2, 7):
        command.add("dt", *command.types(source, destination))
        command.add("tag", command.printed_tag(source), command.tag(destination))
    else:
        add_one_type(command, command.types(source, destination), (2, 7))
        command.add("tag", command.printed_tag(source))
    _add_normalization_flags(command)


def add_gnorm(command: Flags) -> None:
    command.require((3, 3), "group normalization")
    _group_normalization(command)


def add_layer_normalization(command: Flags) -> None:
    _group_normalization(command)
    statistics = command.primitive.tensor("stats")
    command.add("stat_tag", command.tag(statistics) if statistics else "undef")
    scale = command.primitive.tensor("scale", "shift")
    if scale and scale.dtype != "f32" and command.supports((3, 4), "the type of scale and shift"):
        command.add("ss_dt", *command.types(scale))


def add_lrn(command: Flags) -> None:
    add_data(command)
    add_algorithm(command)
    command.assumed.append("benchdnn's alpha and k (the line does not show them)")
