"""A change to a program, as variables and lines of code. The lines are both run and printed."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, Self, TypeAlias

from kernlens.experiments.tuning.program import Facts

Place: TypeAlias = Literal["import", "model", "loader", "session"]


@dataclass(frozen=True)
class Recipe:
    code: Mapping[Place, str] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def joined(cls, recipes: Iterable[Self]) -> Self:
        code: dict[Place, str] = {}
        environment: dict[str, str] = {}
        for recipe in recipes:
            environment |= recipe.environment
            for place, lines in recipe.code.items():
                code[place] = f"{code[place]}\n{lines}" if place in code else lines
        return cls(code, environment)

    def to_paste(self, facts: Facts) -> str:
        """Return the code, each part under comments that say where it goes."""
        parts = (
            "\n".join([*(f"# {line}" for line in self._where(place, facts)), lines])
            for place, lines in self.code.items()
        )
        return "\n\n".join(parts)

    def _where(self, place: Place, facts: Facts) -> Iterator[str]:
        if place == "import":
            yield "Right after `import torch`:"
        elif place == "loader":
            yield f"Among the arguments of each DataLoader{_at(x.line for x in facts.loaders)}:"
        elif place == "model":
            lines = _at(model.line for model in facts.models)
            yield f"Once the model is set up, before the loop that calls it{lines}."
            if "model" in self.code[place]:
                names = list(dict.fromkeys(model.name for model in facts.models))
                each = "each of " if len(facts.models) > 1 else ""
                yield f"`model` is {each}your {_plain(', '.join(names))}."
        else:
            yield f"Just before the session is made{_at(x.line for x in facts.sessions)}, as in"
            given = "model_path, options"
            if "providers" in self.code[place]:
                given += ", providers=providers"
            yield f"InferenceSession({given}). If the script has no options,"
            yield "start with `options = onnxruntime.SessionOptions()`."


def _at(lines: Iterable[str | None]) -> str:
    known = list(dict.fromkeys(filter(None, lines)))
    return f" ({_plain(', '.join(known[:3]))})" if known else ""


def _plain(text: str) -> str:
    """A name must not break out of its comment."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)
