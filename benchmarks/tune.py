"""Does `kernlens tune` recover planted losses, speed up stock models, and know when to stop?

    python benchmarks/tune.py faults                  # six scripts, up to five minutes each
    python benchmarks/tune.py faults --names isa threads --skip compile
    python benchmarks/tune.py stock --names resnet50  # add --tolerance 0.05 for lower precision
    python benchmarks/tune.py tuned --runs 20         # about 20 s a run

Needs PyTorch, transformers, ONNX and ONNX Runtime. Exits 1 if a target is missed.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx

WORKLOAD = [sys.executable, str(Path(__file__).with_name("tune_workload.py"))]
STOCK = Path(__file__).parents[1] / "tests/fixtures/workloads/models"
FAULTS = ("gradients", "denormals", "threads", "float64", "unoptimized", "isa")
MODELS = ("minilm", "resnet50", "distilgpt2")
SECONDS = 300


def kernlens(*words: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "kernlens", words[0], "--format", "json", *words[1:]]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


def tune(name: str, program: list[str], given: argparse.Namespace, *flags: str) -> float | None:
    """Return the proved ratio: 1 if nothing helped, and None if it took too long."""
    for flag in ("only", "skip", "tolerance", "max_time"):
        if value := getattr(given, flag):
            flags += (f"--{flag.replace('_', '-')}", value)
    started = time.monotonic()
    best = kernlens("tune", *flags, "--", *program)["best"]
    seconds, result = time.monotonic() - started, "nothing helped"
    if best:
        low, high = best["interval"]
        result = (
            f"{1 / best['ratio']:.2f}x ({1 / high:.2f} to {1 / low:.2f}) with "
            f"{', '.join(best['ids'])}; error {best['max_error']:.1e}"
        )
    print(f"{name:12}{seconds:4.0f} s  {result}", flush=True)
    return None if seconds > SECONDS else best["ratio"] if best else 1


def save_model(folder: str) -> str:
    """Convolutions with batch norm, which ONNX Runtime fuses and lays out anew."""
    node, random = onnx.helper.make_node, np.random.default_rng(0)
    weights = {"w": random.standard_normal((32, 32, 3, 3)) / 12, "one": np.ones(32)}
    nodes, name = [], "x"
    for n in range(8):
        nodes += [
            node("Conv", [name, "w"], [f"c{n}"], pads=[1] * 4),
            node("BatchNormalization", [f"c{n}", *["one"] * 4], [f"b{n}"]),
            node("Relu", [f"b{n}"], [name := f"r{n}"]),
        ]
    x, y = (
        onnx.helper.make_tensor_value_info(one, onnx.TensorProto.FLOAT, [4, 32, 56, 56])
        for one in ("x", name)
    )
    tensors = [onnx.numpy_helper.from_array(w.astype(np.float32), k) for k, w in weights.items()]
    graph = onnx.helper.make_graph(nodes, "convolutions", [x], [y], tensors)
    opsets = [onnx.helper.make_opsetid("", 17)]
    path = f"{folder}/model.onnx"
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def faults(given: argparse.Namespace, model: str) -> Iterator[bool]:
    for fault in given.names or FAULTS:
        file = [model] if fault == "unoptimized" else []
        healthy = [*WORKLOAD, f"no-{fault}", *file]
        faulty = ["ONEDNN_MAX_CPU_ISA=SSE41"] if fault == "isa" else []
        faulty += [*WORKLOAD, fault, *file]
        both = map(shlex.join, (healthy, faulty))
        loss = kernlens("ab", "--with", "auto", *both, "--launches", "2")["total_ratio"]
        if loss < 1.05:
            print(f"{fault:12}does not slow this processor ({loss:.2f}x)")
            continue
        flags = ["--tolerance", "1e-4"] if fault == "float64" else []
        for _ in range(given.runs):
            recovered = (1 - (tune(fault, faulty, given, *flags) or 1)) / (1 - 1 / loss)
            print(f"{'':12}the fault costs {loss:.2f}x, and {recovered:.0%} of that is recovered")
            yield recovered >= 0.9


def stock(given: argparse.Namespace, model: str) -> Iterator[bool]:
    names = given.names or MODELS
    for _ in range(given.runs):
        ratios = [tune(one, [sys.executable, f"{STOCK / one}.py", "120"], given) for one in names]
        yield sum(1 / (ratio or 1) >= 1.3 for ratio in ratios) >= 2 * len(names) // 3


def tuned(given: argparse.Namespace, model: str) -> Iterator[bool]:
    ratios = [tune("tuned", [*WORKLOAD, "none", model], given) for _ in range(given.runs)]
    print(f"Nothing was recommended in {ratios.count(1)} of {given.runs} runs.")
    yield ratios.count(1) >= 0.95 * given.runs


def main() -> None:
    parts = {part.__name__: part for part in (faults, stock, tuned)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("--names", nargs="+", choices=FAULTS + MODELS)
    parser.add_argument("--runs", type=int, default=1, help="of each script")
    for flag in ("--only", "--skip", "--tolerance", "--max-time"):
        parser.add_argument(flag, help="passed to `kernlens tune`")
    given = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder:
        met = list(parts[given.part](given, save_model(folder)))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
