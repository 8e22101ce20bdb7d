import gzip
import os
import re
import shutil
import subprocess

import pytest

from kernlens.collectors import caches, collector

needs_valgrind = pytest.mark.skipif(
    not (shutil.which("valgrind") and shutil.which("gcc")), reason="needs valgrind and gcc"
)
FORKS = """#include <sys/wait.h>
#include <unistd.h>
volatile long s;
void before(void) { for (long i = 0; i < 10000; i++) s += i; }
int main(int argc, char **argv) {
    before();
    if (argc == 1 && fork()) wait(0);
    return 0;
}
"""
JIT = """#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
int main(void) {
    unsigned char *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 99; i++) code[i] = 0x90;
    code[99] = 0xc3;
    if (getenv("ONEDNN_JIT_PROFILE")) {
        char name[40];
        sprintf(name, "/tmp/perf-%d.map", getpid());
        fprintf(fopen(name, "w"), "%lx 64 hundred_steps\\n", (long)code);
    }
    ((void (*)(void))code)();
    return 0;
}
"""


def build(folder, text, *flags):
    folder.mkdir(exist_ok=True)
    (folder / "k.c").write_text(text)
    subprocess.run(["gcc", *flags, "-o", "k", "k.c"], cwd=folder, check=True)
    return folder / "k"


def instructions(result):
    return {row["function"]: row["totals"]["Ir"] for row in result.json["profiles"][0]["rows"]}


@pytest.fixture
def record(run_kernlens, tmp_path):
    def record(tool, *words):
        folder = tmp_path / f"100% {len(list(tmp_path.iterdir()))}"
        return run_kernlens("record", "--with", tool, "-o", folder, "--format", "json", *words)

    return record


@needs_valgrind
def test_cnn_agrees_with_cg_annotate_and_its_fix_is_found(run_kernlens, fixtures, tmp_path):
    text = (fixtures / "workloads/cnn.c").read_text()
    for name, flags in (("old", []), ("new", ["-DROW_ORDER"])):
        program = build(tmp_path / f"{name}-build", text, "-O2", "-g", *flags)
        run = run_kernlens(
            "record", "--with", "cachegrind", "-o", tmp_path / name, "--", program, 1
        )
        assert run.exit_code == 0
        assert "tens of times slower" in run.stderr
        assert "debug information" not in run.stderr
        assert "replaced itself" not in run.stderr
    (packed,) = (tmp_path / "old").glob("*/cachegrind.out.*")
    (tmp_path / "raw").write_bytes(gzip.decompress(packed.read_bytes()))
    source = tmp_path / "old-build/k.c"

    def annotated():
        return run_kernlens("annotate", tmp_path / "old", source, "--format", "json").json

    ours = annotated()["functions"]
    theirs = subprocess.run(
        ["cg_annotate", "--show=Ir,D1mr,Bcm", "--show-percs=no", "--context=999", "raw"],
        cwd=tmp_path, check=True, capture_output=True, text=True,
    ).stdout  # fmt: skip

    def figures(costs):
        return r"\s+".join(f"{costs[event]:,}" for event in ("Ir", "D1mr", "Bcm"))

    for function in ours[:6]:
        assert re.search(
            rf"\b{figures(function['totals'])}\s+\S*\b{function['function']}\b", theirs
        )
    lines = [line for f in ours for line in f["files"][0]["lines"] if line["totals"]["Ir"]]
    assert len(lines) > 70
    for line in lines:
        assert re.search(
            rf"\b{figures(line['totals'])}\s+{re.escape(line['text'].strip())}", theirs
        )

    old, new = tmp_path / "old", tmp_path / "new"
    rows = run_kernlens("compare", old, new, "--metric", "D1mr", "--format", "json").json["rows"]
    (matvec,) = (function for function in ours if function["function"] == "matvec")
    assert (rows[0]["function"], rows[0]["verdict"]) == ("matvec", "better")
    assert rows[0]["baseline"]["total"] == matvec["totals"]["D1mr"]
    assert run_kernlens("compare", old, new, "--fail-on", "1").exit_code == 0
    assert run_kernlens("compare", old, new, "--baseline", "new", "--fail-on", "1").exit_code == 1

    source.touch()
    assert annotated()["functions"][0]["files"][0]["status"] == "ok"
    source.write_text("\n" + text)
    assert annotated()["functions"][0]["files"][0]["status"] == "changed"


