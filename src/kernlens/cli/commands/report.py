"""`kernlens report`."""

from pathlib import Path

import click

from kernlens import files
from kernlens.analysis.annotate.sources import SourceSearch
from kernlens.analysis.selection import Selection
from kernlens.cli import options, output
from kernlens.cli.commands.annotate import source_search
from kernlens.cli.comparing import threshold
from kernlens.cli.destination import opened, require_usable
from kernlens.cli.inputs import Inputs
from kernlens.errors import KernlensError
from kernlens.model.profile import Detail


@click.command("report")
@options.inputs
@click.option(
    "-o",
    "--output",
    "path",
    metavar="FILE.html",
    type=click.Path(allow_dash=True, readable=False, path_type=Path),
    required=True,
    help="The page to write.",
)
@options.baseline
@threshold
@click.option("--metric", metavar="NAME", help="What to show, such as D1mr. [default: time, or Ir]")
@options.selection
@options.top
@options.device_peak
@source_search
def command(
    inputs: Inputs,
    path: Path,
    baseline: str | None,
    thresh: float,
    metric: str | None,
    selection: Selection,
    top: int | None,
    device_peak: tuple[float | None, float | None] | None,
    search: SourceSearch,
) -> None:
    """Write one offline HTML page to attach to a bug report.

    With several inputs, each is compared with the baseline. INPUT can also be the folder of
    `tune -o`.

    \b
    Example:
      kernlens report run.log -o report.html
      kernlens report old.log new.log -o report.html
    """
    from kernlens.analysis.compare.comparison import CompareOptions
    from kernlens.experiments.tuning.result import NAME
    from kernlens.render.html import page
    from kernlens.render.html.report import analyse, of_tuning

    if folder := _tuning_among(inputs):
        files.protect([folder / NAME])
    require_usable(path, inputs, fit_for_terminal=False)
    chosen = CompareOptions(thresh, metric, selection, top=top)
    if folder:
        report = of_tuning(folder, chosen, search)
    else:
        first = inputs.baseline_label(baseline)
        profiles = sorted(inputs.load(Detail.ALL), key=lambda profile: profile.label != first)
        report = analyse(profiles, chosen, search, device_peak)
    for refusal in report.refusals:
        output.warn(f"Not compared: {refusal}")
    html = page.render(report)
    with opened(path) as out:
        out.write(html)
    if str(path) != "-":
        output.note(f"Wrote {path} ({len(html) / 1e6:.1f} MB).")
    if report.holds_source:
        output.note("The page holds source code around the hot lines: check before you share it.")


def _tuning_among(inputs: Inputs) -> Path | None:
    from kernlens.experiments.tuning.result import is_tuning

    paths = [Path(path) for paths in inputs.by_label().values() for path in paths]
    folder = next(filter(is_tuning, paths), None)
    if folder and len(paths) > 1:
        raise KernlensError(
            f"{folder} is the result of `kernlens tune`, which gets a page of its own. Name it "
            f"alone, or name a recording in it, such as {folder / 'profile'}."
        )
    return folder
