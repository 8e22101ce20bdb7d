import csv
import json
import os
import re
from types import SimpleNamespace

import pytest
from replaying import AS_LOGGED, COPY, KINDS, RELU, START, executions, results

from kernlens import machine
from kernlens.libraries.onednn.problem import PrimitiveProblem
from kernlens.libraries.onednn.replay.echo import compare_lines
from kernlens.libraries.onednn.verbose.line import parse_line
from kernlens.libraries.reproducing import trial
from kernlens.libraries.reproducing.result import Result
from kernlens.libraries.reproducing.setups import Options
from kernlens.libraries.torch.reproducer import REPRODUCER as TORCH
from kernlens.model.sites import Kernel


@pytest.fixture
def replay(prefix, run_kernlens):
    def run(*arguments, lib="3.12.1", **more):
        return run_kernlens("replay", *arguments, "--lib", lib, "--format", "json", **more)

    return run


def assert_identical(run, log):
    """A layout left to the library follows the CPU's caches too, which --isa does not limit."""
    expected = list(dict.fromkeys(executions(log.read_text())))
    printed = executions("\n".join(result["verbose"] or "" for result in results(run)))
    assert run.exit_code == 0
    assert list(map(without_chosen_layouts, printed)) == list(map(without_chosen_layouts, expected))
    assert {r["status"] for r in results(run)} == {"ok"}
    assert all((r["message"] or "not checked").startswith("not checked") for r in results(run))
    assert [r["identical"] for r in results(run)] == list(map(str.__eq__, printed, expected))


def without_chosen_layouts(line):
    return re.sub(r"(:a)p?(:blocked:)\w+", r"\1\2any", line)


def test_every_kind_prints_its_line_again(replay):
    assert len({line.split(",")[5] for line in executions(KINDS.read_text())}) == 20

    assert_identical(replay(KINDS, *AS_LOGGED, "--check-accuracy"), KINDS)


def test_a_real_training_run(replay, fixtures):
    log = fixtures / "onednn" / "train.log"

    assert_identical(replay(log, *AS_LOGGED), log)


@pytest.mark.slow
def test_the_corpus_is_identical_and_raises_no_alarm(replay, shared):
    log = shared / "onednn" / "corpus" / "lines.log"

    run = replay(log, *AS_LOGGED, "--check-bounds", "--check-accuracy", timeout=900)

    assert_identical(run, log)
    assert sum(bool(result["accuracy"]) for result in results(run)) > 550


def test_lines_of_2x_run_as_the_same_problem(replay, shared):
    run = replay(shared / "onednn" / "corpus" / "v2.log", *AS_LOGGED)

    assert {result["status"] for result in results(run)} == {"ok"}
    assert {d["field"] for result in results(run) for d in result["differences"]} == {"impl"}


def test_old_dialects_are_compared_by_meaning(replay):
    lines = (
        "mkldnn_verbose,exec,convolution,jit:avx2,forward_training,fsrc:nChw8c fwei:OIhw8i8o fbia:x fdst:nChw8c,alg:convolution_direct,mb2_ic16oc16_ih9oh9kh3sh1dh0ph1_iw9ow9kw3sw1dw0pw1,1",
        "dnnl_verbose,exec,cpu,eltwise,jit:avx2,forward_inference,data_f32::blocked:ab:f0 diff_undef::undef::f0,,alg:eltwise_bounded_relu alpha:6 beta:0,7x33,1",
    )

    assert [result["identical"] for result in results(replay(*lines, *AS_LOGGED))] == [True, True]


def test_an_old_versions_weight_layout_does_not_force_reference_code(replay):
    line = "onednn_verbose,exec,cpu,convolution,brgconv:avx512_core,forward_inference,src_f32::blocked:acdb:f0 wei_f32::blocked:Acdb64a:f0 bia_undef::undef::f0 dst_f32::blocked:acdb:f0,,alg:convolution_direct,mb1_ic16oc64_ih9oh9kh3sh1dh0ph1_iw9ow9kw3sw1dw0pw1,1"

    (row,) = replay(line, *AS_LOGGED).json["rows"]

    assert ",brg_conv_fwd:avx2," in row["results"][0]["verbose"]
    assert "chose the layout of the weights" in row["assumed"][0]


def test_a_forks_line_is_compared_by_meaning(replay):
    line = "zendnn_primitive_execute,cpu,eltwise,jit:avx2,forward_inference,data_f32::blocked:ab:f0,,alg:eltwise_tanh alpha:0 beta:0,7x33,0.25,ms\n"

    assert results(replay("-", *AS_LOGGED, stdin=line))[0]["identical"] is True


def test_descriptors_that_no_public_call_makes(replay):
    view = f"{START}reorder,jit:uni,undef,src:f32:0:blocked:aBcd8b:1600x200x40x8:f0 dst:f32::blocked:abcd::f0,,,2x16x5x5,1"

    (result,) = results(replay(view, *AS_LOGGED, "--check-bounds"))

    assert result["status"] == "ok"
    assert "src:f32:0:blocked:aBcd8b:1600x200x40x8:f0" in result["verbose"]


