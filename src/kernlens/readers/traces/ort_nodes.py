"""What an event in an ONNX Runtime profile stands for: a node with its shapes, or a GPU kernel."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from msgspec import Raw, Struct

from kernlens.model.origins import Origin
from kernlens.readers.timeline.builder import Label, Memo, Timeline, Trait
from kernlens.readers.timeline.kernel_names import device_label
from kernlens.readers.traces.chrome import IGNORED, UNKNOWN
from kernlens.readers.traces.events import Event, field_value
from kernlens.readers.traces.ort_kernels import node_kernel


class Arguments(Struct, gc=False):
    op_name: str = ""
    provider: str = ""
    parent_name: str = ""
    input_type_shape: Raw = Raw()
    output_type_shape: Raw = Raw()
    stream: Any = None
    shapes: Any = None
    """Only WebGPU's kernels have it."""


_NO_ARGUMENTS = Arguments()
# A node launches its own kernels: the profile has no calls into the runtime to link them to.
_NODE = Trait.OP | Trait.CALL


class Labeller:
    def __init__(self, timeline: Timeline, frames: tuple[str, ...]) -> None:
        self._timeline = timeline
        self._frames = frames
        self._known: Memo[tuple[Any, ...]] = Memo(self._number)
        self._nodes = 0
        self._latest: dict[str, int] = {}

    def columns(self, events: Sequence[Event[Arguments]]) -> tuple[Any, Any, Any]:
        """A CUDA kernel names its node, and stands after that node's event in the file."""
        labels, threads, links = [], [], []
        known, places, latest = self._known, self._timeline.threads, self._latest
        for event in events:
            args, category, place = event.args or _NO_ARGUMENTS, event.cat, (event.pid, event.tid)
            if category == "Node":
                self._nodes = latest[event.name] = link = self._nodes + 1
            else:
                link = latest.get(args.parent_name, 0)
                if category == "Api" and args.shapes is not None:
                    category = "WebGPU"
                if category in ("Kernel", "WebGPU"):  # their process and thread are all -1
                    place = ("0", str(args.stream or 0))
            sides = b"\0".join((args.input_type_shape, args.output_type_shape))
            labels.append(
                known[category, event.name, args.op_name, args.provider, args.parent_name, sides]
            )
            threads.append(places[place])
            links.append(link)
        return labels, threads, links

    def links(self, numbers: Any) -> Any:
        raise NotImplementedError("Its links follow the order of events, so it is never scanned.")

    def _number(self, key: tuple[Any, ...]) -> int:
        category, name, op, provider, parent, sides = key
        # Older versions put an empty fence event on each side of a node.
        if category == "Node" and not name.endswith(("_fence_before", "_fence_after")):
            kernel = node_kernel(name, op, provider, *map(field_value, sides.split(b"\0")))
            label = Label(kernel.op, kernel, _NODE, Origin(kernel.node or None, kernel.op))
        elif category == "Kernel":
            label = _device_label(name, op, parent.removesuffix("_kernel_time"))
        elif category == "WebGPU":  # named as node&op&program
            node, op, program = ["", "", *name.rsplit("&", 2)][-3:]
            label = _device_label(program, op, node)
        elif category == "Session" and name in self._frames:
            label = Label(name)
        else:
            return IGNORED if category in ("Session", "Node", "Api") else UNKNOWN
        return self._timeline.number(label)


def _device_label(name: str, op: str, node: str) -> Label:
    label = device_label(name, [], [], copy=name.lower().startswith(("memcpy", "memset")))
    assert label.kernel
    key = f"{label.kernel.key} {op} {node or None}"
    kernel = replace(label.kernel, key=key, op=op or label.name, impl=name, node=node or None)
    origin = Origin(node or None, op if node and op else None, host_op=op or None)
    return label._replace(kernel=kernel, origin=origin)
