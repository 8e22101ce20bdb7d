"""Options of the commands that launch a program under a tool."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from kernlens.cli import options
from kernlens.collectors import COLLECTOR_NAMES, collector
from kernlens.collectors.base import Options

if TYPE_CHECKING:
    from kernlens.collectors.job import Collector


class Tool(NamedTuple):
    collector: "Collector"
    options: Options


def _tool(chosen: str, events: tuple[str, ...], **rest: Any) -> Tool:
    names = (event.strip() for group in events for event in group.split(","))
    return Tool(
        collector(chosen), Options(events=tuple(dict.fromkeys(filter(None, names))), **rest)
    )


step = click.option(
    "--step",
    metavar="NAME",
    help="Start a step at each call of this function, or of a module with this class or path.",
)

steps = click.option(
    "--steps",
    type=click.IntRange(min=1),
    metavar="N",
    help="End the program after N steps, not counting the warm-up.",
)

tool = options.bundle(
    "tool",
    _tool,
    chosen=click.option(
        "--with",
        "chosen",
        type=click.Choice(COLLECTOR_NAMES),
        default="onednn",
        metavar="TOOL",
        help=f"One of {', '.join(COLLECTOR_NAMES)}. auto is whichever of torch and ort the "
        "program uses; sampler is the better of perf and gprofng. [default: onednn]",
    ),
    step=step,
    steps=steps,
    delimiter=options.delimiter,
    events=click.option(
        "--events",
        metavar="LIST",
        multiple=True,
        help="Samplers: hardware counters to record too, such as cycles,cache-misses.",
    ),
    rate=click.option(
        "--rate", type=click.IntRange(1, 100_000), metavar="HZ", help="Samplers: samples a second."
    ),
    call_graph=click.option(
        "--call-graph",
        type=click.Choice(["none", "fp", "dwarf"]),
        help="perf: how to find each sample's callers.",
    ),
    cache_sim=click.option(
        "--cache-sim/--no-cache-sim", default=None, help="valgrind: simulate the caches."
    ),
    branch_sim=click.option(
        "--branch-sim/--no-branch-sim", default=None, help="valgrind: simulate branch prediction."
    ),
    tool_arg=click.option(
        "--tool-arg",
        metavar="WORD",
        multiple=True,
        help="One more word for the tool, as it stands. Repeat it for more.",
    ),
)

force = click.option("--force", is_flag=True, help="Replace the recording that is there.")

launches = click.option(
    "--launches",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="Run the program N times, so that compare can tell a change from noise. [default: 1]",
)

words = click.argument(
    "words", metavar="-- CMD...", nargs=-1, required=True, type=click.UNPROCESSED
)


def folder(*, required: bool) -> options.Callback:
    default = "" if required else " [default: a new one in your cache]"
    return click.option(
        "-o",
        "--output",
        "folder",
        type=click.Path(path_type=Path, readable=False),
        required=required,
        metavar="DIR",
        help=f"The folder for the recording.{default}",
    )