def test_a_descriptor_of_unknown_structure_is_not_written_to(replay, faulty):
    reorder = f"{START}reorder,jit:uni,undef,src:f32::blocked:abcd::f0 dst:{{}},,,16x16x5x5,1"
    targets = (
        "f32:0:blocked:abcd::f0",
        "f32::blocked:aBcd8b:1600x200x40x8:f0",
        "s8::blocked:ABcd2b8a4b::f3:s8m1:sa0.5",
        "f32::blocked:aBcd8b::f0",
    )
    flags = *AS_LOGGED, "--check-bounds"

    run = replay(*map(reorder.format, targets), *flags, lib=faulty, env={"FAULT": "structure"})

    assert run.exit_code == 0
    assert [result["status"] for result in results(run)] == ["unsupported"] * 3 + ["ok"]
    assert all("cannot give this library" in result["message"] for result in results(run)[:3])


@pytest.mark.parametrize("flag", "po")
def test_padding_that_was_not_replayed_differs_across_dialects(flag):
    line = RELU.replace("data:f32:", f"data_f32:{flag}")
    kernel = Kernel("", "eltwise", line=line, problem=PrimitiveProblem(parse_line(line).primitive))

    assert compare_lines(kernel, RELU) == [("layout", "data:padded", "data:ab")]


def test_threads_that_share_a_core_bring_a_warning(replay):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        run = replay(RELU.replace("7x33", "2000x3000"), "--threads", 4, "--repeat", 5)
    finally:
        os.sched_setaffinity(0, allowed)

    assert "Threads waited for a core during 1 of 1 timings" in run.stderr


def test_another_implementation_is_reported(replay):
    run = replay(RELU, "--repeat", 1, "--isa", "sse41", "--threads", 2)

    assert results(run)[0]["identical"] is False
    assert results(run)[0]["differences"] == [
        {"field": "impl", "logged": "jit:avx2", "replayed": "jit:sse41"}
    ]
    assert run.json["libraries"] == [
        {
            "name": "3.12.1",
            "version": "3.12.1",
            "isa": "Intel SSE4.1",
            "threads": 2,
            "runtime": "OpenMP",
        }
    ]


def test_the_users_verbose_settings_do_not_hide_the_line(replay):
    env = {"ONEDNN_VERBOSE": "all,filter=conv", "ONEDNN_VERBOSE_TIMESTAMP": "1"}

    assert executions(results(replay(RELU, *AS_LOGGED, env=env))[0]["verbose"]) == executions(RELU)


def test_the_time_is_the_librarys_own_warm_figure(replay):
    run = replay(RELU.replace("7x33", "2000x3000"), "--threads", 1)

    (result,) = results(run)
    assert result["time_ms"] == float(result["verbose"].rpartition(",")[2]) > 0.1
    assert run.json["rows"][0]["logged_ms"] == 0.5


def test_unsupported_rows_say_why_and_the_rest_go_on(replay):
    lines = (
        RELU.replace(",,alg", ",attr-future:1,alg"),
        RELU.replace("cpu", "gpu"),
        RELU.replace("7x33", "3000000x3000000"),
        RELU.replace("f32", "s4"),
        COPY,
    )

    run = replay(*lines, *AS_LOGGED)

    assert run.exit_code == 0
    assert [result["status"] for result in results(run)] == ["unsupported"] * 4 + ["ok"]
    for result, words in zip(results(run), ("attr-future", "--engine cpu", "too large", "library")):  # noqa: B905
        assert words in result["message"]
        assert (result["identical"], result["verbose"], result["time_ms"]) == (False, None, None)
    assert "4 of 5 results are unsupported" in run.stderr


def test_a_gpu_line_on_the_cpu_is_not_identical(replay):
    (result,) = results(replay(RELU.replace("cpu", "gpu"), *AS_LOGGED, "--engine", "cpu"))

    assert result["differences"] == [{"field": "device", "logged": "gpu", "replayed": "cpu"}]


@pytest.mark.parametrize(
    ("fault", "flags", "words"),
    [
        ("crash", (), "SIGSEGV"),
        ("crash", ("--sequence",), "SIGSEGV"),
        ("hang", ("--timeout", 3), "hung"),
    ],
)
def test_a_crash_or_hang_costs_one_row(replay, faulty, fault, flags, words):
    lines = COPY, RELU, COPY.replace("7x33", "8x33")

    run = replay(*lines, *AS_LOGGED, *flags, lib=faulty, env={"FAULT": fault})

    assert run.exit_code == 0
    assert [result["status"] for result in results(run)] == ["ok", "crashed", "ok"]
    assert words in results(run)[1]["message"]


