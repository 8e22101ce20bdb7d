"""Which sites the user asked for."""

import re
from dataclasses import dataclass

from kernlens.errors import KernlensError
from kernlens.model.costs import Cost, Metric
from kernlens.model.profile import Profile
from kernlens.model.sites import Function, Kernel, Site


@dataclass(frozen=True)
class Selection:
    """A site must pass every filter that is set, and any one value of each."""

    ids: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()
    prop_kinds: tuple[str, ...] = ()
    impls: tuple[str, ...] = ()
    pattern: re.Pattern[str] | None = None

    def __bool__(self) -> bool:
        return bool(self.ids or self.ops or self.prop_kinds or self.impls or self.pattern)

    def __str__(self) -> str:
        flags = {
            "--kernel": self.ids,
            "--op": self.ops,
            "--prop-kind": self.prop_kinds,
            "--impl": self.impls,
            "--match": (self.pattern.pattern,) if self.pattern else (),
        }
        return " ".join(f"{flag} {value}" for flag, values in flags.items() for value in values)

    def accepts(self, site: Site) -> bool:
        kernel = site if isinstance(site, Kernel) else site.kernel
        prop_kind = (kernel and kernel.prop_kind) or ""
        impl = (kernel and kernel.impl) or ""
        return (
            (not self.ops or _plain(site.op or "") in map(_plain, self.ops))
            and (not self.prop_kinds or any(_is_a(prop_kind, kind) for kind in self.prop_kinds))
            and (not self.impls or any(part in impl for part in self.impls))
            and (not self.pattern or bool(self.pattern.search(_searched_text(site))))
            and (not self.ids or site.id.startswith(tuple(map(str.lower, self.ids))))
        )

    def costs(self, profile: Profile, metric: Metric | None = None) -> dict[Site, Cost]:
        """Return the selected sites with their cost over all launches; perhaps none."""
        costs = profile.pooled(metric)
        return {site: cost for site, cost in costs.items() if self.accepts(site)} if self else costs

    def require_match(self, *profiles: Profile) -> None:
        """Refuse a selection that leaves nothing, since an empty table reads as "no cost"."""
        sites = [site for profile in profiles for site in profile.pooled()]
        if not self or any(map(self.accepts, sites)):
            return
        ops = sorted({site.op for site in sites if site.op})
        shown = ops if len(ops) <= 20 else [*ops[:20], "..."]
        known = f" Its ops: {', '.join(shown)}." if ops else ""
        labels = " or ".join(dict.fromkeys(profile.label for profile in profiles))
        raise KernlensError(
            f"Nothing in {labels} matches {self}.{known} `kernlens stat` lists every kernel."
        )


def _plain(op: str) -> str:
    return op.lower().removesuffix("_v2")


def _is_a(prop_kind: str, wanted: str) -> bool:
    """`forward` stands for both forward kinds; `backward` is also a kind of its own."""
    return prop_kind == wanted or prop_kind.startswith(f"{wanted}_")


def _searched_text(site: Site) -> str:
    if isinstance(site, Function):
        return " ".join(filter(None, (site.name, site.op, site.library, site.file)))
    return " ".join(filter(None, (site.key, site.op, site.shape, site.node)))
