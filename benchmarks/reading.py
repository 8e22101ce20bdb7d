"""Reading oneDNN logs: speed against mawk, start-up, and how time and memory scale.

    python benchmarks/reading.py SCRATCH_FOLDER [speed] [start] [scale]

`speed` needs 4 GB of scratch space. Every total is checked against the one that was written.
"""

import json
import random
import shlex
import subprocess
import sys
from pathlib import Path

from harness import KERNLENS, race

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


def speed(folder: Path) -> None:
    plain = log(folder / "plain.log", 4_000_000)
    mawk = MAWK.format(4, 6, 6)
    race(
        {
            "mawk": f"{mawk} {plain}",
            "wc -l": f"wc -l {plain}",
            "summary": f"{KERNLENS} summary {plain}",
            "stat": f"{KERNLENS} stat {plain}",
            "compare (two logs)": f"{KERNLENS} compare {plain} {plain}",
            "summary, through a pipe": f"cat {plain} | {KERNLENS} summary",
        }
    )
    stamped = log(folder / "stamped.log", 4_000_000, stamped=True)
    race(
        {
            "mawk": f"{MAWK.format(5, 7, 7)} {stamped}",
            "summary, timestamps": f"{KERNLENS} summary {stamped}",
        }
    )
    prefixed = log(folder / "prefixed.log", 4_000_000, prefix="2024-02-06T09:14:18.5862910Z ")
    race({"mawk": f"{mawk} {prefixed}", "summary, prefixes": f"{KERNLENS} summary {prefixed}"})


def start(folder: Path) -> None:
    small = log(folder / "small.log", 300, 40)
    race(
        {
            "python -c pass": f"{shlex.quote(sys.executable)} -c pass",
            "summary, 300 lines": f"{KERNLENS} summary {small}",
            "compare, 300 lines": f"{KERNLENS} compare {small} {small}",
        },
        rounds=15,
    )


def scale(folder: Path) -> None:
    plain = log(folder / "plain.log", 4_000_000)
    many, other = (log(folder / f"many-{n}.log", 1_000_000, 200_000) for n in (1, 2))
    fewer = log(folder / "fewer.log", 500_000, 100_000)
    (folder / "ranks").mkdir(exist_ok=True)
    total = sum(write_log(folder / "ranks" / f"{rank}.log", 20_000) for rank in range(200))
    ranks = checked(folder / "ranks", 4_000_000, total)
    race(
        {
            "1 GB, piped": f"cat {plain} | {KERNLENS} summary",
            "10 GB, piped": f"cat {' '.join([plain] * 10)} | {KERNLENS} summary",
            "200 ranks, 1 GB in all": f"{KERNLENS} summary {ranks}",
            "100,000 kernels": f"{KERNLENS} summary {fewer}",
            "200,000 kernels": f"{KERNLENS} summary {many}",
            "200,000 kernels, compare": f"{KERNLENS} compare {many} {other}",
        },
        rounds=1,
    )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    scratch = Path(sys.argv[1])
    scratch.mkdir(parents=True, exist_ok=True)
    parts = {"speed": speed, "start": start, "scale": scale}
    for name in sys.argv[2:] or parts:
        parts[name](scratch)
