"""How small a loss does `kernlens ab` find by turns, how soon, and is its ratio right?

    python benchmarks/turns.py detection --runs 10          # false alarms, 2% and 10% losses
    python benchmarks/turns.py detection --runs 10 --busy   # twice as many busy processes as cores
    python benchmarks/turns.py kinds --threads 2            # a sleep, a lock and a rare stall
    python benchmarks/turns.py agreement                    # against each script measured alone
    python benchmarks/turns.py peers --runs 3               # hyperfine, torch.utils.benchmark

Steps take about 50 ms. `--already-busy` allows the time of `--busy`, but starts no load of its own.
Needs PyTorch, and hyperfine for `peers`. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
import turns_workload as workload
from torch.utils import benchmark

from kernlens.analysis.significance import judge

STEP_MS = 50
STEPS_IN_A_LAUNCH = 40


class Result(NamedTuple):
    ratio: float
    interval: tuple[float, float]
    verdict: str
    seconds: float
    layer: str | None = None
    other_statistics: str = ""


class Plants:
    """Sizes the model and each loss for this machine, by CPU time on one thread."""

    def __init__(self, threads: int) -> None:
        torch.set_num_threads(1)
        self.threads = threads
        model, x = workload.build(256)
        self.rows = 8 * round(256 * STEP_MS * threads / self._ms(model, x) / 8)

    @staticmethod
    def _ms(module: torch.nn.Module, x: torch.Tensor) -> float:
        times = []
        for _ in range(15):
            started = time.thread_time()
            module(x)
            times.append(1000 * (time.thread_time() - started))
        return statistics.median(times)

    def words(self, kind: str | None, percent: float) -> tuple[str, float] | tuple[()]:
        if not (kind and percent):
            return ()
        if kind == "arithmetic":  # a step is 24 such products
            return kind, round(24 * self.rows * percent / 100)
        ms = STEP_MS * percent / 100
        if kind != "memory":
            return kind, ms
        model, x = workload.build(1, kind, 1 << 21)
        return kind, round((1 << 21) * ms / self._ms(model[workload.PLANTED], x))

    def command(self, plant: tuple, steps: int = 100_000) -> str:
        words = (sys.executable, workload.__file__, self.rows, self.threads, steps, *plant)
        return shlex.join(map(str, words))


@contextmanager
def load(wanted: bool) -> Iterator[None]:
    """Each has a session of its own, or the scheduler may treat them all as one process."""
    count = 2 * len(os.sched_getaffinity(0)) if wanted else 0
    spin = [sys.executable, "-c", f"import os\nwhile os.getppid() == {os.getpid()}: pass"]
    spinners = [subprocess.Popen(spin, start_new_session=True) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def ab(plants: Plants, plant: tuple, seconds: float, turns: bool = True) -> Result:
    steps = 100_000 if turns else STEPS_IN_A_LAUNCH
    words = ["ab", "--with", "auto", plants.command((), steps), plants.command(plant, steps)]
    words += ["--max-time", str(seconds), "--format", "json", *([] if turns else ["--no-turns"])]
    started = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", "kernlens", *words], capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(done.stderr)
    found = json.loads(done.stdout)
    took, top = time.monotonic() - started, found["rows"][0].get("layer")
    old, new = found["baseline"]["steps"], found["candidate"]["steps"]
    others = ", ".join(f"{n} {new[f'{n}_ms'] / old[f'{n}_ms']:.3f}x" for n in ("median", "p95"))
    return Result(found["total_ratio"], found["interval"], found["verdict"], took, top, others)


def tested(old: list[float], new: list[float], started: float) -> Result:
    """A peer gives no verdict, so its samples get the test that `ab` uses for launches."""
    (found,) = judge([(old, new)], risk=0.05, smallest=0.01)
    return Result(found.ratio, found.interval, found.verdict.value, time.monotonic() - started)


def hyperfine(plants: Plants, plant: tuple, seconds: float) -> Result:
    commands = [plants.command(one, STEPS_IN_A_LAUNCH) for one in ((), plant)]
    started = time.monotonic()
    subprocess.run(shlex.split(commands[0]), check=True, stdout=subprocess.DEVNULL)
    runs = max(int((seconds / (time.monotonic() - started) - 1) / 2), 2)
    with tempfile.NamedTemporaryFile() as file:
        words = ["hyperfine", "-N", "--runs", str(runs), "--export-json", file.name, *commands]
        subprocess.run(words, check=True, capture_output=True)
        old, new = (one["times"] for one in json.loads(Path(file.name).read_text())["results"])
    return tested(old, new, started)


def torch_benchmark(plants: Plants, plant: tuple, seconds: float) -> Result:
    started, sides = time.monotonic(), []
    for one in ((), plant):
        model, x = workload.build(plants.rows, *one)
        timer = benchmark.Timer("m(x)", globals={"m": model, "x": x}, num_threads=plants.threads)
        sides.append(timer.blocked_autorange(min_run_time=seconds / 2 - 1).times)
    return tested(*sides, started)


def show(name: str, result: Result) -> Result:
    low, high = result.interval
    print(
        f"  {name:34}{result.ratio:.3f}x ({low:.3f} to {high:.3f})  {result.verdict:13}"
        f"{result.seconds:4.0f} s  {result.layer or '':8}{result.other_statistics}",
        flush=True,
    )
    return result


def seconds_for(percent: float, given: argparse.Namespace) -> float:
    busy = given.busy or given.already_busy
    return given.seconds or (240 if busy else 90) / (2 if percent >= 10 else 1)


def detection(plants: Plants, given: argparse.Namespace) -> Iterator[bool]:
    for percent in given.percents:
        plant, seconds = plants.words("arithmetic", percent), seconds_for(percent, given)
        found = [show(f"{percent:g}%", ab(plants, plant, seconds)) for _ in range(given.runs)]
        time_taken = f"median {statistics.median(one.seconds for one in found):.0f} s"
        if percent:
            right = sum(
                one.verdict == "worse" and one.layer == str(workload.PLANTED) for one in found
            )
            print(f"{percent:g}%: found with its layer in {right} of {given.runs}, {time_taken}")
            yield right >= 0.9 * given.runs
        else:
            alarms = sum(one.verdict in ("worse", "better") for one in found)
            holds = sum(one.interval[0] <= 1 <= one.interval[1] for one in found)
            print(f"identical: {alarms} false alarms in {given.runs}, {holds} hold 1, {time_taken}")
            yield alarms <= 0.05 * given.runs and holds >= 0.9 * given.runs


def kinds(plants: Plants, given: argparse.Namespace) -> Iterator[bool]:
    for kind in ("sleep", "lock", "stall"):
        for _ in range(given.runs):
            found = ab(plants, plants.words(kind, 10), seconds_for(10, given))
            yield show(f"{kind}, about 10%", found).verdict == "worse"


def agreement(plants: Plants, given: argparse.Namespace) -> Iterator[bool]:
    planted = {kind: plants.words(kind, 20) for kind in ("arithmetic", "memory")}
    alone: dict[str | None, list[float]] = {kind: [] for kind in (None, *planted)}
    started = time.monotonic()
    for _ in range(4 * given.runs):
        for kind, times in alone.items():
            command = shlex.split(plants.command(planted.get(kind, ()), 2 * STEPS_IN_A_LAUNCH))
            times.append(float(subprocess.check_output(command)))
        print("  alone:", *(f"{k or 'plain'} {t[-1]:.2f} ms" for k, t in alone.items()), flush=True)
    for kind, plant in planted.items():
        quiet = show(f"{kind}, each alone", tested(alone[None], alone[kind], started)).interval
        turns = show(f"{kind}, by turns", ab(plants, plant, seconds_for(2, given))).interval
        yield turns[0] <= quiet[1] and quiet[0] <= turns[1]


TOOLS = {
    "turns": ab,
    "no-turns": lambda *words: ab(*words, turns=False),
    "hyperfine": hyperfine,
    "torch.utils.benchmark": torch_benchmark,
}


def peers(plants: Plants, given: argparse.Namespace) -> Iterator[bool]:
    table = [f"| Tool | {' | '.join(f'{p:g}%' for p in given.percents)} |"]
    table.append("| --- " * (len(given.percents) + 1) + "|")
    for name in given.tools:
        tool, cells = TOOLS[name], []
        for percent in given.percents:
            plant, seconds = plants.words("arithmetic", percent), seconds_for(percent, given)
            label = f"{name}, {percent:g}%"
            found = [show(label, tool(plants, plant, seconds)) for _ in range(given.runs)]
            flags = ("worse",) if percent else ("worse", "better")
            ratios = [one.ratio for one in found]
            cells.append(
                f"{sum(one.verdict in flags for one in found)} of {given.runs} flagged, "
                f"{min(ratios):.3f} to {max(ratios):.3f}x"
            )
        table.append(f"| {name} | {' | '.join(cells)} |")
    print("\n".join(table))
    yield True


def main() -> None:
    parts = {part.__name__: part for part in (detection, kinds, agreement, peers)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--percents", type=float, nargs="+", default=[0, 2, 10])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS), help="for peers")
    parser.add_argument("--seconds", type=float, help="for each run, in place of the target's")
    busy = parser.add_mutually_exclusive_group()
    busy.add_argument("--busy", action="store_true", help="start the busy processes")
    busy.add_argument("--already-busy", action="store_true", help="they are already running")
    given = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    plants = Plants(given.threads)
    with load(given.busy):
        met = list(parts[given.part](plants, given))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
