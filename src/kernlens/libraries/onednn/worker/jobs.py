"""What a worker does once its library is loaded."""

import re
from contextlib import ExitStack, suppress

from kernlens.libraries.onednn.plan.model import (
    Arg,
    Buffer,
    Call,
    Engine,
    Plan,
    Tensor,
    Unsupported,
)
from kernlens.libraries.onednn.worker import accuracy, bounds, timing
from kernlens.libraries.onednn.worker.dnnl import Scope
from kernlens.libraries.onednn.worker.instance import Instance
from kernlens.libraries.onednn.worker.session import Session
from kernlens.libraries.reproducing.jobs import Job, Loaded, Outcome


def carry_out(session: Session, job: Job) -> None:
    session.send(_describe(session))
    if job.sequence is not None:
        _run_sequence(session, job, job.sequence)
        return
    for number, plan in job.plans.items():
        session.busy_with(number)
        try:
            outcome = _run_one(session, job, number, plan)
        except (Unsupported, MemoryError, OSError) as refusal:
            outcome = _refused(number, refusal)
        session.send(outcome)


def _describe(session: Session) -> Loaded:
    """Read the header, which the library prints ahead of its first line."""
    dnnl = session.dnnl
    dnnl.c.dnnl_set_verbose(1)
    with suppress(Unsupported), Scope(dnnl) as scope:
        one = Tensor("one", (1,), "f32", "a")
        Instance(scope, _copy_of(one)).prepare().run()
    dnnl.c.dnnl_set_verbose(0)
    header = session.log.take()
    isa = re.search("cpu,isa:(.+)", header)
    runtime = re.search(r"cpu,runtime:([^,\n]+)(?:,nthr:(\d+))?", header)
    threads = int(runtime[2]) if runtime and runtime[2] else None
    return Loaded(dnnl.version, isa[1] if isa else None, threads, runtime[1] if runtime else None)


def _copy_of(tensor: Tensor) -> Plan:
    buffers = Buffer("src", Arg.of("SRC")), Buffer("dst", Arg.of("DST"), "output")
    return Plan(Call("reorder", (tensor, Engine(), tensor, Engine())), buffers)


def _run_one(session: Session, job: Job, number: int, plan: Plan) -> Outcome:
    if job.check == "bounds":
        return bounds.check(session, number, plan, job.outputs)
    if job.check == "accuracy":
        return accuracy.check(session, number, plan, job.outputs)
    with Scope(session.dnnl, plan.engine, plan.engine_index) as scope:
        instance = Instance(scope, plan).prepare()
        (outcome,) = timing.measure(session, [(number, instance)], job.repeat)
    outcome.message = _zeros_note(instance)
    return outcome


def _run_sequence(session: Session, job: Job, order: tuple[int, ...]) -> None:
    instances: dict[int, Instance] = {}
    refusals: dict[int, Outcome] = {}
    with ExitStack() as stack:
        for number, plan in job.plans.items():
            session.busy_with(number)
            try:
                scope = stack.enter_context(Scope(session.dnnl, plan.engine, plan.engine_index))
                instance = Instance(scope, plan).prepare()
                instance.run()
                instances[number] = instance
            except (Unsupported, MemoryError) as refusal:
                refusals[number] = _refused(number, refusal)
        calls = [(number, instances[number]) for number in order if number in instances]
        timed = iter(timing.measure(session, calls, job.repeat) if calls else ())
        for number in order:
            outcome = refusals.get(number) or next(timed)
            if number in instances:
                outcome.message = _zeros_note(instances[number])
            session.send(outcome)
        stack.pop_all()  # the process ends here


def _refused(number: int, refusal: Exception) -> Outcome:
    if isinstance(refusal, OSError):
        return Outcome(number, "unsupported", f"the system refused: {refusal.strerror}")
    return Outcome(number, "unsupported", str(refusal) or "it is too large: memory ran out")


def _zeros_note(instance: Instance) -> str | None:
    names = ", ".join(instance.unfilled)
    return f"{names} held zeros: the library cannot convert seeded values to it" if names else None