def test_a_sequence_keeps_every_call_in_order(replay):
    lines = [RELU, COPY, RELU.replace(",0.5", ",0.75"), RELU.replace("cpu", "gpu"), COPY]

    run = replay("-", "--sequence", *AS_LOGGED, stdin="\n".join([*lines, ""]))

    assert [row["logged_ms"] for row in run.json["rows"]] == [0.5, 0.25, 0.75, 0.5, 0.25]
    assert [r["identical"] for r in results(run)] == [True, True, True, False, True]


def test_selection_and_top(replay):
    costliest = replay(COPY, RELU, *AS_LOGGED, "--top", 1).json["rows"]
    chosen = replay(COPY, RELU, *AS_LOGGED, "--kernel", costliest[0]["id"]).json["rows"]

    assert [row["line"] for row in costliest] == [row["line"] for row in chosen] == [RELU]


def test_several_libraries_are_launched_in_turn_and_judged(replay):
    run = replay(RELU, "--lib", "3.13.4", "--launches", 2, "--threads", 1)

    first, second = run.json["rows"][0]["results"]
    assert [library["version"] for library in run.json["libraries"]] == ["3.13.4", "3.12.1"]
    assert (run.json["launches"], first["verdict"], second["against"]) == (2, None, "3.13.4")
    assert second["ratio"] == pytest.approx(second["time_ms"] / first["time_ms"])
    assert second["interval"][0] <= second["ratio"] <= second["interval"][1]


def test_table_and_csv(prefix, run_kernlens):
    arguments = "replay", RELU, COPY, "--lib", "3.12.1", "--lib", "3.13.4", *AS_LOGGED

    table, rows = (
        run_kernlens(*arguments).answer,
        run_kernlens(*arguments, "--format", "csv").stdout,
    )

    assert "2 kernels on 3.12.1: 2 as logged." in table and "Unreplicated" in table
    assert max(map(len, table.splitlines())) <= 80
    assert [row["library"] for row in csv.DictReader(rows.splitlines())] == ["3.12.1", "3.13.4"] * 2


def test_an_input_without_primitives_is_refused(run_kernlens, fixtures):
    run = run_kernlens("replay", fixtures / "cases" / "mkl-mixed-units.log")

    assert run.exit_code == 2
    assert "no execution of a oneDNN primitive" in run.stderr


def test_variants_do_the_same_work_in_other_ways(replay):
    conv = "benchdnn --conv --dir=FWD_I --stag=abx --wtag=abx --dtag=abx mb1ic16ih9oc16kh3ph1"

    (result,) = results(replay(conv, *AS_LOGGED, "--variants"))

    lines = {variant["name"]: variant["verbose"] for variant in result["variants"]}
    assert "wei:f32:a:" in lines["library's weight layout"]
    assert "src:f32:a:" in lines["library's layouts"]
    assert "src:f32::blocked:acdb" in lines["channels-last"]
    assert "src:u8" in lines["int8"] and "wei:s8" in lines["int8"]
    assert "bf16" not in lines  # AVX2 has no instructions for it
    assert ("2 threads" in lines) == (len(os.sched_getaffinity(0)) in (2, 4, 5))
    assert {line.split(",")[-2] for line in lines.values()} == {result["verbose"].split(",")[-2]}
    assert all(variant["ratio"] > 0 for variant in result["variants"])


def test_the_peak_is_measured_once_and_gives_each_kernel_its_share(replay, prefix, tmp_path):
    product = "benchdnn --matmul 64x256:256x256"
    env = {"XDG_CACHE_HOME": str(tmp_path)}

    (result,) = results(replay(product, "--threads", 1, "--isa", "sse41", lib=prefix, env=env))

    (file,) = tmp_path.glob("kernlens/peak-*.json")
    peak = json.loads(file.read_text())["gflop_per_s"]
    assert result["gflop_per_s"] == pytest.approx(2 * 64 * 256 * 256 / result["time_ms"] / 1e6)
    assert result["share_of_peak"] == pytest.approx(result["gflop_per_s"] / peak["f32"])
    assert peak["int8"] > 0


def test_a_peak_that_a_kernel_beats_is_measured_again(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    machine.keep_peak(machine.Peak({"f32": 0.001, "int8": 7.0}, [(1 << 15, 1e6)], 1e6, 1))
    kernel = SimpleNamespace(flops=1100, bytes_moved=None, dtype="f32", device=None)
    loaded = SimpleNamespace(runtime=None, threads=1)
    runner = SimpleNamespace(kernels=[kernel], loaded=loaded, reproducer=TORCH, setup=None)

    trial._rate(runner, [(0, result := Result("ok", time_ms=1))], Options())

    assert result.share_of_peak < 0.1
    assert machine.peak().gflop_per_s["int8"] == 7


def test_a_benchdnn_command_shows_the_implementation_that_ran(prefix, run_kernlens):
    run = run_kernlens("replay", "benchdnn --eltwise --alg=relu 7x33", "--lib", prefix, *AS_LOGGED)

    assert "the library chose jit:avx2" in run.stdout
