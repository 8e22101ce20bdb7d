"""The trace that PyTorch's profiler exports. Ops nest, so each is charged its self time.

Rows are operators and calls into a GPU's runtime. `record_function` ranges and Python functions
only frame them: their own time is reported as one figure, outside the ops.
"""

import re

from kernlens.model.profile import Detail, Profile
from kernlens.readers.request import Request
from kernlens.readers.source import Source
from kernlens.readers.traces import ort_profile
from kernlens.readers.traces.events import EVENT_START, PREAMBLE, EventStream

FORMAT = "torch-trace"
_OBJECT = re.compile(PREAMBLE + rb'\{\s*"')
_LIST = re.compile(PREAMBLE + rb'(?:\[\s*\{\s*"|%b)' % EVENT_START)
_OPERATOR = re.compile(rb'"(?:cpu_op|Operator|CPU functions|aten::\w+)"')


def detect(head: bytes) -> bool:
    if _LIST.match(head) and b'"traceEvents"' not in head:
        return b'"ph"' in head and bool(_OPERATOR.search(head))
    # Metadata, such as a large job's process groups, can push the events out of the head.
    opens = b'"traceEvents"' in head or (b'"schemaVersion"' in head and b'"deviceProp' in head)
    return opens and bool(_OBJECT.match(head)) and not ort_profile.detect(head)


def read(source: Source, request: Request) -> Profile:
    from kernlens.readers.timeline.builder import Timeline, Trait
    from kernlens.readers.timeline.nesting import Spans
    from kernlens.readers.timeline.reduce import reduce
    from kernlens.readers.traces import chrome, torch_conditions
    from kernlens.readers.traces.torch_ops import NUMBERS, Arguments, Labeller
    from kernlens.readers.traces.torch_setup import setup_of

    events, timeline = EventStream(source, Arguments, NUMBERS), Timeline(source.name)
    chrome.fill(timeline, events, Labeller(timeline, name_frames=Detail.STACKS in request.detail))
    spans, setup = Spans(timeline), setup_of(events)
    waited = torch_conditions.take_out_fork_waits(spans)
    # With a device, an op may only have launched its work, so its time says nothing of its speed.
    launches = setup.cards or spans.having(Trait.DEVICE | Trait.CALL).any()
    reduced = reduce(spans, setup, request.detail, rates=not launches)
    host = reduced.host
    host.conditions = torch_conditions.conditions(spans, reduced.origins)
    host.facts |= torch_conditions.steps_fact(spans)
    if outside := sum(reduced.frames.values()):
        host.facts["outside the ops"] = f"{outside:,.3f} ms in annotated ranges and Python"
    if waited:
        host.facts["waiting for forked tasks"] = f"{waited:,.3f} ms, not in the total"
    return chrome.as_profile(FORMAT, request.format, events, reduced)
