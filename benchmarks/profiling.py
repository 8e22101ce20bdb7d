"""Is `kernlens profile` right about a step, and what does it cost beside its peers?

    python benchmarks/profiling.py                       # every part, on every model
    python benchmarks/profiling.py --part run --model minilm --rounds 3

  run       a 20 s script, bare and profiled: the step against its stopwatch, and the whole time
  untraced  steps with and without the probe's wrapper, by turns in one process
  flat      memory and the recording's size from 100 steps to 100,000, on a small model
  peers     torch.profiler with stacks, and py-spy, on a short run of the same scripts

Needs PyTorch, transformers and py-spy, and downloads the models. Exits 1 if a target is missed.
"""

import argparse
import json
import re
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from harness import KERNLENS, Measurement, measure

SCRIPTS = Path(__file__).parents[1] / "tests/fixtures/workloads/models"
PY_SPY = Path(sys.executable).with_name("py-spy")
SHORT_STEPS = 40
# One step of each script, in the script's own names.
MODELS = {
    "minilm": "model(input_ids=ids, attention_mask=mask)",
    "resnet50": "model(image)",
    "distilgpt2": "model(prompt.input_ids[:, :1])",
}

# Two launches differ by more than 1% on their own, so both kinds of step share a process.
BY_TURNS = """
import runpy, statistics, sys, time, torch
script, step, seconds = sys.argv[1], compile(sys.argv[2], "step", "eval"), float(sys.argv[3])
sys.argv[1:] = ["25"]  # past the steps that are traced closely
names = runpy.run_path(script)
probed = torch.nn.Module.__call__
calls, ratios, end = [probed, probed.__wrapped__], [], time.perf_counter() + seconds
with torch.no_grad():
    while time.perf_counter() < end or len(ratios) < 4:
        took = {}
        for call in calls:
            torch.nn.Module.__call__ = call
            start = time.perf_counter()
            eval(step, names)
            took[call] = time.perf_counter() - start
        ratios.append(took[probed] / took[probed.__wrapped__])
        calls.reverse()
low, middle, high = statistics.quantiles(ratios)
print("ratio", middle, "margin", 1.57 * (high - low) / len(ratios) ** 0.5, "pairs", len(ratios))
"""

SMALL_MODEL = """
import sys, torch
torch.set_num_threads(1)
model, x = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU()), torch.ones(8, 64)
with torch.no_grad():
    for _ in range(int(sys.argv[1])):
        model(x)
"""

# It starts at the first model call, as if the script had wrapped its loop.
TORCH_PROFILER = """
import runpy, sys, torch
profiler = torch.profiler.profile(record_shapes=True, with_stack=True)
def start(*_):
    hook.remove()
    profiler.start()
hook = torch.nn.modules.module.register_module_forward_pre_hook(start)
trace, sys.argv = sys.argv[1], sys.argv[2:]
runpy.run_path(sys.argv[0])
profiler.stop()
profiler.export_chrome_trace(trace)
ops = [row for row in profiler.key_averages() if row.key.startswith("aten::")]
print("top", max(ops, key=lambda row: row.self_cpu_time_total).key)
"""


class Ran(NamedTuple):
    cost: Measurement
    stdout: str
    text: str
    """Both streams."""

    def value(self, name: str) -> str:
        return str(re.findall(rf"\b{name} (\S+)", self.text)[-1])

    @property
    def stopwatch_ms(self) -> float:
        return float(self.value("median_ms"))

    @property
    def profile(self) -> Any:
        return json.loads(self.stdout)["profiles"][0]


def python(*words: object) -> str:
    return shlex.join([sys.executable, *map(str, words)])


def quoted(path: Path) -> str:
    return shlex.quote(str(path))


def judged(text: str, met: bool) -> bool:
    print(f"{text}: target {'met' if met else 'MISSED'}", flush=True)
    return met


