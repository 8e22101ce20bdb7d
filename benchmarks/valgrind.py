"""`summary` against Valgrind's own annotators, on two files of over 20 MB that Valgrind writes.

    python benchmarks/valgrind.py [--bin DIR] [--keep DIR]

--bin is the folder of the Valgrind to race, such as the bin/ of conda-forge's. Making the files
takes a few minutes and needs gcc; with --keep they are made once.
"""

import argparse
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import KERNLENS, race

SIMULATE = ("--cache-sim=yes", "--branch-sim=yes", "-q")
FUNCTIONS, LINES_EACH = 15_000, 46
IMPORTS = "import numpy, scipy.stats, scipy.signal, pyarrow.parquet, asyncio, jinja2, rich.console"


def cachegrind_file(valgrind: Path, folder: Path) -> Path:
    """Profile a generated program: it takes 700,000 executed source lines to fill 20 MB."""
    out = folder / "cachegrind.out"
    if out.exists():
        return out
    with (folder / "large.c").open("w") as source:
        source.write("static volatile unsigned a[4096];\n")
        for f in range(FUNCTIONS):
            lines = (f"  a[{(f + i * 67) % 4096}] += {i + 1};\n" for i in range(LINES_EACH))
            source.write(f"void function_{f}(void) {{\n{''.join(lines)}}}\n")
        calls = "".join(f"  function_{f}();\n" for f in range(FUNCTIONS))
        source.write(f"int main(void) {{\n{calls}}}\n")
    subprocess.run(["gcc", "-g", "-O0", "-o", "large", "large.c"], cwd=folder, check=True)
    flags = ["--tool=cachegrind", *SIMULATE, f"--cachegrind-out-file={out}"]
    subprocess.run([valgrind, *flags, "./large"], cwd=folder, check=True)
    return out


def callgrind_file(valgrind: Path, folder: Path) -> Path:
    """Profile Python as it imports SciPy and PyArrow, by instruction and by caller."""
    out = folder / "callgrind.out"
    if not out.exists():
        flags = ["--tool=callgrind", *SIMULATE, f"--callgrind-out-file={out}"]
        flags += ["--dump-instr=yes", "--separate-callers=1"]
        subprocess.run([valgrind, *flags, sys.executable, "-c", IMPORTS], check=True)
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path(shutil.which("valgrind") or ".").parent)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    tools = arguments.bin.resolve()
    subprocess.run([tools / "valgrind", "--version"], check=True)
    # The peers only sum by function, as `summary` does: they don't annotate any source.
    peers = {
        "cg_annotate": (cachegrind_file, [], "--auto=no"),
        "callgrind_annotate": (callgrind_file, ["perl"], "--auto=no"),
    }
    met = True
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        for peer, (make, interpreter, flag) in peers.items():
            path = make(tools / "valgrind", folder)
            megabytes = path.stat().st_size / 1e6
            print(f"\n{path.name}: {megabytes:.1f} MB", flush=True)
            commands = {
                peer: shlex.join([*interpreter, str(tools / peer), flag, str(path)]),
                "kernlens summary": f"{KERNLENS} summary {shlex.quote(str(path))}",
            }
            theirs, ours = race(commands, arguments.rounds).values()
            met &= megabytes >= 20
            met &= ours.seconds <= theirs.seconds and ours.megabytes < theirs.megabytes
    print(f"\nTarget (20 MB or more, as fast, in less memory): {'met' if met else 'MISSED'}")
    sys.exit(not met)


if __name__ == "__main__":
    main()
