"""Who asked for a kernel: the second axis of cost. It is no part of a kernel's id."""

from typing import NamedTuple


class Origin(NamedTuple):
    """What the input does not say is None."""

    layer: str | None = None
    """A module's path as `named_modules()` gives it, so "" for the model; or an ONNX node."""
    layer_type: str | None = None
    file: str | None = None
    """With `number`, the innermost source line outside the framework."""
    number: int | None = None
    host_op: str | None = None
    """The framework op or NVTX range that launched a device kernel or called a library."""
    caller: tuple[str, int] | None = None
    """Where `file` is in an installed package: the user's own file and line that led there."""

    @property
    def line(self) -> str | None:
        """Such as `infer.py:42`."""
        if self.file is None:
            return None
        name = self.file.replace("\\", "/").rpartition("/")[2]
        return name if self.number is None else f"{name}:{self.number}"


NO_ORIGIN = Origin()
ORIGIN_FIELDS = ("layer", "layer_type", "line", "host_op")
"""The attributes of Origin that --by takes and that rows show."""


def layer_parts(layer: str) -> list[str]:
    """Split a path, outermost first. Modules nest by dots, and exported ONNX nodes by slashes."""
    return [part for part in layer.split("/" if "/" in layer else ".") if part]


def folded(layer: str, depth: int) -> str:
    """Return the path of the layer that holds this one at `depth`, where the model itself is 0."""
    separator = "/" if "/" in layer else "."
    opening = separator if layer.startswith(separator) else ""
    parts = layer_parts(layer)
    return layer if len(parts) <= depth else opening + separator.join(parts[:depth])