class Benchmark:
    def __init__(self, folder: Path, args: argparse.Namespace) -> None:
        self.folder, self.args = folder, args
        self.recording = folder / "recording"

    def launch(self, command: str) -> Ran:
        out, errors = self.folder / "out", self.folder / "errors"
        try:
            cost = measure(f"({command}) >{quoted(out)} 2>{quoted(errors)}")
        except SystemExit:
            sys.stderr.write(errors.read_text())
            raise
        return Ran(cost, out.read_text(), out.read_text() + errors.read_text())

    def profiled(self, command: str) -> Ran:
        options = f"--force -o {quoted(self.recording)} --by layer --format json"
        return self.launch(f"{KERNLENS} profile {options} -- {command}")

    def recorded_kb(self) -> float:
        return sum(p.stat().st_size for p in self.recording.rglob("*") if p.is_file()) / 1000

    def scripts(self) -> Iterator[tuple[str, Path]]:
        return ((name, SCRIPTS / f"{name}.py") for name in self.args.model or MODELS)

    def run(self) -> Iterator[bool]:
        for name, script in self.scripts():
            short = self.launch(python(script, SHORT_STEPS))
            more = max(self.args.seconds - short.cost.seconds, 0) * 1000 / short.stopwatch_ms
            command = python(script, SHORT_STEPS + round(more))
            pairs = [
                (self.launch(command), self.profiled(command)) for _ in range(self.args.rounds)
            ]
            for _, ran in pairs:
                step_ms = ran.profile["steps"]["median_ms"]
                rows_ms = sum(row["total_ms"] for row in ran.profile["rows"])
                error = step_ms / ran.stopwatch_ms - 1
                yield judged(
                    f"{name}: step {step_ms:.2f} ms, {error:+.1%} on its stopwatch; "
                    f"rows {rows_ms:.2f} ms",
                    abs(error) <= 0.03 and abs(rows_ms / step_ms - 1) < 0.001,
                )
            bare, whole = (median(pair[side].cost.seconds for pair in pairs) for side in (0, 1))
            yield judged(
                f"{name}: {whole:.1f} s against {bare:.1f} s bare, {whole / bare:.2f}x",
                whole <= 1.25 * bare,
            )

    def untraced(self) -> Iterator[bool]:
        for name, script in self.scripts():
            ran = self.profiled(python("-c", BY_TURNS, script, MODELS[name], self.args.seconds / 2))
            extra, margin = float(ran.value("ratio")) - 1, float(ran.value("margin"))
            yield judged(
                f"{name}: an untraced step takes {extra:+.2%} (+/- {margin:.2%}, "
                f"{ran.value('pairs')} pairs)",
                extra + margin <= 0.01,
            )

    def flat(self) -> Iterator[bool]:
        found = []
        for steps in (100, 1000, 100_000):
            megabytes = self.profiled(python("-c", SMALL_MODEL, steps)).cost.megabytes
            found.append((megabytes, self.recorded_kb()))
            print(f"{steps:7,} steps: {megabytes:.0f} MB of memory, {found[-1][1]:.1f} kB saved")
        (first_mb, _), (_, full_kb), (last_mb, last_kb) = found
        yield judged(f"memory {last_mb / first_mb:.2f}x that of 100", last_mb <= 1.05 * first_mb)
        # The sample of step times is full at 576 steps.
        yield judged(f"size {last_kb / full_kb:.2f}x that of 1,000", last_kb <= 1.25 * full_kb)

    def peers(self) -> Iterator[bool]:
        """They have no target."""
        for name, script in self.scripts():
            command, saved = python(script, SHORT_STEPS), self.folder / "peer"
            bare = self.launch(command)
            print(f"{name}, {SHORT_STEPS} steps")
            describe("bare", bare, bare, 0, "")

            ran = self.profiled(command)
            rows = ran.profile["rows"]
            shows = f"{len(rows)} layers of a step, first {rows[0]['layer']}"
            describe("kernlens", ran, bare, self.recorded_kb(), shows)

            ran = self.launch(python("-c", TORCH_PROFILER, saved, script, SHORT_STEPS))
            shows = f"ops of the whole loop, first {ran.value('top')}"
            describe("torch.profiler", ran, bare, saved.stat().st_size / 1000, shows)
            saved.unlink()

            # It can exit 1 after a whole recording, when it fails to wait for its child.
            spy = f"{quoted(PY_SPY)} record -f raw -o {quoted(saved)} -- {command}"
            ran = self.launch(f"{spy} || test -s {quoted(saved)}")
            describe("py-spy", ran, bare, saved.stat().st_size / 1000, sampled(saved.read_text()))
        yield from ()


def describe(tool: str, ran: Ran, bare: Ran, saved_kb: float, shows: str) -> None:
    print(
        f"  {tool:15}{ran.cost.seconds:6.1f} s{ran.cost.seconds / bare.cost.seconds:6.2f}x"
        f"  step {ran.stopwatch_ms / bare.stopwatch_ms:.2f}x{ran.cost.megabytes:7.0f} MB"
        f"{saved_kb:11,.0f} kB saved  {shows}",
        flush=True,
    )


def sampled(stacks: str) -> str:
    leaves: Counter[str] = Counter()
    in_model = 0
    for line in stacks.splitlines():
        stack, _, count = line.rpartition(" ")
        leaves[stack.rpartition(";")[2]] += int(count)
        in_model += int(count) if "_call_impl" in stack else 0
    return (
        f"functions of the whole run, {in_model / leaves.total():.0%} in the model, "
        f"first {leaves.most_common(1)[0][0]}"
    )


def main() -> None:
    parts = ("run", "untraced", "flat", "peers")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--part", choices=parts, action="append")
    parser.add_argument("--model", choices=MODELS, action="append")
    parser.add_argument("--seconds", type=float, default=20, help="how long the bare script runs")
    parser.add_argument("--rounds", type=int, default=1, help="pairs of launches in `run`")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        benchmark = Benchmark(Path(folder), args)
        benchmark.profiled(
            python("-c", SMALL_MODEL, 10)
        )  # a machine's first also measures its peak
        met = [one for part in args.part or parts for one in getattr(benchmark, part)()]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
