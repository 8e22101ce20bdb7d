from __future__ import annotations

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kernlens.cli import collecting, options, output
from kernlens.cli.commands import ab, onnx
from kernlens.errors import KernlensError
from kernlens.files import whole_folder
from kernlens.units import ratio

if TYPE_CHECKING:
    from kernlens.collectors.job import Collector
    from kernlens.experiments.tuning.result import Attempt, Tuning
    from kernlens.process import Command

_MODEL_FILES = (".onnx", ".ort")
_RECORDINGS = ("profile", "old", "new")


@click.command("tune")
@click.option(
    "--tolerance",
    type=options.Number(0, 1, min_open=True),
    metavar="X",
    help="Also try lower precision, if no output moves by more than X of its largest value.",
)
@click.option("--only", metavar="IDS", multiple=True, help="Try only these remedies.")
@click.option("--skip", metavar="IDS", multiple=True, help="Don't try these remedies.")
@click.option(
    "--max-time",
    type=options.Number(0, 1e6, min_open=True),
    default=260,
    metavar="SECONDS",
    help="How long to search. A winner still gets three rounds to confirm it. [default: 260]",
)
@ab.timeout
@collecting.step
@onnx.shapes
@onnx.inputs
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(path_type=Path, readable=False),
    metavar="DIR",
    help="Keep the result, its recordings and a page in DIR.",
)
@collecting.force
@options.output_format
@click.argument("words", metavar="-- CMD... | MODEL.onnx", nargs=-1, required=True)
def command(
    tolerance: float | None,
    only: tuple[str, ...],
    skip: tuple[str, ...],
    max_time: float,
    timeout: float | None,
    step: str | None,
    shapes: tuple[str, ...],
    inputs: Path | None,
    folder: Path | None,
    force: bool,
    output_format: str,
    words: tuple[str, ...],
) -> None:
    """Try settings on the unedited script, and prove the best.

    It runs CMD many times, each time for a few steps and with another remedy, and checks that the
    model's outputs stay the same. It prints what to paste, and never edits your files.

    \b
    Example:
      kernlens tune -- python infer.py
      kernlens tune --tolerance 0.01 --skip compile -o tuned -- python infer.py
      kernlens tune model.onnx --shape input_ids=1x128
    """
    from kernlens.experiments.tuning.heats import Subject
    from kernlens.experiments.tuning.search import Search
    from kernlens.render.views.tune import blocks

    remedies = _chosen(options.names(only), options.names(skip))
    interrupted = False
    with tempfile.TemporaryDirectory(prefix="kernlens-tune-") as temporary:
        scratch = Path(temporary)
        collector, program = _program(words, shapes, inputs, scratch)
        subject = Subject(collector, program, step, timeout, scratch)
        with _kept(folder, force) if folder else nullcontext(scratch) as root:
            output.note(
                f"This runs the program many times, for up to about {max_time:,.0f} s, and ends "
                "it after a few steps each time. Whatever it writes before then, it writes again."
            )
            search = Search(
                subject,
                remedies,
                bool(only),
                tolerance,
                max_time,
                root,
                bool(folder),
                _Progress(),
                shlex.join(words),
            )
            try:
                tuning = search.run()
            except KeyboardInterrupt:
                if (partial := search.so_far()) is None:
                    raise
                tuning, interrupted = partial, True
            if folder:
                _save(tuning, root)
    arguments = [*words, *_model_flags(shapes, inputs)] if _is_model(words) else ["--", *words]
    following = _following(tuning, folder, [*(["--step", step] if step else []), *arguments])
    output.emit(output_format, tuning, lambda: blocks(tuning), following)
    if folder:
        _write_page(folder)
    if interrupted:
        raise KeyboardInterrupt


def _chosen(only: tuple[str, ...], skip: tuple[str, ...]) -> list[str]:
    from kernlens.experiments.tuning.remedies import REMEDIES

    # As printed, `threads=2` is one value of a remedy.
    wanted, unwanted = ([n.partition("=")[0].replace("_", "-") for n in x] for x in (only, skip))
    if unknown := [name for name in (*wanted, *unwanted) if name not in REMEDIES]:
        raise KernlensError(f"There is no remedy {unknown[0]}. Choose from: {', '.join(REMEDIES)}.")
    if chosen := [name for name in dict.fromkeys(wanted or REMEDIES) if name not in unwanted]:
        return chosen
    raise KernlensError("--skip leaves no remedy to try. Skip fewer.")


