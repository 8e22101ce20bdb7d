"""The trace that PyTorch's profiler exports. Ops nest, so each is charged its self time.

Rows are operators and calls into a GPU's runtime. `record_function` ranges and Python functions
only frame them: their own time is reported as one figure, outside the ops.
"""

import re

from kernlens.model.profile import Detail, Profile
from kernlens.readers.request import Request
from kernlens.readers.source import Source
from kernlens.readers.traces import ort_profile
from kernlens.readers.traces.events import PREAMBLE, EventStream

FORMAT = "torch-trace"
_OBJECT = re.compile(PREAMBLE + rb'\{\s*"')
_LIST = re.compile(PREAMBLE + rb'\[\s*\{\s*"')
_OPERATOR = re.compile(rb'"(?:cpu_op|Operator|CPU functions|aten::\w+)"')


def detect(head: bytes) -> bool:
    if _LIST.match(head):
        return b'"ph"' in head and bool(_OPERATOR.search(head))
    # Metadata, such as a large job's process groups, can push the events out of the head.
    opens = b'"traceEvents"' in head or (b'"schemaVersion"' in head and b'"deviceProp' in head)
    return opens and bool(_OBJECT.match(head)) and not ort_profile.detect(head)


def read(source: Source, request: Request) -> Profile:
    from kernlens.readers.traces.timeline import Timeline, as_profile, without_work
    from kernlens.readers.traces.torch_ops import Arguments, Owners

    events, timeline = EventStream(source, Arguments), Timeline(source.name)
    owners = Owners(timeline, name_frames=Detail.STACKS in request.detail)
    timeline.fill(events, owners.number)
    if owners.saw_device or re.search(rb'"deviceProperties"\s*:\s*\[\s*\{', source.head):
        # An op may only have launched its work, so its time says nothing of its speed.
        timeline.owners = {
            owner if isinstance(owner, str) else without_work(owner): number
            for owner, number in timeline.owners.items()
        }
    host, frames = timeline.host(request.detail)
    if outside := sum(frames.values()):
        host.facts["outside the ops"] = f"{outside:,.3f} ms in annotated ranges and Python"
    return as_profile(FORMAT, request.format, events, host, timeline.device(request.detail))
