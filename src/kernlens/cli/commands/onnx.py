from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kernlens.analysis.compare.comparison import Comparison
from kernlens.analysis.selection import Selection
from kernlens.analysis.summary import DEFAULT_GROUPING, SummaryOptions
from kernlens.cli import collecting, options, output
from kernlens.cli.commands import ab, summary
from kernlens.cli.comparing import Comparing
from kernlens.cli.inputs import warn_about
from kernlens.errors import KernlensError
from kernlens.model.profile import Profile
from kernlens.readers.load import label_of, load
from kernlens.readers.request import Request

if TYPE_CHECKING:
    from kernlens.collectors.onnx.plan import Plan

_PATH = click.Path(path_type=Path, readable=False)
_OTHER_INPUTS = "The models take different inputs, so their outputs are not compared."

shapes = click.option(
    "--shape",
    "shapes",
    metavar="NAME=1x3x224x224",
    multiple=True,
    help="The shape of an input, or the size of a named dimension.",
)
inputs = click.option(
    "--inputs", type=_PATH, metavar="FILE.npz", help="Values for some or all inputs."
)


@click.command("onnx")
@click.argument("model", type=click.Path(readable=False))
@click.argument("other", required=False, type=click.Path(readable=False))
@click.option(
    "--runtime",
    type=click.Choice(["ort", "ggml"]),
    default="ort",
    help="ONNX Runtime, by its own profile, or onnxruntime-ggml, sampled. [default: ort]",
)
@click.option(
    "--models",
    type=_PATH,
    metavar="FILE",
    help="A registry of names, files and shapes. [default: models.toml in --dir, or here]",
)
@click.option(
    "--dir",
    "folder",
    type=_PATH,
    envvar="ONNX_DIR",
    metavar="DIR",
    help="Where the model files are. [default: $ONNX_DIR, else beside the registry]",
)
@shapes
@inputs
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    default=0,
    metavar="N",
    help="Seeds the values of the other inputs. [default: 0]",
)
@click.option(
    "--threads",
    type=click.IntRange(1, 4096),
    default=1,
    envvar="N_THREADS",
    show_envvar=True,
    metavar="N",
    help="Threads within an op; 1 unless set.",
)
@click.option(
    "--optimization",
    "levels",
    type=click.Choice(["off", "basic", "extended", "all"]),
    multiple=True,
    help="How far to optimise the graph. Give it twice to compare two. [default: all]",
)
@click.option(
    "--provider",
    "providers",
    metavar="NAME",
    multiple=True,
    help="The execution provider, such as openvino. Give it twice to compare two. [default: cpu]",
)
@click.option(
    "--warmup",
    type=click.IntRange(min=0),
    default=2,
    metavar="N",
    help="Runs to leave out after the first. [default: 2]",
)
@click.option(
    "--iterations",
    type=click.IntRange(min=1),
    default=20,
    metavar="N",
    help="Steady runs, which the tables sum. [default: 20; for two models, by the clock]",
)
@click.option(
    "--launches",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="Run each model in N processes. [default: 1; for two models, until the result is clear]",
)
@ab.max_time
@click.option(
    "--fail-on",
    type=options.Number(min=0),
    metavar="PERCENT",
    help="Exit 1 if OTHER, or a node with 1% of its time, is worse by more than this.",
)
@click.option("--strict", is_flag=True, help="With --fail-on, also exit 1 if the gate is unproven.")
@options.by
@options.depth
@click.option("-o", "--output", "out", type=_PATH, metavar="DIR", help="Keep the recording in DIR.")
@collecting.force
@options.kernel_patterns
@options.top
@options.output_format
def command(
    model: str,
    other: str | None,
    runtime: str,
    models: Path | None,
    folder: Path | None,
    shapes: tuple[str, ...],
    inputs: Path | None,
    seed: int,
    threads: int,
    levels: tuple[str, ...],
    providers: tuple[str, ...],
    warmup: int,
    iterations: int,
    launches: int | None,
    max_time: float | None,
    fail_on: float | None,
    strict: bool,
    by: tuple[str, ...],
    depth: int | None,
    out: Path | None,
    force: bool,
    kernel_patterns: tuple[re.Pattern[str], ...],
    top: int | None,
    output_format: str,
) -> None:
    """Profile an ONNX model on seeded inputs, or compare two.

    MODEL is a file, or part of a name or file name in a registry. Loading and the first run are
    shown apart from the steady runs. With OTHER, the two take turns on the same inputs, as in
    `ab`, and their outputs are compared too.

    \b
    Example:
      kernlens onnx model.onnx --shape input_ids=1x128 -o run
      kernlens onnx model.onnx model_int8.onnx --shape input_ids=1x128
      kernlens onnx inception --models models.toml --dir ~/onnx-models
    """
    from kernlens.collectors.onnx import registry, runtimes, signature
    from kernlens.collectors.onnx.inputs import prepare, shared
    from kernlens.collectors.onnx.plan import Plan
    from kernlens.collectors.onnx.shapes import parse_flags

    sides = max(2 if other else 1, len(levels), len(providers))
    _check_flags(sides, runtime, launches)
    chosen = parse_flags(shapes)
    found = [registry.find(name, models, folder) for name in filter(None, (model, other))]
    runtimes.require(runtime)
    feed = prepare(signature.inputs_of(found[0].path), chosen, found[0].shapes, inputs, seed)
    levels, providers = levels or ("all",), providers or ("cpu",)
    plan = Plan(found[0].path, feed, runtime, threads, warmup, iterations, levels[0], providers[0])
    if sides == 1:
        request = Request(kernel_patterns=kernel_patterns)
        profile = _profile(plan, found[0].name, launches or 1, request, out, force)
        warn_about([profile])
        grouping = SummaryOptions(by or DEFAULT_GROUPING, top=top, depth=depth)
        summary.show([profile], output_format, grouping)
        return
    wanted = signature.inputs_of(found[-1].path)
    same = shared(feed, wanted)
    second = replace(
        plan,
        model=found[-1].path,
        feed=same or prepare(wanted, chosen, found[-1].shapes, inputs, seed),
        optimization=levels[-1],
        provider=providers[-1],
        iterations=iterations if _given("iterations") else 0,
    )
    comparing = Comparing(
        1.5, None, fail_on, "none", None, top, False, output_format, by, depth, strict
    )
    _compare((plan, second), bool(same), launches, max_time, comparing, out, force)


