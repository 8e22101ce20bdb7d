"""The drivers bnorm, gnorm, lnorm and lrn."""

from kernlens.libraries.onednn.benchdnn.draft import Draft, Since
from kernlens.libraries.onednn.benchdnn.drivers.common import (
    add_algorithm,
    add_data,
    add_one_type,
    direction_of,
)

_FLAGS_SINCE: dict[str, Since] = {"A": (2, 7), "M": (3, 9)}


def _add_normalization_flags(draft: Draft) -> None:
    flags = draft.parameter("flags")
    for flag in flags:
        draft.require(_FLAGS_SINCE.get(flag, (0, 0)), f"the flag {flag}")
    if draft.target < (2, 3):
        if ("C" in flags) != ("H" in flags):
            draft.inexact.append("both scale and shift (one alone needs benchdnn 2.3)")
        flags = "".join(dict.fromkeys(flags.replace("C", "S").replace("H", "S")))
    if flags:
        draft.add("flags", flags)


def add_batch_normalization(draft: Draft) -> None:
    add_data(draft)
    _add_normalization_flags(draft)


def _group_normalization(draft: Draft) -> None:
    """Also the start of a layer normalization."""
    source, destination = draft.tensor("src"), draft.tensor("dst")
    draft.add("dir", direction_of(draft))
    if draft.target >= (2, 7):
        draft.add("dt", *draft.types(source, destination))
        draft.add("tag", draft.printed_tag(source), draft.tag(destination))
    else:
        add_one_type(draft, draft.types(source, destination), (2, 7))
        draft.add("tag", draft.printed_tag(source))
    _add_normalization_flags(draft)


def add_gnorm(draft: Draft) -> None:
    draft.require((3, 3), "group normalization")
    _group_normalization(draft)


def add_layer_normalization(draft: Draft) -> None:
    _group_normalization(draft)
    statistics = draft.primitive.tensor("stats")
    draft.add("stat_tag", draft.tag(statistics) if statistics else "undef")
    scale = draft.primitive.tensor("scale", "shift")
    if scale and scale.dtype != "f32" and draft.supports((3, 4), "the type of scale and shift"):
        draft.add("ss_dt", *draft.types(scale))


def add_lrn(draft: Draft) -> None:
    add_data(draft)
    add_algorithm(draft)
    draft.assumed.append("benchdnn's alpha and k (the line does not show them)")
