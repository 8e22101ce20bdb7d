"""What a remedy is, and the choice of those to try on a program."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import NamedTuple, TypeAlias

from kernlens.experiments.tuning.program import Program
from kernlens.experiments.tuning.recipe import Recipe

Offer: TypeAlias = Recipe | Mapping[str, Recipe] | str
"""A recipe; or one for each value worth trying; or why the remedy does not apply."""


class Trait(Flag):
    NONE = 0
    INFERENCE = auto()
    """Never for a program that trains."""
    LOWERS_PRECISION = auto()
    HARMLESS = auto()
    """It can't change results beyond rounding, so it needs no check of the outputs."""
    PREPARES = auto()
    """It does work of its own before the first step."""
    CPU = auto()
    """Only for models on the CPU."""
    LIKELY = auto()
    """Where it applies it usually helps, so it is tried early."""


@dataclass(frozen=True)
class Remedy:
    id: str
    title: str
    framework: str | None
    offer: Callable[[Program], Offer]
    traits: Trait = Trait.NONE
    settles: str = ""
    """Words for what it decides. Two remedies that share one are not combined."""


class Option(NamedTuple):
    """A remedy, made out for one program."""

    id: str
    remedy: Remedy
    recipe: Recipe

    def goes_with(self, others: Sequence["Option"]) -> bool:
        mine = {self.remedy.id, *self.remedy.settles.split()}
        return not any(mine & {one.remedy.id, *one.remedy.settles.split()} for one in others)


def options_of(remedy: Remedy, program: Program, tolerance: float | None) -> Iterator[Option | str]:
    """Yield what to try, or why there is nothing."""
    if remedy.framework not in (None, *program.frameworks):
        offer: Offer = "it is for another framework"
    elif Trait.INFERENCE in remedy.traits and program.facts.trains:
        offer = "the program trains"
    elif Trait.CPU in remedy.traits and not all(model.on_cpu for model in program.facts.models):
        offer = "the model is not on the CPU"
    else:
        offer = remedy.offer(program)
    if offer == Recipe():
        offer = "the program calls no model"
    if isinstance(offer, str):
        yield offer
    elif Trait.LOWERS_PRECISION in remedy.traits and tolerance is None:
        yield "lower precision needs --tolerance"
    elif isinstance(offer, Recipe):
        yield Option(remedy.id, remedy, offer)
    else:
        yield from (Option(f"{remedy.id}={value}", remedy, one) for value, one in offer.items())
