"""From MODEL to a file: a path, or part of a name or file name in a registry."""

import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from kernlens.errors import KernlensError

Shape: TypeAlias = tuple[int, ...]

DEFAULT_REGISTRY = Path("models.toml")
_SUFFIXES = (".onnx", ".ort")
_EXAMPLE = '[[model]], then name = "...", file = "....onnx" and shapes = { x = "1x3x224x224" }'


@dataclass(frozen=True)
class Model:
    name: str
    path: Path
    shapes: dict[str, Shape] = field(default_factory=dict)


def parse_shape(text: str) -> Shape | None:
    """Read 1x3x224x224, or 1,3,224,224. An empty text is a scalar's shape."""
    text = text.strip()
    if not re.fullmatch(r"([0-9]{1,12}(\s*[xX,]\s*[0-9]{1,12})*)?", text):
        return None
    return tuple(map(int, re.findall(r"[0-9]+", text)))


def find(wanted: str, registry: Path | None, folder: Path | None) -> Model:
    """Files are looked for in `folder`, or else beside the registry."""
    direct = [Path(wanted), *([folder / wanted] if folder else [])]
    path = next(filter(os.path.isfile, direct), None)
    if registry is None and path is None:
        registry = next(filter(os.path.isfile, _default_registries(folder)), None)
    models = _load(registry, folder) if registry else _unlisted(folder)
    if path is not None:
        shapes = [model.shapes for model in models if model.path.name == path.name]
        return Model(path.name, path, shapes[0] if len(shapes) == 1 else {})
    model = _choose(wanted, models, str(registry or folder))
    if not os.path.isfile(model.path):  # noqa: PTH113 - unlike Path.is_file, it never raises
        raise KernlensError(
            f"{model.name}: its file, {model.path}, is not there. "
            "Name the folder that holds it with --dir or ONNX_DIR."
        )
    return model


def _default_registries(folder: Path | None) -> list[Path]:
    return [*([folder / DEFAULT_REGISTRY] if folder else []), DEFAULT_REGISTRY]


def _unlisted(folder: Path | None) -> list[Model]:
    files = sorted(folder.iterdir()) if folder and folder.is_dir() else []
    return [Model(path.stem, path) for path in files if path.suffix.lower() in _SUFFIXES]


def _choose(wanted: str, models: list[Model], where: str) -> Model:
    if not models:
        cause = "a folder, not a model" if os.path.isdir(wanted) else "no such file"  # noqa: PTH112
        raise KernlensError(
            f"{wanted}: {cause}. Name an .onnx file, or a model in a registry with --models FILE."
        )
    part = wanted.casefold()
    texts = [(model, (model.name.casefold(), model.path.name.casefold())) for model in models]
    matches = [model for model, names in texts if part in names] or [
        model for model, names in texts if any(part in name for name in names)
    ]
    if len(matches) == 1:
        return matches[0]
    choices = "".join(f"\n  {model.name} ({model.path.name})" for model in matches or models)
    if matches:
        raise KernlensError(f"{wanted!r} fits {len(matches)} models in {where}. Choose:{choices}")
    raise KernlensError(f"{wanted!r} is no file, and fits no model in {where}. Choose:{choices}")


def _load(registry: Path, folder: Path | None) -> list[Model]:
    try:
        content = tomllib.loads(registry.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise KernlensError(f"{registry}: cannot read it: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise KernlensError(f"{registry}: it is not TOML in UTF-8: {error}.") from error
    entries = content.get("model", content.get("models"))
    if not entries or not isinstance(entries, list):
        raise KernlensError(f"{registry}: it lists no models. Write each as {_EXAMPLE}.")
    return [
        _model(entry, folder or registry.parent, f"{registry}, model {number}")
        for number, entry in enumerate(entries, 1)
    ]


def _model(entry: Any, folder: Path, where: str) -> Model:
    if not isinstance(entry, dict) or not isinstance(entry.get("file"), str):
        raise KernlensError(f"{where}: it has no file. Write it as {_EXAMPLE}.")
    given = entry.get("shapes", entry.get("inputs", {}))
    if unknown := entry.keys() - {"name", "file", "shapes", "inputs"}:
        raise KernlensError(f"{where}: {min(unknown)} is unknown. Write it as {_EXAMPLE}.")
    if not isinstance(given, dict):
        raise KernlensError(f"{where}: its shapes have no input names. Write it as {_EXAMPLE}.")
    shapes = {}
    for name, dims in given.items():
        shape = parse_shape("x".join(map(str, dims)) if isinstance(dims, list) else str(dims))
        if shape is None:
            raise KernlensError(
                f'{where}: {name} = {dims!r} is not a shape. Write it as "1x3x224x224", and put '
                "a name with a dot in quotes."
            )
        shapes[name] = shape
    path = folder / os.path.expanduser(entry["file"])  # noqa: PTH111 - it never raises
    return Model(str(entry.get("name", path.stem)), path, shapes)
