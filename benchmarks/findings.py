"""The share of `kernlens summary` that findings take.

Usage: python benchmarks/findings.py [LOG...]

Without a log it measures a small real one, and two of 200,000 distinct kernels that keep every
rule busy. The difference of two whole runs would drown in noise, so findings are timed directly,
in a fresh process and with their imports.
"""

import random
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import KERNLENS, measure

KERNELS = 200_000
ROUNDS = 3
TIME_FINDINGS = """
import sys, time, kernlens, kernlens.cli.commands.summary
profile = kernlens.load(sys.argv[1])
started = time.perf_counter()
from kernlens.analysis.findings import find
if found := find(profile):
    from kernlens.render.views.findings import blocks
    list(blocks(found))
print(time.perf_counter() - started, *(finding.id for finding in found))
"""
TENSORS = "src_f32::blocked:ab::f0 wei_f32::blocked:ab::f0 dst_f32::blocked:ab::f0"


def write_log(path: Path, *, with_creation: bool) -> Path:
    times = random.Random(0)
    with path.open("w") as log:
        log.write("onednn_verbose,info,cpu,runtime:OpenMP,nthr:32\n")
        for rows in range(1, KERNELS + 1):
            body = f"cpu,matmul,brg:avx2,undef,{TENSORS},,,{rows}x512:512x512"
            operations = ["create:cache_miss"] * with_creation + ["exec"] * 2
            for operation in operations:
                log.write(f"onednn_verbose,primitive,{operation},{body},{times.uniform(1, 2):g}\n")
    return path


def report(log: Path) -> None:
    whole, part, found = [], [], []
    for _ in range(ROUNDS):
        whole.append(measure(f"{KERNLENS} summary {shlex.quote(str(log))}").seconds)
        printed = subprocess.check_output([sys.executable, "-c", TIME_FINDINGS, log], text=True)
        seconds, *found = printed.split()
        part.append(float(seconds))
    summary, findings = statistics.median(whole), statistics.median(part)
    print(
        f"{log.name:20} summary {summary:7.3f} s, findings {findings:6.3f} s: "
        f"{findings / (summary - findings):5.1%} more  {' '.join(found)}",
        flush=True,
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        logs = [Path(name) for name in sys.argv[1:]] or [
            Path(__file__).parents[1] / "tests/fixtures/onednn/sse41.log",
            write_log(Path(folder, "many-kernels.log"), with_creation=False),
            write_log(Path(folder, "many-misses.log"), with_creation=True),
        ]
        for log in logs:
            report(log)


if __name__ == "__main__":
    main()
