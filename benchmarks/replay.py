"""How many of a log's kernels replay to an identical line, and how long does that take?

    python benchmarks/replay.py LOG [--lib 3.12.1]

Give the version that wrote the log. The target is 95% identical, and 60 s for 900 kernels. The peer
is a replay of one kernel, which is all start-up. Exits 1 if a target is missed.
"""

import argparse
import json
import shlex
import subprocess

from harness import KERNLENS, race

SHARE_IDENTICAL = 0.95
SECONDS_PER_KERNEL = 60 / 900


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log")
    parser.add_argument("--lib", default="3.12.1")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    replay = f"{KERNLENS} replay {shlex.join([arguments.log, '--lib', arguments.lib])} --repeat 1"

    # This run also fetches the library, so the timed ones don't.
    done = subprocess.run(f"{replay} --format json", shell=True, check=True, stdout=subprocess.PIPE)
    rows = json.loads(done.stdout)["rows"]
    identical = sum(row["results"][0]["identical"] for row in rows)
    print(f"{identical:,} of {len(rows):,} kernels identical")
    commands = {
        "one kernel": f"{replay} --kernel {rows[0]['id']}",
        "all kernels": replay,
        "all, with --check-bounds": f"{replay} --check-bounds",
    }
    seconds = race(commands, arguments.rounds)["all kernels"].seconds
    if identical < SHARE_IDENTICAL * len(rows) or seconds > SECONDS_PER_KERNEL * max(
        len(rows), 900
    ):
        raise SystemExit("A target is missed.")


if __name__ == "__main__":
    main()
