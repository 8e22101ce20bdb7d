"""What an event in an ONNX Runtime profile stands for: a node with its shapes, or a GPU kernel."""

from dataclasses import replace
from typing import Any

from msgspec import Raw, Struct

from kernlens.model.sites import Kernel
from kernlens.readers.traces.events import Event, field_value
from kernlens.readers.traces.ort_kernels import node_kernel
from kernlens.readers.traces.timeline import IGNORED, UNKNOWN, Timeline, device_kernel


class Arguments(Struct, gc=False):
    op_name: str = ""
    provider: str = ""
    parent_name: str = ""
    input_type_shape: Raw = Raw()
    output_type_shape: Raw = Raw()


_NO_ARGUMENTS = Arguments()


class Owners:
    """Numbers the events' owners, working each distinct one out once."""

    def __init__(self, timeline: Timeline, frames: tuple[str, ...]) -> None:
        self._timeline = timeline
        self._frames = frames
        self._known: dict[tuple[Any, ...], int] = {}

    def number(self, event: Event[Arguments]) -> int:
        args = event.args or _NO_ARGUMENTS
        shapes = bytes(args.input_type_shape), bytes(args.output_type_shape)
        key = (event.cat, event.name, args.op_name, args.provider, args.parent_name, shapes)
        if (number := self._known.get(key)) is None:
            owner = self._owner(event.cat, event.name, args)
            no_owner = IGNORED if event.cat in ("Session", "Node", "Api") else UNKNOWN
            number = no_owner if owner is None else self._timeline.number(owner)
            self._known[key] = number
        return number

    def _owner(self, category: str | None, name: str, args: Arguments) -> Kernel | str | None:
        # Older versions put an empty fence event on each side of a node.
        if category == "Node" and not name.endswith(("_fence_before", "_fence_after")):
            sides = (field_value(bytes(s)) for s in (args.input_type_shape, args.output_type_shape))
            return node_kernel(name, args.op_name, args.provider, *sides)
        if category == "Kernel":
            kernel = device_kernel(name, [], [])
            node = args.parent_name.removesuffix("_kernel_time") or None
            key = f"{kernel.key} {args.op_name} {node}"
            return replace(kernel, key=key, op=args.op_name or kernel.op, impl=name, node=node)
        return name if category == "Session" and name in self._frames else None
