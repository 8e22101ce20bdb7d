"""How much of a model's op time can be run alone, and how close are the times?

    python benchmarks/repro.py [--model minilm ...] [--steps 20]

The targets: ops that hold 95% of op time run, and each of the five costliest is within 1.3x of its
time in the model, or has a measured reason. It also runs the `repro.py` of the costliest. Exits 1
if a target is missed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPTS = Path(__file__).parents[1] / "tests" / "fixtures" / "workloads" / "models"
MODELS = ("minilm", "resnet50", "distilgpt2", "minilm_onnx")
COVERAGE, CLOSE, COSTLIEST = 0.95, 1.3, 5


def python(*words: object) -> str:
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return done.stdout


def meets_targets(model: str, steps: int, folder: Path) -> bool:
    run, bug = folder / "run", folder / "bug"
    python(
        "-m", "kernlens", "profile", "-o", run, "--", sys.executable, SCRIPTS / f"{model}.py", steps
    )
    found = json.loads(python("-m", "kernlens", "replay", run, "--format", "json"))
    print(
        f"{model}: {len(found['rows'])} ops; those that ran hold {found['coverage']:.1%} of op time"
    )
    met = found["coverage"] >= COVERAGE
    for row in found["rows"][:COSTLIEST]:
        (result,) = row["results"]
        ratio = (result["time_ms"] or 0) / row["logged_ms"]
        reason = (result["gap"] or result["message"] or "").rpartition("model: ")[2]
        print(f"  {row['op']:48}{row['logged_ms']:9.3f} ms{ratio:6.2f}x alone  {reason}")
        explained = bool(result["gap"]) and not reason.startswith("no cause")
        met &= 1 / CLOSE <= ratio <= CLOSE or explained
    python("-m", "kernlens", "repro", run, "-o", bug)
    alone = float(python(bug / "repro.py").splitlines()[-1].removeprefix("time_ms: "))
    print(f"  repro.py of the first: {alone / found['rows'][0]['logged_ms']:.2f}x", flush=True)
    return met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=MODELS)
    parser.add_argument("--steps", type=int, default=20)
    arguments = parser.parse_args()
    met = []
    for model in arguments.model or MODELS:
        with tempfile.TemporaryDirectory() as folder:
            met.append(meets_targets(model, arguments.steps, Path(folder)))
    if not all(met):
        raise SystemExit("A target is missed.")


if __name__ == "__main__":
    main()
