"""Joining profiles: as the ranks of one launch, or as launches of the same thing."""

from collections.abc import Callable, Iterable

from kernlens.errors import KernlensError
from kernlens.profile import Profile


def as_launches(profiles: Iterable[Profile]) -> Profile:
    given = list(profiles)
    formats = [{part.format for part in (p, *p.companions)} for p in given]
    if not (common := set.intersection(*formats)):
        raise KernlensError(
            "Launches of one label must have one format, but these are "
            f"{' and '.join(sorted(set.union(*formats)))}. Give each format its own label."
        )
    main, *others = sorted(
        _by_format(given, lambda into, other: into.launches.extend(other.launches)),
        key=lambda profile: profile.format not in common,
    )
    main.companions = others
    return main


def as_ranks(profiles: Iterable[Profile]) -> Profile:
    main, *others = _by_format(profiles, _add_rank)
    main.companions = others
    return main


def _add_rank(into: Profile, other: Profile) -> None:
    mine, theirs = into.launches[0], other.launches[0]
    for fact, name in (("version", "library version"), ("isa", "ISA"), ("threads", "threads")):
        a, b = getattr(mine, fact), getattr(theirs, fact)
        if None not in (a, b) and a != b:
            warning = f"The files of one job differ in {name}: {a} and {b}. The first is shown."
            other.warnings.append(warning)
    mine.add_rank(theirs)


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
                into.warnings = list(dict.fromkeys(into.warnings + part.warnings))
                into.losses.merge(part.losses)
                into.incomplete |= part.incomplete
    return list(joined.values())
