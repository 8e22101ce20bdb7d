"""Reading oneDNN logs: speed against `wc -l`, start-up, and how time and memory scale.

    python benchmarks/reading.py SCRATCH_FOLDER [PART...] [--before CHECKOUT]

The parts are `targets`, `speed`, `start` and `scale`.
`targets` needs 1.5 GB of scratch space, and all parts 5 GB. `--before` adds the same commands from
another checkout, whose dependencies must be installed. Every total is checked against the one that
was written.
"""

import argparse
import json
import random
import shlex
import subprocess
import sys
from pathlib import Path

from harness import KERNLENS, race

PLAIN_PYTHON = shlex.join(
    [
        sys.executable,
        "-c",
        "import sys; sys.modules['kernlens.readers.logs._scanner'] = None; "
        "from kernlens.cli.main import main; main()",
    ]
)
MAWK = "mawk -F, '${}==\"exec\"{{n[${}]++; t[${}]+=$NF}} END{{for(k in n) print k,n[k],t[k]}}'"
CONVOLUTION = (
    "convolution,jit:avx2,{direction},src:f32:a:blocked:aBcd8b::f0 wei:f32:a:blocked:ABcd8b8a::f0 "
    "bia:undef::undef::: dst:f32:a:blocked:aBcd8b::f0,attr-scratchpad:user,alg:convolution_direct,"
    "mb{batch}_ic{width}oc{width}_ih{side}oh{side}kh3sh1dh0ph1_iw{side}ow{side}kw3sw1dw0pw1"
)
REORDER = (
    "reorder,jit:uni,undef,src:f32::blocked:abcd::f0 dst:f32::blocked:aBcd8b::f0,"
    "attr-scratchpad:user,,{batch}x{width}x{side}x{side}"
)
DIRECTIONS = ("forward_training", "backward_data", "backward_weights", None)


