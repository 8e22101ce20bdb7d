"""One kernel's command, with what it assumes and where it falls short."""

import shlex
from typing import NamedTuple

from kernlens.libraries.onednn.benchdnn.attributes import add_attributes
from kernlens.libraries.onednn.benchdnn.drivers import DRIVERS
from kernlens.libraries.onednn.benchdnn.flags import Flags, Untranslatable
from kernlens.libraries.onednn.benchdnn.versions import NEWEST, Version
from kernlens.libraries.onednn.verbose import Incomplete, Modernized, Primitive, modernize
from kernlens.libraries.onednn.verbose.grammar import format_dims

_KNOWN_PARAMETERS = frozenset((
    "alg", "alpha", "beta", "axis", "group", "flags", "p", "eps", "direction", "activation",
    "runtime_dims_masks", "runtime-dim-mask",
))  # fmt: skip


class Translation(NamedTuple):
    driver: str
    engine: str
    """`cpu`, `gpu` or `gpu:1`. One process of benchdnn has one driver and one engine."""
    arguments: tuple[str, ...]
    """The flags after the driver's, then the problem."""
    assumed: tuple[str, ...]
    """What the line does not say, and what stands in for it."""
    inexact: tuple[str, ...]
    """What the line says, but the command does not reproduce."""
    primitive: Primitive
    """The problem that the command is meant to run, in its 3.x form."""

    def command(self, mode: str | None = None) -> str:
        """Return the line for a POSIX shell. `mode` is C for correctness or P for performance."""
        return shlex.join(("benchdnn", *self.argv(mode)))

    def argv(self, mode: str | None = None) -> tuple[str, ...]:
        return (f"--{self.driver}", *([f"--mode={mode}"] if mode else []), *self.arguments)

    @property
    def comments(self) -> list[str]:
        """The notes as lines to put above the command."""
        notes = (("assumed", self.assumed), ("not exact", self.inexact))
        return [f"# {label}: {phrase}" for label, phrases in notes for phrase in phrases]


def translate(primitive: Primitive, target: Version = NEWEST) -> Translation:
    """Write the flags for a benchdnn of the target version, or raise Untranslatable."""
    if primitive.kind not in (*DRIVERS, "gemm_api"):
        raise Untranslatable(f"benchdnn has no driver for {primitive.op}")
    modern, assumptions = _modernize(primitive, target)
    driver, add_flags = DRIVERS[modern.kind]
    shows_choice = primitive.tensors[0].chosen is not None
    flags = Flags(modern, driver, target, shows_choice, assumed=list(assumptions))
    add_flags(flags)
    add_attributes(flags)
    problem = _problem(flags)
    _note_the_rest(flags)
    engine = _engine(primitive.engine)
    if ":" in engine and not flags.supports((2, 1), "the index of the device"):
        engine = engine.partition(":")[0]
    opening = [f"--engine={engine}"] * (engine != "cpu")
    opening += ["--allow-enum-tags-only=0"] * flags.rare_tags
    assumed, inexact = (tuple(dict.fromkeys(notes)) for notes in (flags.assumed, flags.inexact))
    return Translation(driver, engine, (*opening, *flags.words, problem), assumed, inexact, modern)


def _modernize(primitive: Primitive, target: Version) -> Modernized:
    attributes = primitive.attributes
    try:
        if target >= (3, 0) or attributes is None or attributes.output_scale is None:
            return modernize(primitive)
        # A 2.x benchdnn takes the output scale as it is.
        without = attributes._replace(output_scale=None)
        modern, assumptions = modernize(primitive._replace(attributes=without))
    except Incomplete as gap:
        raise Untranslatable(str(gap)) from gap
    restored = (modern.attributes or without)._replace(output_scale=attributes.output_scale)
    return Modernized(modern._replace(attributes=restored), assumptions)


def _engine(printed: str) -> str:
    first, across, second = printed.partition(":")[0].partition("2")
    return (second if first == "cpu" else first) if across else printed


def _problem(flags: Flags) -> str:
    problem = flags.primitive.problem
    if flags.driver == "binary":  # the condition of select has the first shape
        return ":".join(map(format_dims, problem.shapes[:2]))
    if flags.driver in ("conv", "deconv", "ip", "pool", "bnorm", "gnorm", "lrn", "resampling"):
        if any(0 in shape[1:] for shape in problem.shapes):
            raise Untranslatable("benchdnn reads a size of 0 as one that was left out")
        if not problem.text.lstrip("g0123456789").startswith("mb"):
            raise Untranslatable(f"benchdnn's {flags.driver} takes 2 to 5 dimensions")
    return problem.text


def _note_the_rest(flags: Flags) -> None:
    primitive = flags.primitive
    if not flags.shows_choice and flags.driver in ("conv", "deconv", "ip"):
        flags.assumed.append("the printed layouts were given (the library may have chosen them)")
    if offset := [t.name for t in primitive.tensors if set(t.properties) & set("o0")]:
        flags.inexact.append(f"no offset in {', '.join(offset)} (benchdnn has no flag for one)")
    unknown = [f"{key}:{value}" for key, value in primitive.aux if key not in _KNOWN_PARAMETERS]
    for text in filter(None, (*unknown, *primitive.extra_fields)):
        flags.inexact.append(f"{text} left out (kernlens knows no flag for it)")
