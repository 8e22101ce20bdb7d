"""Coverage-guided fuzzing of every parser, and of what is done with its result.

    pip install atheris
    python tests/fuzz.py FOLDER [--minutes 10] [TARGET...]

There is a target for each reader in the registry, and a few more. They run one after another.
FOLDER keeps each one's corpus, log and finds. The only outcomes allowed are a result or
KernlensError, within 10 seconds and 2 GB. The targets in SANITIZED run the C code under
AddressSanitizer and UndefinedBehaviorSanitizer, and must read what the plain Python path reads.

Put a find in `tests/fixtures/fuzz/TARGET/`, where `test_fuzz.py` runs it again.
"""

import argparse
import contextlib
import functools
import gzip
import importlib.util
import io
import json
import os
import random
import re
import resource
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import fuzz_seeds

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
# Run and not imported: importing kernlens has to wait for the fuzzer's instrumentation.
FORMATS = runpy.run_path(str(ROOT / "src/kernlens/registry.py"))["FORMATS"]
READERS = {
    row.name: row for row in FORMATS if row is next(r for r in FORMATS if r.reader == row.reader)
}
SEED_BYTES, WHOLE_SEED_BYTES = 3000, 100_000
LIMITS = ["-timeout=10", "-rss_limit_mb=2000"]
SANITIZED = {"scanner": "onednn", "folding": "perf", "trace-scanner": "torch-trace"}
ODD_VALUES = b'0 0 1 -1 0.5 1e-320 1e14 1e308 4294967296 99999999999999999999 "" [] null'.split()
OTHERS = ["recording", "nsys-tables", "benchdnn-command", "perf-map", "onnx-registry", "tuning"]
TARGETS = [*SANITIZED, "detection", *READERS, *OTHERS]


def exercise(target: str, data: bytes, folder: Path) -> None:
    from kernlens import KernlensError
    from kernlens.model.profile import Detail
    from kernlens.readers.load import load
    from kernlens.readers.request import Request

    path = folder / "input"
    if target == "recording":
        if not path.exists():
            shutil.copytree(FIXTURES / "recording-v1", path)
            for other in ("torch", "ort"):
                probe = FIXTURES / f"recording-{other}/launch-1/probe.jsonl.gz"
                shutil.copy(probe, path / f"launch-{1 + (other == 'ort')}")
        (path / "run.json").write_bytes(data)
    else:
        path.write_bytes(fuzz_seeds.database(data) if target == "nsys-tables" else data)
    with contextlib.suppress(KernlensError):
        if target in CHECKS:
            CHECKS[target](path)
        else:
            request = Request(format=target if target in READERS else None, detail=Detail.ALL)
            use(load([str(path)], "input", request))


def scanners_agree(path: Path) -> None:
    from scanning import outcome

    assert outcome(path, "compiled scanner") == outcome(path, "Python scanner")


def folds_agree(path: Path) -> None:
    from scanning import costs

    from kernlens.readers.samples import folding, perf_script

    plain = costs(path, "perf")
    with patch.object(perf_script, "FOLDED_FROM_BYTES", 0):
        assert costs(path, "perf") == plain
        with patch.object(folding, "fold", folding.fold_in_python):
            assert costs(path, "perf") == plain


def trace_scanners_agree(path: Path) -> None:
    from scanning import costs

    compiled = costs(path, "torch-trace")
    with patch("kernlens.readers.traces.events._compiled_scan", return_value=None):
        assert costs(path, "torch-trace") == compiled


def read_benchdnn_command(path: Path) -> None:
    from kernlens.libraries.onednn.benchdnn.reading import Reading, is_command
    from kernlens.libraries.onednn.verbose.line import parse_line

    is_command(text := path.read_text(errors="replace"))
    with patch.object(Reading, "add_file"):  # --batch could name any file of this machine
        (reading := Reading()).add(text)
    for line in reading.lines[:20]:
        reproduce(parse_line(line).primitive)


def read_perf_map(path: Path) -> None:
    from kernlens.readers import perf_map

    perf_map.read(path)


