"""The best sampler that works for this user: perf, whose samples are finer, else gprofng."""

from collections.abc import Sequence

from kernlens.collectors import gprofng, perf
from kernlens.collectors.base import Options, ToolCheck
from kernlens.collectors.job import Job
from kernlens.collectors.window import Window


class Sampler:
    name = "sampler"
    # Not tool_arg: the words of one tool would break the other.
    takes = frozenset({"delimiter", "events", "rate", "call_graph"})

    def check(self) -> ToolCheck:
        chosen = _chosen()
        if (probe := chosen.check()).works:
            return ToolCheck(True, f"{chosen.name}, {probe.detail}")
        first = perf.COLLECTOR.check()
        return ToolCheck(False, f"perf: {first.detail}; gprofng: {probe.detail}", first.remedy)

    def notices(self, options: Options) -> Sequence[str]:
        notices = list(_chosen().notices(options))
        if not (probe := perf.COLLECTOR.check()).works:
            stacks = " It keeps stacks whatever --call-graph says." if options.call_graph else ""
            notices.insert(0, f"Sampling with gprofng, not perf: {probe.detail}.{stacks}")
        return notices

    def collect(self, job: Job, window: Window | None = None) -> None:
        _chosen().collect(job, window)


def _chosen() -> perf.Perf | gprofng.Gprofng:
    return perf.COLLECTOR if perf.COLLECTOR.check().works else gprofng.COLLECTOR


COLLECTOR = Sampler()
