"""The phrases that the rules share."""

import heapq
from operator import itemgetter

from kernlens.analysis.findings.finding import Finding
from kernlens.analysis.findings.survey import Stakes, Survey, stake
from kernlens.model.sites import Kernel
from kernlens.units import amount

_NAMED = 3


def finding(id: str, stakes: Stakes, evidence: str, cause: str, advice: str) -> Finding:
    ids = tuple(kernel.id for kernel, _ in heapq.nlargest(_NAMED, stakes, key=itemgetter(1)))
    return Finding(id, stake(stakes), evidence, cause, advice, ids)


def worst(stakes: Stakes) -> Kernel:
    return max(stakes, key=itemgetter(1))[0]


def named(kernel: Kernel) -> str:
    what = " ".join(filter(None, (kernel.op, kernel.node or kernel.shape)))
    return f"{kernel.id} ({what})"


def ms(value: float) -> str:
    return f"{amount(value)} ms"


def share(survey: Survey, stakes: Stakes) -> str:
    """Return "12.5 ms (40% of the time)"."""
    time = stake(stakes)
    return f"{ms(time)} ({time / survey.total:.0%} of the time)"


def setting(survey: Survey, *names: str) -> str | None:
    """Return the first of the variables that a recording shows as set, with its value."""
    environment = survey.run.environment
    return next((f"{name}={environment[name]}" for name in names if environment.get(name)), None)
