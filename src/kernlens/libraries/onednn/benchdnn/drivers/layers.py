"""The drivers pool, resampling, eltwise, shuffle, softmax and prelu."""

from kernlens.libraries.onednn.benchdnn.algorithms import short_name
from kernlens.libraries.onednn.benchdnn.drivers.common import (
    add_algorithm,
    add_data,
    add_one_type,
    add_types,
    direction_of,
)
from kernlens.libraries.onednn.benchdnn.flags import Flags, decimal


def add_pooling(flags: Flags) -> None:
    source = flags.tensor("src")
    flags.add("dir", direction_of(flags))
    add_types(flags, (3, 2), source, flags.tensor("dst"))
    flags.add("tag", flags.printed_tag(source))
    add_algorithm(flags)
    _note_derived_layouts(flags)


def add_resampling(flags: Flags) -> None:
    source = flags.tensor("src")
    types = flags.types(source, flags.tensor("dst"))
    flags.add("dir", direction_of(flags))
    if flags.target >= (2, 2):
        flags.add_each(("sdt", "ddt"), types)
    else:
        add_one_type(flags, types, (2, 2))
    flags.add("tag", flags.printed_tag(source))
    add_algorithm(flags)
    _note_derived_layouts(flags)


def _note_derived_layouts(flags: Flags) -> None:
    source, destination = flags.tensor("src"), flags.tensor("dst")
    if not flags.shows_choice and source.tag != destination.tag:
        flags.inexact.append("dst has the layout of src (benchdnn takes one tag)")
    if not flags.primitive.prop_kind.startswith("backward"):
        flags.left_to_library("dst")
    else:
        flags.left_to_library("src", *["dst"] * (flags.driver == "pool"))


def add_eltwise(flags: Flags) -> None:
    add_data(flags)
    alpha, beta = flags.parameter("alpha"), flags.parameter("beta")
    flags.add("alg", short_name(flags, flags.parameter("alg"), float(alpha)))
    flags.add_each(("alpha", "beta"), [decimal(alpha), decimal(beta)])


def add_shuffle(flags: Flags) -> None:
    add_data(flags)
    flags.add_each(("axis", "group"), [flags.parameter("axis"), flags.parameter("group")])


def add_softmax(flags: Flags) -> None:
    source, destination = flags.tensor("src"), flags.tensor("dst")
    direction = direction_of(flags)
    flags.add("dir", direction)
    if flags.target < (2, 6):
        add_one_type(flags, flags.types(source, destination), (2, 6))
        flags.add("tag", flags.printed_tag(source))
    else:
        flags.add_each(("sdt", "ddt"), flags.types(source, destination))
        flags.add_each(("stag", "dtag"), [flags.printed_tag(source), flags.tag(destination)])
    add_algorithm(flags)
    flags.add("axis", flags.parameter("axis"))
    if direction == "BWD_D":
        flags.left_to_library("src", "diff_dst")


def add_prelu(flags: Flags) -> None:
    flags.require((2, 1), "prelu")
    data, weights = flags.tensor("data", "src"), flags.tensor("wei")
    flags.add("dir", direction_of(flags))
    flags.add("sdt", *flags.types(data, weights))
    flags.add("stag", flags.printed_tag(data), flags.tag(weights))
