"""Does `kernlens ab` stay quiet about identical code, and find a real loss, on this machine?

    python benchmarks/ab.py                          # all three conditions, ten runs each
    python benchmarks/ab.py --condition busy --runs 3

Needs PyTorch. A run is up to 20 launches of a ResNet-18. Exits 1 if a target is missed.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

WORKLOAD = Path(__file__).parents[1] / "tests/fixtures/workloads/resnet.py"
CONDITIONS = ("idle", "busy", "sse41")
FLAGS = ("worse", "better")


@contextmanager
def busy_core(wanted: bool) -> Iterator[None]:
    spinner = subprocess.Popen([sys.executable, "-c", "while True: pass"]) if wanted else None
    try:
        yield
    finally:
        if spinner:
            spinner.kill()
            spinner.wait()


def run_ab(condition: str, extra: list[str]) -> dict[str, Any]:
    old = shlex.join([sys.executable, str(WORKLOAD)])
    new = f"ONEDNN_MAX_CPU_ISA=SSE41 {old}" if condition == "sse41" else old
    command = [sys.executable, "-m", "kernlens", "ab", old, new, "--format", "json", *extra]
    done = subprocess.run([*command, "-d", "END OF WARMUP"], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    result: dict[str, Any] = json.loads(done.stdout)
    return result


def flagged(result: dict[str, Any]) -> bool:
    return result["verdict"] in FLAGS or any(result["counts"][verdict] for verdict in FLAGS)


def found_and_explained(result: dict[str, Any]) -> bool:
    text = " ".join(result["explanation"])
    return result["verdict"] == "worse" and "ISA dropped" in text and "jit:sse41" in text


def experiment(condition: str, runs: int, extra: list[str]) -> bool:
    results = []
    with busy_core(condition == "busy"):
        for number in range(1, runs + 1):
            started = time.monotonic()
            results.append(result := run_ab(condition, extra))
            low, high = result["interval"]
            print(
                f"{condition} {number}/{runs}: {result['verdict']}, {result['total_ratio']:.3f}x "
                f"({low:.2f}-{high:.2f}), {result['counts']['worse']} kernels worse, "
                f"{result['counts']['better']} better, {result['baseline']['launches']} launches "
                f"a side, {time.monotonic() - started:.0f} s",
                flush=True,
            )
    if condition == "sse41":
        hits = sum(map(found_and_explained, results))
        outcome, met = f"found and explained in {hits} of {runs}", hits == runs
    else:
        hits = sum(map(flagged, results))
        outcome, met = f"flagged something in {hits} of {runs}", hits <= max(runs // 10, 1)
    detectable = statistics.median(result["detectable_change"] for result in results)
    print(
        f"== {condition}: {outcome}; median detectable change in the total {detectable:.0%}; "
        f"target {'met' if met else 'MISSED'}",
        flush=True,
    )
    return met


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--condition", choices=CONDITIONS, action="append")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--launches", help="for a quick try; ab's own default is what is measured")
    args = parser.parse_args()
    extra = ["--launches", args.launches] if args.launches else []
    met = [experiment(condition, args.runs, extra) for condition in args.condition or CONDITIONS]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