def body(index: int) -> str:
    rest, direction = divmod(index, 4)
    sizes = {"side": 7 << rest % 4, "width": 64 << rest // 4 % 4, "batch": 1 + rest // 16}
    template = CONVOLUTION if DIRECTIONS[direction] else REORDER
    return template.format(direction=DIRECTIONS[direction], **sizes)


def write_log(
    path: Path, calls: int, kernels: int = 400, *, stamped: bool = False, prefix: str = ""
) -> float:
    """Write a training loop's log, unless it is there, and return its total time."""
    note = path.with_name(f".{path.name}.total")
    if note.exists():
        return float(note.read_text())
    bodies, noise, total = [body(index) for index in range(kernels)], random.Random(path.name), 0.0
    with path.open("w") as log:
        for call in range(calls):
            step, index = divmod(call, kernels)
            time = f"{(0.05 + index % 97 / 20) * noise.lognormvariate(0, 0.05):g}"
            stamp = f"{1.7e12 + total:.6f}," if stamped else ""
            log.write(
                f"{prefix}onednn_verbose,v1,{stamp}primitive,exec,cpu,{bodies[index]},{time}\n"
            )
            total += float(time)
            if index == kernels - 1:
                log.write(f"{prefix}step {step}, loss 0.25\n")
    note.write_text(repr(total))
    return total


def checked(path: Path, calls: int, total: float) -> str:
    output = subprocess.check_output([*shlex.split(KERNLENS), "summary", "--format", "json", path])
    profile = json.loads(output)["profiles"][0]
    if profile["calls"] != calls or abs(profile["total_ms"] / total - 1) > 1e-9:
        raise SystemExit(f"{path}: read {profile['calls']} calls, {profile['total_ms']} ms")
    return shlex.quote(str(path))


def log(path: Path, calls: int, kernels: int = 400, **variant) -> str:
    return checked(path, calls, write_log(path, calls, kernels, **variant))


def with_before(commands: dict[str, str], before: Path | None) -> dict[str, str]:
    """Put each command from the other checkout ahead of ours."""
    both = {}
    for name, command in commands.items():
        if before and command.startswith(KERNLENS):
            both[f"{name}, before"] = f"PYTHONPATH={shlex.quote(str(before / 'src'))} {command}"
        both[name] = command
    return both


def targets(folder: Path, before: Path | None) -> None:
    plain = log(folder / "plain.log", 4_000_000)
    many = log(folder / "many-1.log", 1_000_000, 200_000)
    small = log(folder / "small.log", 300, 40)
    commands = {"wc -l": f"wc -l {plain}", "1 GB": f"{KERNLENS} summary {plain}"}
    race(with_before(commands, before) | {"1 GB, no compiler": f"{PLAIN_PYTHON} summary {plain}"})
    race(with_before({"200,000 kernels": f"{KERNLENS} summary {many}"}, before))
    race(with_before({"300 lines": f"{KERNLENS} summary {small}"}, before), rounds=15)
    race(with_before({"--help": f"{KERNLENS} --help"}, before), rounds=15)


def speed(folder: Path, before: Path | None) -> None:
    plain = log(folder / "plain.log", 4_000_000)
    mawk = MAWK.format(4, 6, 6)
    race(
        with_before(
            {
                "mawk": f"{mawk} {plain}",
                "wc -l": f"wc -l {plain}",
                "summary": f"{KERNLENS} summary {plain}",
                "stat": f"{KERNLENS} stat {plain}",
                "compare (two logs)": f"{KERNLENS} compare {plain} {plain}",
                "summary, through a pipe": f"cat {plain} | {KERNLENS} summary",
            },
            before,
        )
    )
    stamped = log(folder / "stamped.log", 4_000_000, stamped=True)
    race(
        with_before(
            {
                "mawk": f"{MAWK.format(5, 7, 7)} {stamped}",
                "summary, timestamps": f"{KERNLENS} summary {stamped}",
            },
            before,
        )
    )
    prefixed = log(folder / "prefixed.log", 4_000_000, prefix="2024-02-06T09:14:18.5862910Z ")
    race(
        with_before(
            {"mawk": f"{mawk} {prefixed}", "summary, prefixes": f"{KERNLENS} summary {prefixed}"},
            before,
        )
    )


def start(folder: Path, before: Path | None) -> None:
    small = log(folder / "small.log", 300, 40)
    race(
        with_before(
            {
                "python -c pass": f"{shlex.quote(sys.executable)} -c pass",
                "summary, 300 lines": f"{KERNLENS} summary {small}",
                "compare, 300 lines": f"{KERNLENS} compare {small} {small}",
            },
            before,
        ),
        rounds=15,
    )


def scale(folder: Path, before: Path | None) -> None:
    plain = log(folder / "plain.log", 4_000_000)
    many, other = (log(folder / f"many-{n}.log", 1_000_000, 200_000) for n in (1, 2))
    fewer = log(folder / "fewer.log", 500_000, 100_000)
    (folder / "ranks").mkdir(exist_ok=True)
    total = sum(write_log(folder / "ranks" / f"{rank}.log", 20_000) for rank in range(200))
    ranks = checked(folder / "ranks", 4_000_000, total)
    race(
        with_before(
            {
                "1 GB, piped": f"cat {plain} | {KERNLENS} summary",
                "10 GB, piped": f"cat {' '.join([plain] * 10)} | {KERNLENS} summary",
                "200 ranks, 1 GB in all": f"{KERNLENS} summary {ranks}",
                "100,000 kernels": f"{KERNLENS} summary {fewer}",
                "200,000 kernels": f"{KERNLENS} summary {many}",
                "200,000 kernels, compare": f"{KERNLENS} compare {many} {other}",
            },
            before,
        ),
        rounds=1,
    )


if __name__ == "__main__":
    parts = {"targets": targets, "speed": speed, "start": start, "scale": scale}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--before", type=Path)
    given = parser.parse_intermixed_args()
    given.scratch.mkdir(parents=True, exist_ok=True)
    for name in given.parts or parts:
        parts[name](given.scratch, given.before)
