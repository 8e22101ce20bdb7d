"""Checks and times the analysis of GPU traces.

    python benchmarks/devices.py figures PROFILES
    python benchmarks/devices.py peer HTA_PYTHON [TRACE...]
    python benchmarks/devices.py ranks

`figures` checks the files in the folder PROFILES against its expected.json. `peer` races Holistic
Trace Analysis, which needs an environment of its own (`pip install HolisticTraceAnalysis
'pandas<3'`), on each trace or folder of ranks, and on a made-up job. `ranks` reads a made-up job
of 8 ranks and one of 80.
"""

import argparse
import json
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path

import made_up_traces
from harness import KERNLENS, race

import kernlens

TOLERANCE = 0.01
# The figures are rounded to this many ms.
ROUNDING = 1e-4
OF_A_DEVICE = ("kernels", "kernel_ms", "span_ms", "busy_ms", "exposed_communication_ms")
# What it has of our summary, but for stragglers. Its critical path and counters are left out.
HTA = """
import logging, sys, warnings
logging.disable(logging.WARNING)
warnings.simplefilter("ignore")
from hta.trace_analysis import TraceAnalysis
job = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
job.get_temporal_breakdown(visualize=False)
job.get_gpu_kernel_breakdown(visualize=False)
job.get_comm_comp_overlap(visualize=False)
job.get_idle_time_breakdown(ranks=list(job.t.traces), visualize=False)
job.get_cuda_kernel_launch_stats(ranks=list(job.t.traces), visualize=False)
"""


def figures_of(path: Path, expected: dict) -> Iterator[tuple[str, float, float]]:
    """Yield each figure's name, our value and the right one."""
    by = "host_op" if "kernel_ms_by_op" in expected else "op"
    profiles = kernlens.summarize(kernlens.load(path), by=by).to_dict()["profiles"]
    devices = profiles[0]["devices"]
    ours = {name: sum(device[name] for device in devices) for name in OF_A_DEVICE}
    ours |= {"layers": profiles[0]["calls"], "total_ms": profiles[0]["total_ms"]}
    by_op = {row[by]: row.get("device_ms") for row in profiles[-1]["rows"]}
    for name, right in expected.items():
        if name == "devices":
            for device, its in zip(devices, right, strict=True):
                yield from ((f"GPU {device['index']} {key}", device[key], its[key]) for key in its)
        elif name == "kernel_ms_by_op":
            yield from ((op, by_op.get(op, 0), ms) for op, ms in right.items())
        elif name == "kernel_ms_without_op":
            unlinked = (ms for op, ms in by_op.items() if op[0] == "(" and "copies" not in op)
            yield name, sum(unlinked), right
        else:
            yield name, ours[name], right


def figures(options: argparse.Namespace) -> None:
    missed = count = 0
    for file, expected in json.loads((options.profiles / "expected.json").read_text()).items():
        errors = {
            name: max(abs(ours - right) - ROUNDING / 2, 0) / max(right, ROUNDING)
            for name, ours, right in figures_of(options.profiles / file, expected)
        }
        wrong = [name for name, error in errors.items() if error > TOLERANCE]
        print(
            f"{file:40}{len(errors):3} figures, off by {max(errors.values()):.3%} at most", *wrong
        )
        missed, count = missed + len(wrong), count + len(errors)
    print(f"{count - missed} of {count} figures are within {TOLERANCE:.0%}")
    if missed:
        raise SystemExit(1)


def write_job(folder: Path, ranks: int, megabytes: float) -> Path:
    folder.mkdir()
    for rank in range(ranks):
        made_up_traces.write(folder / f"rank-{rank}.json", int(megabytes * 1e6), rank, ranks)
    return folder


def peer(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        job = write_job(Path(scratch, "made-up"), 4, options.megabytes)
        for number, trace in enumerate([*options.traces, job]):
            folder = trace
            if trace.is_file():  # it takes only folders
                (folder := Path(scratch, str(number))).mkdir()
                (folder / trace.name).symlink_to(trace.resolve())
            print(trace.name, flush=True)
            commands = {
                "HTA": shlex.join([options.hta_python, "-c", HTA, str(folder)]),
                "kernlens summary": f"{KERNLENS} summary {shlex.quote(str(folder))}",
            }
            theirs, ours = race(commands, options.rounds).values()
            print(
                f"{theirs.seconds / ours.seconds:.1f}x as fast; "
                f"{theirs.cpu_seconds / ours.cpu_seconds:.1f}x by CPU time"
            )


def ranks(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        jobs = {n: write_job(Path(scratch, str(n)), n, options.megabytes) for n in (8, 80)}
        for flags in ("--jobs 1", ""):
            print(f"{options.megabytes:g} MB a rank, {flags or 'by default'}", flush=True)
            commands = {
                f"{count} ranks": f"{KERNLENS} summary {flags} {shlex.quote(str(folder))}"
                for count, folder in jobs.items()
            }
            few, many = race(commands, options.rounds).values()
            print(
                f"10x the ranks: {many.seconds / few.seconds:.1f}x the time, "
                f"{many.megabytes / few.megabytes:.2f}x the memory"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    parsers = {run: commands.add_parser(run.__name__) for run in (figures, peer, ranks)}
    parsers[figures].add_argument("profiles", type=Path)
    parsers[peer].add_argument("hta_python")
    parsers[peer].add_argument("traces", type=Path, nargs="*")
    for run, megabytes in ((peer, 25), (ranks, 10)):
        parsers[run].add_argument("--megabytes", type=float, default=megabytes, help="of a rank")
        parsers[run].add_argument("--rounds", type=int, default=3)
    for run, its in parsers.items():
        its.set_defaults(run=run)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