def _program(
    words: tuple[str, ...], shapes: tuple[str, ...], inputs: Path | None, scratch: Path
) -> tuple[Collector, Command]:
    from kernlens.collectors.probing import AUTO
    from kernlens.process import Command

    # One word that is not a file is a whole line in quotes, as `ab` takes it.
    quoted = len(words) == 1 and " " in words[0] and not os.path.lexists(words[0])
    if quoted or not _is_model(words):
        if shapes or inputs:
            raise KernlensError("--shape and --inputs are for a model file. A script has its own.")
        return AUTO, Command.parse(words[0]) if quoted else Command.of(words)
    from kernlens.collectors.onnx import registry, runtimes, signature
    from kernlens.collectors.onnx.inputs import prepare
    from kernlens.collectors.onnx.loop import ModelLoop
    from kernlens.collectors.onnx.plan import Plan
    from kernlens.collectors.onnx.shapes import parse_flags

    found = registry.find(words[0], None, None)
    runtimes.require("ort")
    feed = prepare(signature.inputs_of(found.path), parse_flags(shapes), found.shapes, inputs, 0)
    for warning in feed.warnings:
        output.warn(warning)
    loop = ModelLoop(Plan(found.path, feed, "ort", threads=0), scratch / "model")
    return loop, loop.command


def _is_model(words: tuple[str, ...]) -> bool:
    return len(words) == 1 and words[0].lower().endswith(_MODEL_FILES)


def _model_flags(shapes: tuple[str, ...], inputs: Path | None) -> list[str]:
    return [*(f"--shape={shape}" for shape in shapes), *([f"--inputs={inputs}"] if inputs else [])]


@contextmanager
def _kept(folder: Path, force: bool) -> Iterator[Path]:
    """An earlier result stays whole until there is one to put in its place."""
    from kernlens.experiments.tuning.result import is_tuning

    if folder.is_dir() and any(folder.iterdir()) and not is_tuning(folder):
        raise KernlensError(
            f"{folder} is not empty and is not from `tune`, so not even --force replaces it. "
            "Choose a new or empty folder."
        )
    with whole_folder(folder, force=force) as draft:
        yield draft
        for name in _RECORDINGS:
            shutil.rmtree(folder / name, ignore_errors=True)


def _save(tuning: Tuning, root: Path) -> None:
    from kernlens.experiments.tuning.result import save

    save(tuning, root)
    for name in () if tuning.best else _RECORDINGS[1:]:
        shutil.rmtree(root / name, ignore_errors=True)


def _write_page(folder: Path) -> None:
    from kernlens.render.html.page import write_tuning

    write_tuning(folder)
    output.note(f"Saved in {folder}, with a page: {folder / 'report.html'}")


def _following(tuning: Tuning, folder: Path | None, arguments: list[str]) -> Iterator[list[str]]:
    if folder and tuning.best:
        yield ["compare", str(folder / "old"), str(folder / "new")]
    elif folder:
        yield ["summary", str(folder / "profile")]
    untried = [one.id for one in tuning.trials if "--tolerance" in (one.reason or "")]
    if any(one.status == "skipped" and one.id in untried for one in tuning.trials):
        yield ["tune", "--tolerance", "0.01", *arguments]
    elif not folder:
        yield ["profile" if "--" in arguments else "onnx", *arguments]


class _Progress(ab.Progress):
    def starting(self, candidate: str) -> None:
        if sys.stderr.isatty():
            output.note(f"Starting {candidate}")

    def tried(self, attempt: Attempt) -> None:
        speed = f"{ratio(1 / attempt.ratio)} as fast" if attempt.ratio else attempt.status
        output.note(f"{attempt.id}: {speed}{f'. {attempt.reason}' if attempt.reason else ''}")
