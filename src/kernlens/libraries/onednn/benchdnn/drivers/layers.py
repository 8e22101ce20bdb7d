"""The drivers pool, resampling, eltwise, shuffle, softmax and prelu."""

from kernlens.libraries.onednn.benchdnn.algorithms import short_name
from kernlens.libraries.onednn.benchdnn.draft import Draft, decimal
from kernlens.libraries.onednn.benchdnn.drivers.common import (
    add_algorithm,
    add_data,
    add_one_type,
    add_types,
    direction_of,
)


def add_pooling(draft: Draft) -> None:
    source = draft.tensor("src")
    draft.add("dir", direction_of(draft))
    add_types(draft, (3, 2), source, draft.tensor("dst"))
    draft.add("tag", draft.printed_tag(source))
    add_algorithm(draft)
    _note_derived_layouts(draft)


def add_resampling(draft: Draft) -> None:
    source = draft.tensor("src")
    types = draft.types(source, draft.tensor("dst"))
    draft.add("dir", direction_of(draft))
    if draft.target >= (2, 2):
        draft.add_each(("sdt", "ddt"), types)
    else:
        add_one_type(draft, types, (2, 2))
    draft.add("tag", draft.printed_tag(source))
    add_algorithm(draft)
    _note_derived_layouts(draft)


def _note_derived_layouts(draft: Draft) -> None:
    source, destination = draft.tensor("src"), draft.tensor("dst")
    if not draft.shows_choice and source.tag != destination.tag:
        draft.inexact.append("dst has the layout of src (benchdnn takes one tag)")
    if not draft.primitive.prop_kind.startswith("backward"):
        draft.left_to_library("dst")
    else:
        draft.left_to_library("src", *["dst"] * (draft.driver == "pool"))


def add_eltwise(draft: Draft) -> None:
    add_data(draft)
    alpha, beta = draft.parameter("alpha"), draft.parameter("beta")
    draft.add("alg", short_name(draft, draft.parameter("alg"), float(alpha)))
    draft.add_each(("alpha", "beta"), [decimal(alpha), decimal(beta)])


def add_shuffle(draft: Draft) -> None:
    add_data(draft)
    draft.add_each(("axis", "group"), [draft.parameter("axis"), draft.parameter("group")])


def add_softmax(draft: Draft) -> None:
    source, destination = draft.tensor("src"), draft.tensor("dst")
    direction = direction_of(draft)
    draft.add("dir", direction)
    if draft.target < (2, 6):
        add_one_type(draft, draft.types(source, destination), (2, 6))
        draft.add("tag", draft.printed_tag(source))
    else:
        draft.add_each(("sdt", "ddt"), draft.types(source, destination))
        draft.add_each(("stag", "dtag"), [draft.printed_tag(source), draft.tag(destination)])
    add_algorithm(draft)
    draft.add("axis", draft.parameter("axis"))
    if direction == "BWD_D":
        draft.left_to_library("src", "diff_dst")


def add_prelu(draft: Draft) -> None:
    draft.require((2, 1), "prelu")
    data, weights = draft.tensor("data", "src"), draft.tensor("wei")
    draft.add("dir", direction_of(draft))
    draft.add("sdt", *draft.types(data, weights))
    draft.add("stag", draft.printed_tag(data), draft.tag(weights))