def _given(name: str) -> bool:
    source = click.get_current_context().get_parameter_source(name)
    return source is click.core.ParameterSource.COMMANDLINE


def _check_flags(sides: int, runtime: str, launches: int | None) -> None:
    if sides > 2:
        raise KernlensError("Give --optimization and --provider once, or twice to compare two.")
    if runtime == "ggml" and _given("providers"):
        raise KernlensError("--runtime ggml is a provider itself. Leave --provider out.")
    if sides == 1:
        if name := next(filter(_given, ("fail_on", "strict", "max_time")), None):
            flag = name.replace("_", "-")
            raise KernlensError(f"--{flag} is for comparing. Name a second model.")
    elif runtime == "ggml":
        raise KernlensError(
            "ggml has no nodes to compare by turns. Record each model with -o and --launches, "
            "and pass both folders to `kernlens compare`."
        )
    elif _given("warmup"):
        raise KernlensError("Two models find their own warm-up. Leave --warmup out.")
    elif launches == 1:
        raise KernlensError("One launch can't tell a change from noise. Pass --launches 2 or more.")


def _profile(
    plan: Plan, name: str, launches: int, request: Request, out: Path | None, force: bool
) -> Profile:
    from kernlens.collectors.onnx.collector import ModelCollector
    from kernlens.collectors.recorder import LaunchFailed, Recorder

    with tempfile.TemporaryDirectory(prefix="kernlens-") as scratch:
        collector = ModelCollector(plan, Path(scratch))
        recording = out or Path(scratch, "recording")
        recorder = Recorder(recording, collector, collector.command, force=force, show=False)
        for notice in recorder.notices:
            output.note(notice)
        runs = 1 + plan.warmup + plan.iterations
        each = f", in each of {launches:,} launches" if launches > 1 else ""
        output.note(f"Running {name} {runs:,} times on {collector.name}{each}.")
        try:
            for _ in range(launches):
                recorder.launch()
        except LaunchFailed as failed:
            raise KernlensError(collector.failure(failed.outcome)) from failed
        try:
            return _read(recording, label_of(str(out)) if out else name, request, bool(out))
        except KernlensError:
            if advice := collector.advice():
                output.warn(advice)
            raise


def _compare(
    plans: Sequence[Plan],
    same_inputs: bool,
    launches: int | None,
    max_time: float | None,
    comparing: Comparing,
    out: Path | None,
    force: bool,
) -> None:
    from kernlens.collectors.base import Options
    from kernlens.collectors.onnx.loop import ModelLoop
    from kernlens.experiments import outputs
    from kernlens.experiments.arms import Arm
    from kernlens.experiments.trial import Trial
    from kernlens.experiments.turns.pairs import Pairs

    with ab.workplace(out) as root, ab.workplace(None) as scratch:
        arms, saved = [], [scratch / f"outputs-{label}" for label in ab.LABELS]
        for label, plan, kept in zip(ab.LABELS, plans, saved, strict=True):
            loop = ModelLoop(plan, scratch / label)
            saving = Options(extensions=outputs.settings(kept, seed=True))
            title = f"the {label} model ({plan.model.name})"
            place = root / label
            arms.append(
                Arm(label, title, loop, loop.command, saving, place, force=force, temporary=not out)
            )

        def add_outputs(comparison: Comparison) -> None:
            found = outputs.differences(*saved) if same_inputs else []
            comparison.extra["output_differences"] = [one.to_dict() for one in found]
            comparison.causes += outputs.sentences(found) if same_inputs else [_OTHER_INPUTS]

        pairs = Pairs(arms, plans[1].iterations or None, endless=True)
        trial = Trial(arms, comparing.options(Selection()), ab.Progress(), pairs)
        ab.decide(trial, launches, max_time, comparing, add_outputs)


def _read(recording: Path, label: str, request: Request, kept: bool) -> Profile:
    """Read it as `summary` would, but let no message name a file that is about to be deleted."""
    from kernlens.experiments.arms import rename_files

    try:
        profile = load([str(recording)], label, request)
    except KernlensError as error:
        place, _, cause = str(error).partition(": ")
        if kept or not Path(place).is_relative_to(recording):
            raise
        raise KernlensError(f"{label}: {cause}") from error
    if not kept:
        profile.path = None
        rename_files(profile, recording, label)
    return profile
