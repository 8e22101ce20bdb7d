"""Flags that several drivers share."""

from kernlens.onednn import Tensor
from kernlens.reproduce.benchdnn.algorithms import short_name
from kernlens.reproduce.benchdnn.draft import Draft, Since, Untranslatable

_DIRECTIONS = {
    "forward_training": "FWD_D",
    "forward_inference": "FWD_I",
    "backward_data": "BWD_D",
    "backward_weights": "BWD_W",
    "backward": "BWD_DW",
}


def direction_of(draft: Draft) -> str:
    if draft.primitive.prop_kind not in _DIRECTIONS:
        raise Untranslatable(f"benchdnn has no direction {draft.primitive.prop_kind}")
    return _DIRECTIONS[draft.primitive.prop_kind]


def add_algorithm(draft: Draft) -> None:
    draft.add("alg", short_name(draft, draft.parameter("alg")))


def add_types(draft: Draft, since: Since, *tensors: Tensor) -> None:
    """Add --dt, or before that existed, the --cfg that is named after the types."""
    types = draft.types(*tensors)
    if draft.target >= since:
        draft.add("dt", *types)
    elif len(set(types)) == 1 and (types[0] != "bf16" or len(types) == 2):
        draft.add("cfg", types[0])
    else:
        draft.add("cfg", "".join(types))


def add_one_type(draft: Draft, types: list[str], pair_since: Since) -> None:
    if len(set(types)) > 1:
        draft.require(pair_since, f"{draft.driver} from {types[0]} to {types[1]}")
    draft.add("dt", types[0])


def add_data(draft: Draft) -> None:
    """For the drivers that take one type and one layout."""
    data = draft.tensor("data", "src")
    draft.add("dir", direction_of(draft))
    draft.add("dt", *draft.types(data))
    if draft.driver == "bnorm" and data.strides and draft.target >= (3, 4):
        draft.tags((3, 4), data, data._replace(strides=(), chosen=True))
    else:
        draft.add("tag", draft.printed_tag(data))
    draft.left_to_library("diff")