def read_onnx_registry(path: Path) -> None:
    from kernlens.collectors.onnx import registry

    registry.find("net", path, path.parent)


def read_tuning(path: Path) -> None:
    from kernlens.experiments.tuning import result

    path.replace(path.with_name(result.NAME))
    tuning = result.load(path.parent)
    json.dumps([tuning.to_dict(), tuning.rows], allow_nan=False)


CHECKS = {
    "scanner": scanners_agree,
    "folding": folds_agree,
    "trace-scanner": trace_scanners_agree,
    "benchdnn-command": read_benchdnn_command,
    "perf-map": read_perf_map,
    "onnx-registry": read_onnx_registry,
    "tuning": read_tuning,
}


def use(profile) -> None:
    import kernlens
    from kernlens.libraries.onednn.problem import primitive_of
    from kernlens.render.writers import data

    for result in (kernlens.summarize(profile), kernlens.summarize(profile, by="kernel")):
        data.write_json(result.to_dict(), io.StringIO())
        repr(result)
    for primitive in filter(None, map(primitive_of, profile.pooled())):
        reproduce(primitive)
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


@functools.cache
def starts() -> list[bytes]:
    """Return the start of each fixture, or the whole of a small binary one."""
    found = []
    for path in sorted(filter(Path.is_file, FIXTURES.rglob("*"))):
        if not {"fuzz", "workloads"} & set(path.relative_to(FIXTURES).parts):
            with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
                data = file.read(WHOLE_SEED_BYTES)
            found.append(data if b"\0" in data or len(data) < 4 * SEED_BYTES else data[:SEED_BYTES])
    return found


@functools.cache
def seeds(target: str) -> list[bytes]:
    from mangling import ENCODINGS, WRAPPERS

    from kernlens.registry import module

    if target == "recording":
        return [path.read_bytes() for path in sorted(FIXTURES.glob("recording-*/run.json"))]
    if written := fuzz_seeds.WRITTEN.get(SANITIZED.get(target, target)):
        return [text.encode() for text in written]
    if target == "nsys":
        return [fuzz_seeds.database(*seeds("nsys-tables"))]
    if target == "torch-probe":
        return [shortened(path) for path in sorted(FIXTURES.glob("*/**/*.jsonl.gz"))]
    if target == "benchdnn-command":
        golden = sorted(ROOT.glob("tests/libraries/onednn/benchdnn/golden/*.txt"))
        lines = (line for path in golden for line in path.read_bytes().splitlines())
        return [line for line in lines if line.startswith(b"benchdnn")]
    if target == "detection":
        text = (FIXTURES / "field/onednn27-gemm-api.log").read_text()
        wrapped = [wrap(text).encode() for wrap in WRAPPERS.values()]
        firsts = [seeds(name)[0] for name in READERS]
        return [*wrapped, *(encode(text) for encode in ENCODINGS.values()), *firsts]
    row = READERS[SANITIZED.get(target, target)]
    hinted = [data for data in starts() if any(hint in data for hint in row.hints)]
    if row.is_log:
        found = [data for data in hinted if _has_records(row, data)]
    else:
        found = [data for data in hinted if module(row.reader).detect(data)]
    return found or [b"\n".join(row.hints)]


def shortened(probe: Path) -> bytes:
    """Return a probe's file with only its first ops, since a cut would leave no JSON."""

    def few(value):
        if isinstance(value, dict):
            return {key: few(inner) for key, inner in value.items()}
        if isinstance(value, list) and len(json.dumps(value)) > SEED_BYTES:
            return list(map(few, value[:12]))
        return value

    lines = gzip.decompress(probe.read_bytes()).splitlines()
    return "".join(f"{json.dumps(few(json.loads(line)))}\n" for line in lines).encode()


def _has_records(row, data: bytes) -> bool:
    from kernlens.readers.request import Request
    from kernlens.registry import module

    reader = module(row.reader).Reader("seed", Request())
    reader.feed(list(enumerate(data.decode(errors="replace").splitlines(), 1)), final=True)
    return reader.finish() is not None


