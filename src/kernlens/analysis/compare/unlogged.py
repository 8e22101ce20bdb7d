"""A change of data type that only one side's log can show."""

from collections.abc import Iterator, Sequence

from kernlens.analysis.compare.rows import Change, ComparisonRow
from kernlens.analysis.compare.side_costs import SideCosts
from kernlens.model.caveats import Caveat
from kernlens.model.sites import Kernel, Site

_ASSUMED = "f32 (assumed)"
# The types that a program must ask for, each with the words that show it in a name.
_SIGNS = {
    "bf16": ("bf16",),
    "f16": ("f16",),
    "s8": ("s8", "u8", "int8"),
    "u8": ("s8", "u8", "int8"),
}


def unlogged_types(
    rows: Sequence[ComparisonRow], old: SideCosts, new: SideCosts
) -> Iterator[Caveat]:
    """Add the change to each row that has a low precision on one side and no type on the other.

    Old dialects print types only for reorders. If neither those nor any implementation's name
    shows the type, the program did not use it.
    """
    typed_once = [
        row
        for row in rows
        if row.baseline_sites
        and row.candidate_sites
        and (_type_of(row.baseline_sites[0]) is None) != (_type_of(row.candidate_sites[0]) is None)
    ]
    for side in (old, new) if typed_once else ():
        kernels = [site for site in side.costs if isinstance(site, Kernel)]
        shown = " ".join({f"{kernel.dtype} {kernel.impl}" for kernel in kernels})
        unused = {name for name, signs in _SIGNS.items() if not any(s in shown for s in signs)}
        changed = False
        for row in typed_once:
            was, now = _type_of(row.baseline_sites[0]), _type_of(row.candidate_sites[0])
            mine, other = (was, now) if side is old else (now, was)
            has_impl = getattr(
                (row.baseline_sites if side is old else row.candidate_sites)[0], "impl", None
            )
            if not mine and has_impl and other and not unused.isdisjoint(other.split(":")):
                row.changes = [Change("dtype", was or _ASSUMED, now or _ASSUMED), *row.changes]
                changed = True
        if changed:
            template = (
                "{label} does not log the data type of every kernel. It shows no sign of the "
                "other side's, so f32 is assumed."
            )
            yield Caveat.of("unlogged-types", None, template, label=side.profile.label)


def _type_of(site: Site) -> str | None:
    return site.dtype if isinstance(site, Kernel) else None
