"""Joining profiles: as the ranks of one launch, or as launches of the same thing."""

from collections.abc import Callable, Iterable

from kernlens.errors import KernlensError
from kernlens.model.caveats import Caveat
from kernlens.model.profile import Profile


def as_runs(profiles: Iterable[Profile]) -> Profile:
    given = list(profiles)
    formats = [{part.format for part in (p, *p.companions)} for p in given]
    if not (common := set.intersection(*formats)):
        raise KernlensError(
            "Launches of one label must have one format, but these are "
            f"{' and '.join(sorted(set.union(*formats)))}. Give each format its own label."
        )
    main, *others = sorted(
        _by_format(given, lambda into, other: into.runs.extend(other.runs)),
        key=lambda profile: profile.format not in common,
    )
    main.companions = others
    return main


def as_ranks(profiles: Iterable[Profile]) -> Profile:
    main, *others = _by_format(profiles, _add_rank)
    main.companions = others
    return main


def _add_rank(into: Profile, other: Profile) -> None:
    mine, theirs = into.runs[0], other.runs[0]
    for fact, name in (("version", "library version"), ("isa", "ISA"), ("threads", "threads")):
        a, b = getattr(mine, fact), getattr(theirs, fact)
        if None not in (a, b) and a != b:
            text = "The files of one job differ in {name}: {a} and {b}. The first is shown."
            other.caveats.append(Caveat.of("ranks-differ", None, text, name=name, a=a, b=b))
    mine.add_rank(theirs, into.metric)


def _by_format(
    profiles: Iterable[Profile], join: Callable[[Profile, Profile], None]
) -> list[Profile]:
    joined: dict[str, Profile] = {}
    for profile in profiles:
        parts, profile.companions = [profile, *profile.companions], []
        for part in parts:
            into = joined.setdefault(part.format, part)
            if into is not part:
                join(into, part)
                into.metrics = list(dict.fromkeys(into.metrics + part.metrics))
                into.caveats = list(dict.fromkeys(into.caveats + part.caveats))
                into.losses.merge(part.losses)
                into.incomplete |= part.incomplete
    return list(joined.values())
