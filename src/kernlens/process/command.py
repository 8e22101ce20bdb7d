"""A command line, split as a shell would split it but run without one."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeAlias

from kernlens.errors import KernlensError

Word: TypeAlias = str | os.PathLike[str]

_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_OPERATOR = re.compile(r"[|&;<>`]+|\$\(")
# Single quotes and escapes come first, so that a $ or ~ inside them is passed over.
_EXPANDABLE = re.compile(
    r"""\\.|'[^']*'|(?P<double>"(?:\\.|[^"\\])*")"""
    r"|\$(?P<name>[A-Za-z_]\w*|\{[A-Za-z_]\w*\})|(?P<home>(?<![^\s=])~(?=/|\s|$))",
    re.DOTALL | re.ASCII,
)
_IN_DOUBLE_QUOTES = re.compile(r"\\.|\$([A-Za-z_]\w*|\{[A-Za-z_]\w*\})", re.DOTALL | re.ASCII)


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables set on top of ours."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Split a line such as `OMP_NUM_THREADS=2 python 'my model.py'`; expand $VAR and ~."""
        try:
            words = shlex.split(_EXPANDABLE.sub(_expanded, text))
        except ValueError as error:
            raise KernlensError(f"Cannot split the command {text!r}: {error}.") from error
        if operator := _OPERATOR.search(_QUOTED.sub("", text)):
            raise KernlensError(
                f"Commands run without a shell, so {operator[0]} has no meaning. "
                f"Start one yourself: sh -c {shlex.quote(text)}"
            )
        return cls.of(words)

    @classmethod
    def of(cls, words: Iterable[Word]) -> Self:
        """Take words that are already split. Leading VAR=value words set variables."""
        argv = [os.fspath(word) for word in words]
        if len(argv) > 2 and argv[0] == "env" and _ASSIGNMENT.match(argv[1]):
            del argv[0]
        env = {}
        while argv and _ASSIGNMENT.match(argv[0]):
            name, _, env[name] = argv.pop(0).partition("=")
        if not argv or not argv[0]:
            raise KernlensError("The command names no program. Give one, such as: python infer.py")
        return cls(tuple(argv), env)

    def __str__(self) -> str:
        assignments = [f"{name}={shlex.quote(value)}" for name, value in self.env.items()]
        return " ".join([*assignments, shlex.join(self.argv)])

    def under(self, *tool: Word) -> "Command":
        """Return this command as the last arguments of a tool."""
        return Command((*[os.fspath(word) for word in tool], *self.argv), self.env)

    def with_env(self, variables: Mapping[str, str]) -> "Command":
        return Command(self.argv, {**self.env, **variables})

    def environment(self) -> dict[str, str]:
        """Return every variable that the child will see."""
        return {**os.environ, **self.env}

    def program(self) -> Path:
        """Return the full path of the program, with links kept: a venv's python is one."""
        name = self.argv[0]
        if found := shutil.which(name, path=self.env.get("PATH")):
            return Path(found).absolute()
        if os.path.isdir(name):  # noqa: PTH112 - unlike Path.is_dir, it never raises
            cause = "it is a folder. Name a program."
        elif not os.path.lexists(name):
            cause = "there is no such program. Check its name and PATH."
        elif os.access(name, os.X_OK):
            cause = f"it is not on PATH. Write ./{name}."
        else:
            cause = "it is not executable. Put its interpreter first, or chmod +x it."
        raise KernlensError(f"Cannot run {name}: {cause}")


def _expanded(match: re.Match[str]) -> str:
    if match["double"]:
        return _IN_DOUBLE_QUOTES.sub(_expanded_in_quotes, match[0])
    if match["name"]:
        return " ".join(map(shlex.quote, _variable(match["name"]).split()))
    return shlex.quote(os.path.expanduser("~")) if match["home"] else match[0]  # noqa: PTH111


def _expanded_in_quotes(match: re.Match[str]) -> str:
    if match[1]:
        return re.sub(r'["\\]', r"\\\g<0>", _variable(match[1]))
    return match[0][1] if match[0] in ("\\$", "\\`") else match[0]


def _variable(name: str) -> str:
    return os.environ.get(name.strip("{}"), "")