def sanitized(folder: Path, runtime: str | None = None) -> dict[str, str]:
    """Build the C code with sanitizers, and return the environment that `use_sanitized` needs."""
    flags = "-g -O1 -fno-wrapv -fsanitize=address,undefined -fno-sanitize-recover=all"
    if runtime:  # so that gcc's own is not linked as well
        flags += " -static-libasan -static-libubsan"
    else:
        runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    command = [sys.executable, ROOT / "hatch_build.py", folder]
    subprocess.check_output(command, env=os.environ | {"CFLAGS": flags})
    return os.environ | {
        "SANITIZED_MODULES": str(folder),
        "LD_PRELOAD": runtime,
        "ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=32",  # Python frees little at exit
        "PYTHONMALLOC": "malloc",
    }


def use_sanitized() -> None:
    folder = os.environ.get("SANITIZED_MODULES")
    for path in Path(folder).rglob("*.so") if folder else ():
        name = ".".join(path.relative_to(folder).parts).removesuffix("".join(path.suffixes))
        spec = importlib.util.spec_from_file_location(name, path)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


def with_an_odd_value(data: bytes, draw: random.Random) -> bytes:
    """Replace a number or a string. Changes to single bytes seldom leave JSON whole."""
    values = list(re.finditer(rb'-?\d+(?:\.\d+)?|(?<=: )"[^"\n]*"', data))
    if not values:
        return data
    value, other = draw.choice(values), draw.choice(values)
    return data[: value.start()] + draw.choice([*ODD_VALUES, other[0]]) + data[value.end() :]


def fuzz(target: str, corpus: Path, flags: list[str]) -> None:
    import atheris

    def mutate(data: bytes, most: int, seed: int) -> bytes:
        if seed % 3:
            return atheris.Mutate(data, most)
        return with_an_odd_value(data, random.Random(seed))[:most]

    use_sanitized()
    corpus.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, atheris.instrument_imports(include=["kernlens"]):
        for number, seed in enumerate(seeds(target)):
            (corpus / f"seed-{number}").write_bytes(seed)
            with contextlib.suppress(Exception):  # the fuzzer runs it again, and reports it
                exercise(target, seed, Path(folder))  # instrumenting imports would pass for a hang
        arguments = [sys.argv[0], str(corpus), *flags]
        atheris.Setup(
            arguments, lambda data: exercise(target, data, Path(folder)), custom_mutator=mutate
        )
        atheris.Fuzz()


def main() -> None:
    parser = argparse.ArgumentParser(usage=f"{__doc__}\nTargets: {', '.join(TARGETS)}")
    parser.add_argument("folder", type=Path)
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_intermixed_args()
    if unknown := set(given.targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(unknown)}")
    if given.child:
        (target,) = given.targets
        time = f"-max_total_time={max(round(given.minutes * 60), 1)}"
        finds = f"-artifact_prefix={given.folder / target}-"
        fuzz(target, given.folder / target, [*LIMITS, time, finds])
    else:
        failed = [run(t, given.folder, given.minutes) for t in given.targets or TARGETS]
        sys.exit(any(failed))


def run(target: str, folder: Path, minutes: float) -> bool:
    """Fuzz in a process of its own, and return whether it found something."""
    folder.mkdir(parents=True, exist_ok=True)
    environment = None
    if target in SANITIZED:
        import atheris

        environment = sanitized(folder / "build", f"{atheris.path()}/asan_with_fuzzer.so")
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    with (log := folder / f"{target}.log").open("w") as output:
        command = [sys.executable, __file__, folder, target, f"--minutes={minutes}", "--child"]
        failed = subprocess.call(command, env=environment, stdout=output, stderr=output) != 0
    spent = (resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before) / 60
    print(f"{target:16}{spent:5.1f} CPU minutes  {f'see {log}' if failed else 'ok'}", flush=True)
    return failed


if __name__ == "__main__":
    main()
