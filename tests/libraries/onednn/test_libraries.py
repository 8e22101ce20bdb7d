import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from replaying import AS_LOGGED, RELU

from kernlens.errors import KernlensError
from kernlens.libraries.onednn import isa
from kernlens.libraries.onednn.install import libraries


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)


@pytest.fixture
def nothing_installed(monkeypatch):
    monkeypatch.setattr(libraries, "_installed", list)


def test_two_runs_fetch_once_over_the_remains_of_a_killed_one(prefix, run_kernlens, tmp_path):
    cache = tmp_path / "kernlens" / "onednn"
    (cache / ".3.13.4.partial" / "prefix" / "lib").mkdir(parents=True)
    (cache / ".3.13.4.partial" / "prefix" / "lib" / "libdnnl.so.3").write_text("half")

    def fetch(_):
        arguments = "replay", RELU, "--lib", "3.13.4", *AS_LOGGED, "--format", "json"
        return run_kernlens(*arguments, env={"XDG_CACHE_HOME": str(tmp_path)})

    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(fetch, range(2)))

    assert [run.json["libraries"][0]["version"] for run in runs] == ["3.13.4"] * 2
    assert any("Fetching oneDNN 3.13.4" in run.stderr for run in runs)
    assert {path.name for path in cache.iterdir()} - {".3.13.4.lock"} == {"3.13.4"}


def test_a_cached_version_needs_no_network(prefix, offline, nothing_installed):
    notes = []

    assert libraries.resolve("v3.12.1", libraries.Notices()).path.is_relative_to(prefix)
    assert libraries.choose("3.12.2", libraries.Notices(notes.append)).version == "3.12.1"
    assert "3.12.1, the nearest to the log's 3.12.2" in notes[0]
    assert "3.12.1" in [library.version for library in libraries.known()]


def test_fetching_without_the_extra_says_what_to_install(offline, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    with pytest.raises(KernlensError, match=r"kernlens\[replay\]"):
        libraries.resolve("3.12.1", libraries.Notices())


def test_an_installed_library_comes_first(prefix, offline, monkeypatch):
    monkeypatch.setenv("DNNLROOT", str(prefix))

    assert libraries.choose("3.13.4", libraries.Notices()).origin == "installed"


@pytest.mark.parametrize(
    ("wanted", "nearest"),
    [
        ((2, 7, 0), (3, 11, 1)),
        ((3, 12, 9), (3, 12, 1)),
        ((3, 13, 0), (3, 13, 4)),
        (None, (3, 13, 4)),
    ],
)
def test_nearest_version(wanted, nearest):
    assert libraries.nearest(wanted, [(3, 11, 1), (3, 12, 0), (3, 12, 1), (3, 13, 4)]) == nearest


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("3.99", "It offers 3."),
        ("2.6.3", "kernlens benchdnn"),
        ("missing.so", "no such file"),
        (".", "holds no libdnnl"),
        ("text.so", "cannot use it"),
    ],
)
def test_a_library_that_cannot_be_used(prefix, run_kernlens, tmp_path, name, words):
    (tmp_path / "text.so").write_text("not a library")

    run = run_kernlens("replay", RELU, "--lib", name, cwd=tmp_path)

    assert (run.exit_code, run.stdout) == (2, "")
    assert words in run.stderr


def test_a_2x_library_is_refused_by_what_it_says_of_itself(faulty, run_kernlens):
    run = run_kernlens("replay", RELU, "--lib", faulty, env={"FAULT": "version"})

    assert run.exit_code == 2
    assert "2.6.3" in run.stderr and "benchdnn" in run.stderr


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("Intel SSE4.1", "sse41"),
        ("Intel AVX2 with Intel DL Boost", "avx2_vnni"),
        ("Intel AVX-512 with Intel DL Boost and bfloat16 support", "avx512_core_bf16"),
        ("Intel AVX10.1 and Intel AMX with bfloat16 and 8-bit integer support", "avx512_core_amx"),
        ("Intel AVX10.1 and Intel AMX with bfloat16, float16 and 8-bit", "avx512_core_amx_fp16"),
        ("AArch64 SVE (256 bits)", None),
    ],
)
def test_isa_of_a_header(header, name):
    assert isa.name_of(header) == name


def test_a_frameworks_own_copy_is_refused_with_the_nearest_release(prefix, run_kernlens, tmp_path):
    log = f"onednn_verbose,info,oneDNN v3.12.1 (commit 0)\n{RELU}\n"
    source = ["gcc", "-shared", "-xc", "-", "-o", tmp_path / "libtensorflow_cc.so"]
    subprocess.run(source, input=b"int TF_Version;", check=True)

    run = run_kernlens("replay", "-", "--lib", tmp_path / "libtensorflow_cc.so", stdin=log)

    assert run.exit_code == 2
    assert "builds oneDNN into itself" in run.stderr and "--lib 3.12.1" in run.stderr
