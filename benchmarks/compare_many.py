"""`compare` on two logs of many distinct kernels, against another checkout of kernlens.

python benchmarks/compare_many.py PEER_PYTHON [KERNELS]

PEER_PYTHON is the command for a Python that has the other kernlens, such as the last release.
"""

import shlex
import sys
import tempfile
from pathlib import Path

from harness import KERNLENS, race
from reading import write_log

CALLS_EACH = 5


def measure(peer: str, kernels: int, impl: str) -> None:
    print(f"{kernels:,} distinct kernels, jit:avx2 against {impl}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        old, new = Path(folder, "old"), Path(folder, "new")
        write_log(old, CALLS_EACH * kernels, kernels)
        write_log(new, CALLS_EACH * kernels, kernels)
        # Line by line, since a child's peak memory starts at that of this process.
        with new.open() as lines, new.with_suffix(".log").open("w") as edited:
            edited.writelines(line.replace("jit:avx2", impl) for line in lines)
        words = shlex.join(["compare", str(old), edited.name])
        commands = {"peer": f"{peer} -m kernlens {words}", "kernlens": f"{KERNLENS} {words}"}
        before, now = race(commands, rounds=1).values()
    speed, memory = before.seconds / now.seconds, now.megabytes / before.megabytes
    print(f"{speed:.1f}x as fast, in {memory:.0%} of the memory\n")


def main() -> None:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    kernels = int(sys.argv[2]) if len(sys.argv) > 2 else 200_000
    measure(sys.argv[1], kernels, "jit:avx2")
    # Smaller, to keep the whole run under two minutes.
    measure(sys.argv[1], kernels // 8, "jit:sse41")


if __name__ == "__main__":
    main()
