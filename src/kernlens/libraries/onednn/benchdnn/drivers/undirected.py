"""The drivers that have no direction: reorder, reduction, binary, sum and concat."""

from kernlens.libraries.onednn.benchdnn.drivers.common import add_algorithm
from kernlens.libraries.onednn.benchdnn.flags import Flags, Since, Untranslatable, decimal
from kernlens.libraries.onednn.verbose import Tensor


def _add_source_and_destination(flags: Flags, strides_since: Since | None = None) -> None:
    tensors = flags.tensor("src"), flags.tensor("dst")
    flags.add_each(("sdt", "ddt"), flags.types(*tensors))
    flags.add_each(("stag", "dtag"), flags.tags(strides_since, *tensors))


def add_reorder(flags: Flags) -> None:
    for tensor in flags.tensor("src"), flags.tensor("dst"):
        if tensor.kind != "blocked":
            raise Untranslatable(
                f"benchdnn cannot reorder the {tensor.kind} layout of {tensor.name}"
            )
    _add_source_and_destination(flags, (3, 4))
    _add_compensation(flags, flags.tensor("dst"))
    if mask := flags.primitive.parameter("runtime-dim-mask"):
        flags.add("runtime-dim-mask", mask)
    if "2" in flags.primitive.engine.partition(":")[0]:
        flags.add("cross-engine", flags.primitive.engine)


def _add_compensation(flags: Flags, tensor: Tensor) -> None:
    masks = {extra[:3]: extra[3:] for extra in tensor.extras}
    found = {kind: masks[key] for kind, key in (("s8s8", "s8m"), ("zp", "zpm")) if key in masks}
    if found and flags.target >= (2, 3):
        flags.add("oflag", "+".join(f"{kind}_comp:{mask}" for kind, mask in found.items()))
    elif found:
        flags.add("alg", "bootstrap")
        names = {"s8s8": "conv_s8s8", "zp": "conv_zp_comp"}
        flags.add("oflag", ":".join("g" * (mask == "3") + names[k] for k, mask in found.items()))
    # benchdnn adds the adjustment of the scale, `sa`, by itself where the CPU needs it.
    if lost := [extra for extra in tensor.extras if not extra.startswith(("s8m", "zpm", "sa"))]:
        flags.inexact.append(f"{':'.join(lost)} of dst left out (benchdnn has no flag for it)")
    elif tensor.flags and not found:
        flags.inexact.append(f"the flags f{tensor.flags} of dst left out (benchdnn has none such)")


def add_reduction(flags: Flags) -> None:
    _add_source_and_destination(flags)
    add_algorithm(flags)
    flags.add_each(("p", "eps"), [decimal(flags.parameter("p")), decimal(flags.parameter("eps"))])


def _sources(flags: Flags, count: int | None = None) -> list[Tensor]:
    sources = [tensor for tensor in flags.primitive.tensors if tensor.name == "src"]
    if not sources or (count is not None and len(sources) != count):
        raise Untranslatable("the line's tensors do not match its shapes")
    return sources


def add_binary(flags: Flags) -> None:
    sources = _sources(flags, len(flags.primitive.problem.shapes))[:2]
    destination = flags.tensor("dst")
    flags.add("sdt", *flags.types(*sources))
    flags.add("ddt", *flags.types(destination))
    first, second, last = flags.tags((3, 11), *sources, destination)
    if first or second:
        flags.add("stag", first or "any", second or "any")
    if last and flags.target >= (2, 1):
        flags.add("dtag", last)
    add_algorithm(flags)


def _add_inputs(flags: Flags, sources: list[Tensor], types: list[str]) -> None:
    destination = flags.tensor("dst")
    flags.add("sdt", *types)
    flags.add("ddt", *flags.types(destination))
    flags.add("stag", *map(flags.printed_tag, sources))
    flags.add("dtag", flags.tag(destination))


def add_sum(flags: Flags) -> None:
    sources = _sources(flags)
    _add_inputs(flags, sources, flags.types(*sources))
    flags.add("scales", "1")
    flags.assumed.append("a factor of 1 for each input (the line does not show them)")


def add_concat(flags: Flags) -> None:
    sources = _sources(flags, len(flags.primitive.problem.shapes))
    first, *others = flags.types(*sources)
    if set(others) - {first}:
        flags.inexact.append(f"every input is {first} (benchdnn takes one type)")
    _add_inputs(flags, sources, [first])
    flags.add("axis", flags.parameter("axis"))
