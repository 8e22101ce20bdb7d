"""Summarises large traces, against another kernlens, or else json.load, which only parses them.

`torch` and `ort` repeat the fixtures' events, later and later. `gpu` is a training job with
modules, Python frames, kernels and backward ops to link. `bare` has ops without arguments: the most
events in a file of its size, so the worst case for memory.

    python benchmarks/trace.py [--megabytes 1000] [--peer PEER_PYTHON] [torch] [gpu] [ort] [bare]

PEER_PYTHON is the command for a Python that has the other kernlens, such as the last release.
"""

import argparse
import gzip
import json
import shlex
import sys
import tempfile
from pathlib import Path

import made_up_traces
from harness import KERNLENS, race

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures" / "traces"
KINDS = ("torch", "gpu", "ort", "bare")


def events_of(kind: str) -> list[dict]:
    if kind == "ort":
        events = json.loads(gzip.decompress((FIXTURES / "ort_minilm.json.gz").read_bytes()))
        # One event in 186 is a run, so runs nest their nodes as in a real profile.
        return [event for event in events if not event["name"].startswith(("model_l", "session"))]
    events = json.loads((FIXTURES / "torch_resnet.json").read_bytes())["traceEvents"]
    ops = [event for event in events if event.get("cat") == "cpu_op"]
    return [{k: v for k, v in op.items() if k != "args"} for op in ops] if kind == "bare" else ops


def write(path: Path, kind: str, size: int) -> int:
    """Write a trace of about `size` bytes, and return the number of its events."""
    if kind == "gpu":
        return made_up_traces.write(path, size)
    events = events_of(kind)
    first = min(event["ts"] for event in events)
    period = max(event["ts"] + event["dur"] for event in events) - first + 10
    separators = (",", ":") if kind == "bare" else (", ", ": ")
    parts = [
        (json.dumps(event | {"ts": "@"}, separators=separators).split('"@"'), event["ts"] - first)
        for event in events
    ]
    rounds = 0
    with path.open("w") as file:
        file.write("[\n" if kind == "ort" else '{"schemaVersion": 1, "traceEvents": [\n')
        while file.tell() < size:
            lines = (f"{head}{rounds * period + ts:.3f}{tail}" for (head, tail), ts in parts)
            file.write((",\n" if rounds else "") + ",\n".join(lines))
            rounds += 1
        file.write("\n]\n" if kind == "ort" else "\n]}\n")
    return rounds * len(events)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", metavar="KIND", help=", ".join(KINDS))
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer", metavar="PEER_PYTHON")
    parser.add_argument("--no-peer", action="store_true", help="json.load needs up to 8 GB")
    options = parser.parse_args()
    peer = shlex.join([sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))"])
    for kind in options.kinds or KINDS:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"{kind}.json")
            count = write(path, kind, options.megabytes * 10**6)
            print(f"{kind}: {path.stat().st_size / 1e6:,.0f} MB, {count:,} events", flush=True)
            quoted = shlex.quote(str(path))
            commands = {} if options.no_peer else {"json.load": f"{peer} {quoted}"}
            if options.peer:
                commands = {"the other kernlens": f"{options.peer} -m kernlens summary {quoted}"}
            race(commands | {"kernlens summary": f"{KERNLENS} summary {quoted}"}, options.rounds)


if __name__ == "__main__":
    main()