@needs_valgrind
def test_children_are_followed_and_a_fork_is_not_counted_twice_in_silence(record, tmp_path):
    program = build(tmp_path / "build", FORKS, "-g")

    child = record("cachegrind", "--no-cache-sim", "--", "sh", "-c", '"$0" once; true', program)
    callgrind = record("callgrind", "--no-cache-sim", "--no-branch-sim", "--", program)
    cachegrind = record("cachegrind", "--", program)

    assert list(child.json["profiles"][0]["totals"]) == ["Ir", "Bc", "Bcm", "Bi", "Bim"]
    assert list(callgrind.json["profiles"][0]["totals"]) == ["Ir"]
    assert instructions(callgrind)["before"] == instructions(child)["before"]
    assert "forked" not in child.stderr + callgrind.stderr
    assert "counted more than once" in cachegrind.stderr


@needs_valgrind
def test_no_debug_information_is_reported(record, tmp_path):
    result = record("cachegrind", "--", build(tmp_path / "build", FORKS), "once")

    assert result.exit_code == 0
    assert "The program has no debug information" in result.stderr


@needs_valgrind
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the program writes x86 code")
def test_jit_code_is_named_from_the_map_kept_in_the_recording(record, tmp_path):
    result = record("callgrind", "--", build(tmp_path / "build", JIT, "-g"))

    (kept,) = tmp_path.glob("*/*/perf-*.map.gz")
    assert instructions(result)["hundred_steps"] == 100
    assert not os.path.exists(f"/tmp/{kept.stem}")  # noqa: PTH110


@needs_valgrind
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--tool-arg=--no-such-flag", "--", "true"], "--no-such-flag"),
        (["--tool-arg=--log-file=x", "--", "true"], "sets this itself"),
        (["--", "false"], "status 1"),
    ],
)
def test_failures_name_their_cause(record, words, message):
    result = record("cachegrind", *words)

    assert result.exit_code == 2
    assert message in result.stderr


@needs_valgrind
def test_annotate_on_a_perf_recording(run_kernlens, fixtures, tmp_path):
    if not collector("perf").check().works:
        pytest.skip("needs perf")
    program = build(tmp_path / "build", (fixtures / "workloads/cnn.c").read_text(), "-O2", "-g")
    run_kernlens("record", "--with", "perf", "-o", tmp_path / "real", "--", program, 20)

    result = run_kernlens("annotate", tmp_path / "real", "--function", "matvec", "--format", "json")

    lines = result.json["functions"][0]["files"][0]["lines"]
    assert "weight[n][col]" in max(lines, key=lambda line: line["totals"]["cpu_ms"])["text"]


def test_caches_come_from_the_system_and_are_made_simulable(tmp_path):
    names = ("level", "type", "size", "ways_of_associativity", "coherency_line_size")
    described = ["1 Data 48K 12 64", "1 Instruction 32K 8 64", "3 Unified 36608K 11 64"]
    for index, values in enumerate([*described, "2 Unified 1024K 16 64", "4 Unified ? 0 0"]):
        (tmp_path / f"index{index}").mkdir()
        for name, value in zip(names, values.split(), strict=True):
            (tmp_path / f"index{index}" / name).write_text(f"{value}\n")

    assert caches.flags(tmp_path) == {
        "D1": "--D1=49152,12,64",
        "I1": "--I1=32768,8,64",
        "LL": "--LL=37748736,18,64",
    }
    assert caches.flags(tmp_path / "absent") == {}


@needs_valgrind
def test_work_lost_to_an_exec_is_said(record, tmp_path):
    text = '#include <unistd.h>\nint main(void) { return execlp("true", "true", (char *)0); }'

    result = record("cachegrind", "--no-cache-sim", "--", build(tmp_path / "a b", text, "-g"))

    assert re.search(r"a b/k replaced itself with \S*true\. What it did before", result.stderr)
    assert "0% of the instructions" not in result.stderr
