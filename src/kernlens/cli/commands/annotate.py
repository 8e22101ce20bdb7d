import os
import sys
from dataclasses import replace
from pathlib import Path

import click

from kernlens.analysis.annotate.sources import SourceSearch
from kernlens.analysis.selection import Selection
from kernlens.cli import following, options, output
from kernlens.cli.inputs import Inputs
from kernlens.errors import KernlensError
from kernlens.model.profile import Detail
from kernlens.readers.request import Request
from kernlens.readers.source import Source
from kernlens.registry import FILE_FORMATS, module
from kernlens.source_code import looks_like_source


def _search(source_dirs: tuple[Path, ...], path_maps: tuple[str, ...]) -> SourceSearch:
    mappings = []
    for argument in path_maps:
        old, _, new = argument.partition("=")
        if not old or not new:
            raise KernlensError(f"--path-map {argument}: write it as OLD=NEW, such as /build=src.")
        mappings.append((old, os.path.expanduser(new)))  # noqa: PTH111 - a shell leaves this ~
    return SourceSearch(mappings=tuple(mappings), folders=source_dirs)


source_search = options.bundle(
    "search",
    _search,
    source_dirs=click.option(
        "--source-dir",
        "source_dirs",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        metavar="DIR",
        multiple=True,
        help="Look for sources here, by the ends of their recorded paths.",
    ),
    path_maps=click.option(
        "--path-map",
        "path_maps",
        metavar="OLD=NEW",
        multiple=True,
        help="Sources that were built under OLD are now under NEW.",
    ),
)


@click.command("annotate")
@options.inputs
@source_search
@click.option(
    "--function",
    "functions",
    metavar="NAME",
    multiple=True,
    help="Only this function, or else those with NAME in their name.",
)
@options.selection
@click.option(
    "--context",
    type=click.IntRange(min=0),
    default=3,
    metavar="N",
    help="Lines to show around those with a cost. [default: 3]",
)
@click.option(
    "--show", "events", metavar="EVENTS", multiple=True, help="Events to show. [default: Ir,D1mr]"
)
@click.option("--sort", metavar="EVENT", help="Rank by this event. [default: the first of --show]")
@click.option(
    "--threshold",
    type=options.Number(0, 100),
    metavar="PERCENT",
    help="Leave out functions under this share. [default: 0.1]",
)
@options.top
@options.output_format
def command(
    inputs: Inputs,
    search: SourceSearch,
    functions: tuple[str, ...],
    selection: Selection,
    context: int,
    events: tuple[str, ...],
    sort: str | None,
    threshold: float | None,
    top: int | None,
    output_format: str,
) -> None:
    """Show the cost beside each source line, the costliest first.

    Takes INPUT [SOURCE]... The INPUT is from `profile`, a PyTorch trace with stacks, Cachegrind,
    Callgrind or perf; give a simulated and a sampled one to see counts beside real time. A SOURCE
    is a source file: only its lines are shown, and it stands in for the recorded file of that name.

    \b
    Example:
      kernlens profile -o run -- python infer.py
      kernlens annotate run
      kernlens record --with cachegrind -o sim -- ./cnn 5
      kernlens annotate sim --function matvec --show Ir,D1mr,Bcm
      kernlens annotate cachegrind.out.1234 perf-recording src/cnn.c
    """
    from kernlens.analysis.annotate.build import AnnotateOptions, annotate
    from kernlens.render.views import annotate as render

    given = bool(inputs.labelled)
    sources = [path for i, path in enumerate(inputs.paths) if _is_source(path, given or i > 0)]
    inputs = replace(inputs, paths=tuple(path for path in inputs.paths if path not in sources))
    if sources and not inputs.paths and not given:
        raise KernlensError(
            f"{sources[0]} is a source file. Name a recording or a profile before it, "
            "or - for standard input."
        )
    search = replace(search, files=tuple(map(Path, sources)))
    show = options.names(events)
    chosen = AnnotateOptions(search, context, functions, selection, show, sort, top, threshold)
    profiles = inputs.load(Detail.LINES)
    result = annotate(profiles, chosen)
    if output_format == "table":
        # In a pipe a line of source stays whole beside its counts, for grep.
        screen, fold = output.screen(sys.stdout), sys.stdout.isatty()
        output.write_lines(render.terminal_lines(result, screen, fold=fold))
        output.suggest(following.after_annotate(profiles, inputs.flags, bool(functions or sources)))
        return
    if output_format != "markdown":
        notes = (listing.source.note for entry in result.functions for listing in entry.listings)
        for note in dict.fromkeys(filter(None, notes)):
            output.warn(note)
    output.emit(output_format, result, lambda: render.blocks(result))


def _is_source(path: str, after_input: bool) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113 - unlike Path.is_file, it never raises
        return False
    if not after_input and not looks_like_source(Path(path)):
        return False
    with Source(Path(path), Request()) as source:
        return not any(module(entry.reader).detect(source.head) for entry in FILE_FORMATS)
