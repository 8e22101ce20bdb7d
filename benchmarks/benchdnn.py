"""Translating a log against summarising it. The target is at most 1.2x.

python benchmarks/benchdnn.py LOG
"""

import shlex
import sys

from harness import KERNLENS, race


def main() -> None:
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    log = shlex.quote(sys.argv[1])
    medians = race({name: f"{KERNLENS} {name} {log}" for name in ("summary", "benchdnn")}, rounds=5)
    if medians["benchdnn"].seconds > 1.2 * medians["summary"].seconds:
        raise SystemExit("benchdnn took more than 1.2x the time of summary")


if __name__ == "__main__":
    main()
