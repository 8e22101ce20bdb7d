"""The drivers that have no direction: reorder, reduction, binary, sum and concat."""

from kernlens.libraries.onednn.benchdnn.draft import Draft, Since, Untranslatable, decimal
from kernlens.libraries.onednn.benchdnn.drivers.common import add_algorithm
from kernlens.libraries.onednn.verbose import Tensor


def _add_source_and_destination(draft: Draft, strides_since: Since | None = None) -> None:
    tensors = draft.tensor("src"), draft.tensor("dst")
    draft.add_each(("sdt", "ddt"), draft.types(*tensors))
    draft.add_each(("stag", "dtag"), draft.tags(strides_since, *tensors))


def add_reorder(draft: Draft) -> None:
    for tensor in draft.tensor("src"), draft.tensor("dst"):
        if tensor.kind != "blocked":
            raise Untranslatable(
                f"benchdnn cannot reorder the {tensor.kind} layout of {tensor.name}"
            )
    _add_source_and_destination(draft, (3, 4))
    _add_compensation(draft, draft.tensor("dst"))
    if mask := draft.primitive.parameter("runtime-dim-mask"):
        draft.add("runtime-dim-mask", mask)
    if "2" in draft.primitive.engine.partition(":")[0]:
        draft.add("cross-engine", draft.primitive.engine)


def _add_compensation(draft: Draft, tensor: Tensor) -> None:
    masks = {extra[:3]: extra[3:] for extra in tensor.extras}
    found = {kind: masks[key] for kind, key in (("s8s8", "s8m"), ("zp", "zpm")) if key in masks}
    if found and draft.target >= (2, 3):
        draft.add("oflag", "+".join(f"{kind}_comp:{mask}" for kind, mask in found.items()))
    elif found:
        draft.add("alg", "bootstrap")
        names = {"s8s8": "conv_s8s8", "zp": "conv_zp_comp"}
        draft.add("oflag", ":".join("g" * (mask == "3") + names[k] for k, mask in found.items()))
    # benchdnn adds the adjustment of the scale, `sa`, by itself where the CPU needs it.
    if lost := [extra for extra in tensor.extras if not extra.startswith(("s8m", "zpm", "sa"))]:
        draft.inexact.append(f"{':'.join(lost)} of dst left out (benchdnn has no flag for it)")
    elif tensor.flags and not found:
        draft.inexact.append(f"the flags f{tensor.flags} of dst left out (benchdnn has none such)")


def add_reduction(draft: Draft) -> None:
    _add_source_and_destination(draft)
    add_algorithm(draft)
    draft.add_each(("p", "eps"), [decimal(draft.parameter("p")), decimal(draft.parameter("eps"))])


def _sources(draft: Draft, count: int | None = None) -> list[Tensor]:
    sources = [tensor for tensor in draft.primitive.tensors if tensor.name == "src"]
    if not sources or (count is not None and len(sources) != count):
        raise Untranslatable("the line's tensors do not match its shapes")
    return sources


def add_binary(draft: Draft) -> None:
    sources = _sources(draft, len(draft.primitive.problem.shapes))[:2]
    destination = draft.tensor("dst")
    draft.add("sdt", *draft.types(*sources))
    draft.add("ddt", *draft.types(destination))
    first, second, last = draft.tags((3, 11), *sources, destination)
    if first or second:
        draft.add("stag", first or "any", second or "any")
    if last and draft.target >= (2, 1):
        draft.add("dtag", last)
    add_algorithm(draft)


def _add_inputs(draft: Draft, sources: list[Tensor], types: list[str]) -> None:
    destination = draft.tensor("dst")
    draft.add("sdt", *types)
    draft.add("ddt", *draft.types(destination))
    draft.add("stag", *map(draft.printed_tag, sources))
    draft.add("dtag", draft.tag(destination))


def add_sum(draft: Draft) -> None:
    sources = _sources(draft)
    _add_inputs(draft, sources, draft.types(*sources))
    draft.add("scales", "1")
    draft.assumed.append("a factor of 1 for each input (the line does not show them)")


def add_concat(draft: Draft) -> None:
    sources = _sources(draft, len(draft.primitive.problem.shapes))
    first, *others = draft.types(*sources)
    if set(others) - {first}:
        draft.inexact.append(f"every input is {first} (benchdnn takes one type)")
    _add_inputs(draft, sources, [first])
    draft.add("axis", draft.parameter("axis"))
