"""Coverage-guided fuzzing of every parser, and of what is done with its result.

    pip install atheris
    python tests/fuzz.py TARGET CORPUS_FOLDER -max_total_time=120

The only outcomes allowed are a result or KernlensError. Put what it finds in
`tests/fixtures/fuzz/TARGET/`, where `test_fuzz.py` runs it again.
"""

import contextlib
import gzip
import io
import json
import shutil
import sys
import tempfile
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
SEEDS = {
    "onednn": ["cases/onednn*", "cases/*dnn*", "onednn/train.log"],
    "onednn-fast": ["cases/onednn*", "cases/*dnn*"],
    "logs": ["cases/mkl-*", "cases/zen*", "cases/ggml*", "cases/openvino*", "cases/torch*"],
    "traces": ["traces/*.json"],
    "samples": ["perf/*.txt*", "gprofng/*.txt"],
    "valgrind": ["cachegrind/*.out"],
    "recording": ["recording-v1/run.json"],
}
SEED_BYTES = 3000


def exercise(target: str, data: bytes, folder: Path) -> None:
    from kernlens import KernlensError
    from kernlens.model.profile import Detail
    from kernlens.readers.load import load
    from kernlens.readers.logs import read as logs
    from kernlens.readers.request import Request

    path = folder / "input"
    if target == "recording":
        if not path.exists():
            shutil.copytree(FIXTURES / "recording-v1", path)
        (path / "run.json").write_bytes(data)
    else:
        path.write_bytes(data)
    usual = logs.SCANNED_FROM_BYTES
    logs.SCANNED_FROM_BYTES = 0 if target == "onednn-fast" else usual
    try:
        with contextlib.suppress(KernlensError):
            use(load([str(path)], "input", Request(detail=Detail.ALL)))
    finally:
        logs.SCANNED_FROM_BYTES = usual


def use(profile) -> None:
    import kernlens
    from kernlens.render.writers import data

    for result in (kernlens.summarize(profile), kernlens.summarize(profile, by="kernel")):
        data.write_json(result.to_dict(), io.StringIO())
        repr(result)
    for site in profile.pooled():
        if getattr(site, "primitive", None):
            reproduce(site.problem.primitive)
    comparison = kernlens.compare(profile, profile)
    json.dumps(comparison.to_dict(), allow_nan=False)
    repr(comparison)


def reproduce(primitive) -> None:
    from kernlens.libraries.onednn.benchdnn import Untranslatable, target_for, translate
    from kernlens.libraries.onednn.plan import Unsupported, plan_of
    from kernlens.libraries.onednn.verbose import parse_primitive

    assert parse_primitive(str(primitive)) == primitive
    for version in (None, "3.0.0"):
        with contextlib.suppress(Untranslatable):
            translate(primitive, target_for(version)).command()
    with contextlib.suppress(Unsupported):
        plan_of(primitive)


def seeds(target: str):
    for pattern in SEEDS[target]:
        for path in sorted(FIXTURES.glob(pattern)):
            data = path.read_bytes()
            yield (gzip.decompress(data) if path.suffix == ".gz" else data)[:SEED_BYTES]


def main() -> None:
    import atheris

    if len(sys.argv) < 3 or sys.argv[1] not in SEEDS:
        raise SystemExit(f"{__doc__}\nTargets: {', '.join(SEEDS)}")
    target, corpus = sys.argv.pop(1), Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, atheris.instrument_imports(include=["kernlens"]):
        for number, seed in enumerate(seeds(target)):
            (corpus / f"seed-{number}").write_bytes(seed)
            exercise(target, seed, Path(folder))  # instrumenting imports would pass for a hang
        atheris.Setup([*sys.argv, "-timeout=10"], lambda data: exercise(target, data, Path(folder)))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
