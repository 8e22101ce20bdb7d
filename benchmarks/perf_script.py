"""Summarises large `perf script` files, against an awk script that only sums by symbol.

The files repeat a fixture's samples, later and later, at scattered offsets in their functions.

    python benchmarks/perf_script.py [--megabytes 600] [--rounds 3] [--peer PEER_PYTHON]

PEER_PYTHON is the command for a Python that has another kernlens, such as the last release.
It runs once.
"""

import argparse
import gzip
import random
import re
import shlex
import tempfile
from pathlib import Path

from harness import KERNLENS, race

FIXTURE = Path(__file__).parents[1] / "tests" / "fixtures" / "perf" / "minilm_ggml_dwarf.txt.gz"
AWK = {
    "stacks": r'/^[^\t]/ {p = $4; next} p {sub(/\+0x.*/, "", $2); t[$2] += p; p = 0}',
    "flat": r'{sub(/\+0x.*/, "", $7); t[$7] += $4}',
}


def write(path: Path, kind: str, size: int) -> int:
    """Write a file of about `size` bytes, and return the number of its samples."""
    records = gzip.decompress(FIXTURE.read_bytes()).decode().strip().split("\n\n")
    found = (re.search(r"\n\t *(\w+) (.*)\+0x\w+( \(.*\))((?s:.*))", record) for record in records)
    stacks = [stack.groups() for stack in found if stack]
    chance, samples = random.Random(0), 0
    with path.open("w") as file:
        while file.tell() < size:
            for address, symbol, library, callers in stacks:
                samples, offset = samples + 1, chance.randrange(256)
                start = f"python 22480 {samples / 1000:12.6f}:    1000000 cpu-clock:u: "
                leaf = f"{int(address, 16) + offset:16x} {symbol}+{offset:#x}{library}"
                file.write(
                    f"{start}{leaf}\n" if kind == "flat" else f"{start}\n\t{leaf}{callers}\n\n"
                )
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=600)
    parser.add_argument("--peer", metavar="PEER_PYTHON")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for kind, program in AWK.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "perf.txt"
            print(f"{kind}: {write(path, kind, options.megabytes * 10**6):,} samples", flush=True)
            awk = shlex.join(["awk", program + " END {for (f in t) print t[f], f}", str(path)])
            summary = f"summary {shlex.quote(str(path))}"
            race({"awk": awk, "kernlens summary": f"{KERNLENS} {summary}"}, options.rounds)
            if options.peer:
                race({"awk": awk, "the other kernlens": f"{options.peer} -m kernlens {summary}"}, 1)


if __name__ == "__main__":
    main()
