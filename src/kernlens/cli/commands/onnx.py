import re
import tempfile
from pathlib import Path

import click

from kernlens.analysis.summary import SummaryOptions
from kernlens.cli import collecting, options, output
from kernlens.cli.commands import summary
from kernlens.cli.inputs import warn_about
from kernlens.errors import KernlensError
from kernlens.model.profile import Profile
from kernlens.readers.load import label_of, load
from kernlens.readers.request import Request

_PATH = click.Path(path_type=Path, readable=False)


@click.command("onnx")
@click.argument("model", type=click.Path(readable=False))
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
@click.option(
    "--shape",
    "shapes",
    metavar="NAME=1x3x224x224",
    multiple=True,
    help="The shape of an input, or the size of a named dimension.",
)
@click.option("--inputs", type=_PATH, metavar="FILE.npz", help="Values for some or all inputs.")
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
    help="Steady runs, which the tables sum. [default: 20]",
)
@click.option("-o", "--output", "out", type=_PATH, metavar="DIR", help="Keep the recording in DIR.")
@collecting.force
@options.kernel_patterns
@options.top
@options.output_format
def command(
    model: str,
    runtime: str,
    models: Path | None,
    folder: Path | None,
    shapes: tuple[str, ...],
    inputs: Path | None,
    seed: int,
    threads: int,
    warmup: int,
    iterations: int,
    out: Path | None,
    force: bool,
    kernel_patterns: tuple[re.Pattern[str], ...],
    top: int | None,
    output_format: str,
) -> None:
    """Run an ONNX model on seeded inputs and profile it.

    MODEL is a file, or part of a name or file name in a registry. Loading and the first run are
    shown apart from the steady runs.

    \b
    Example:
      kernlens onnx model.onnx --shape input_ids=1x128 -o run
      kernlens summary run --by kernel --top 10
      kernlens onnx inception --models models.toml --dir ~/onnx-models
    """
    from kernlens.collectors.onnx import registry, runtimes, signature
    from kernlens.collectors.onnx.collector import ModelCollector, Plan
    from kernlens.collectors.onnx.inputs import prepare
    from kernlens.collectors.onnx.shapes import parse_flags
    from kernlens.collectors.recorder import LaunchFailed, Recorder

    chosen = parse_flags(shapes)
    found = registry.find(model, models, folder)
    runtimes.require(runtime)
    feed = prepare(signature.inputs_of(found.path), chosen, found.shapes, inputs, seed)
    plan = Plan(found.path, feed, runtime, threads, warmup, iterations)

    with tempfile.TemporaryDirectory(prefix="kernlens-") as scratch:
        collector = ModelCollector(plan, Path(scratch))
        recording = out or Path(scratch, "recording")
        recorder = Recorder(recording, collector, collector.command, force=force, show=False)
        for notice in recorder.notices:
            output.note(notice)
        output.note(f"Running {found.name} {1 + warmup + iterations:,} times on {collector.name}.")
        try:
            recorder.launch()
        except LaunchFailed as failed:
            raise KernlensError(collector.failure(failed.outcome)) from failed
        try:
            label = label_of(str(out)) if out else found.name
            profile = _read(recording, label, Request(kernel_patterns=kernel_patterns), bool(out))
        except KernlensError:
            if advice := collector.advice():
                output.warn(advice)
            raise
    warn_about([profile])
    summary.show([profile], output_format, SummaryOptions(top=top))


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
