"""`tune`, on real programs."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest
import torch

from kernlens.experiments.tuning.heats import Candidate
from kernlens.experiments.tuning.program import Facts, Loader, Model, Program, Session
from kernlens.experiments.tuning.remedies import REMEDIES
from kernlens.experiments.tuning.remedy import options_of
from kernlens.model.costs import EXEC_TIME
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Kernel

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def tune(run_kernlens, tmp_path):
    def run(command, *flags):
        words = ("tune", "--format", "json", *flags, "--", *shlex.split(command))
        done = run_kernlens(*words, cwd=tmp_path)
        done.trials = {trial["id"]: trial for trial in done.json["trials"]} if done.stdout else {}
        return done

    return run


def test_the_pasted_code_gives_the_reported_gain(tune, session, model, run_kernlens, tmp_path):
    # The sleep keeps the gain from resting on a few microseconds.
    path, flags = model(folded=12), "unoptimized=1 sleep=3 steps=40"

    run = tune(
        session(f"{flags} fragile=1", path), "--only", "ort-optimization,malloc", "-o", "out"
    )

    best = run.json["best"]
    assert (run.exit_code, best["ids"], best["environment"]) == (0, ["ort-optimization"], {})
    assert best["max_error"] < 1e-6
    assert "runs the program many times" in run.stderr.splitlines()[0]
    assert run.trials["malloc"]["status"] == "failed"
    assert "MemoryError: this allocator will not do" in run.trials["malloc"]["reason"]
    assert json.loads((tmp_path / "out/tune.json").read_text()) == run.json
    assert "ort-optimization" in (tmp_path / "out/report.html").read_text()
    assert [path.name for path in tmp_path.iterdir()] == ["out"]

    pasted = tmp_path / "pasted.py"
    pasted.write_text((PROGRAMS / "session.py").read_text().replace("# PASTE", best["code"]))
    commands = session(flags, path), session(flags, path, pasted)
    again = run_kernlens("ab", "--with", "ort", *commands, "--launches", 3, "--format", "json").json
    assert again["interval"][0] < 1.05 * best["interval"][1]
    assert best["interval"][0] < 1.05 * again["interval"][1]


def test_nothing_helps_and_outputs_that_differ_are_ruled_out(session, run_kernlens, tmp_path):
    words = ("--only", "int8,ort-optimization,compile", "--tolerance", "1e-3")

    run = run_kernlens("tune", *words, "--", *shlex.split(session("steps=30")), cwd=tmp_path)

    text = " ".join(run.stdout.split())
    assert (run.exit_code, text[:14]) == (0, "Nothing helped")
    assert "differs It changes y beyond --tolerance 0.001." in text
    assert "ort-optimization: already so" in text
    assert "compile: it is for another framework" in text
    assert not list(tmp_path.iterdir())


def test_a_program_that_differs_from_itself_is_not_trusted(tune, session, model):
    command = session("unoptimized=1 unrepeatable=1 steps=20", model(folded=4))

    run = tune(command, "--only", "ort-optimization")

    assert run.json["best"] is None
    assert run.trials["ort-optimization"]["status"] == "differs"
    assert any("differ from themselves" in note for note in run.json["notes"])


def test_a_model_file_can_be_tuned(run_kernlens, model):
    run = run_kernlens("tune", model(), "--shape", "batch=8", "--only", "int8", "--format", "json")

    (trial,) = run.json["trials"]
    assert (trial["status"], trial["reason"]) == ("skipped", "lower precision needs --tolerance")
    assert run.json["baseline_ms"] > 0


def test_a_training_loop_gets_no_inference_remedy(tune, module):
    names = ["inference-mode", "no-grad", "fold-batch-norm", "pack-weights", "int8", "bf16"]

    run = tune(module("train"), "--only", ",".join(names), "--tolerance", "0.5")

    assert {name: trial["reason"] for name, trial in run.trials.items()} == dict.fromkeys(
        names, "the program trains"
    )


def test_pytorch_outputs_are_checked_on_unseeded_weights(tune, module):
    run = tune(module("float64"), "--only", "float32", "--tolerance", "1e-12")

    assert run.trials["float32"]["status"] == "differs"
    assert 1e-9 < run.trials["float32"]["max_error"] < 1e-5
    assert not any("themselves" in note for note in run.json["notes"])


@pytest.mark.usefixtures("ctrl_c_works")
def test_ctrl_c_prints_what_was_tried(session, model, tmp_path, all_gone):
    program = shlex.split(session("unoptimized=1 sleep=3 log=log", model(folded=12)))
    words = ["tune", "--only", "ort-optimization", "--format", "json", "--", *program]
    pipe, command = subprocess.PIPE, [sys.executable, "-m", "kernlens", *words]
    with subprocess.Popen(command, cwd=tmp_path, stdout=pipe, stderr=pipe, text=True) as tuning:
        next(line for line in tuning.stderr if line.startswith("Confirming"))
        assert next(tuning.stderr).startswith("Round 1")
        tuning.send_signal(signal.SIGINT)
        result = json.loads(tuning.communicate(timeout=60)[0])

    assert (tuning.returncode, result["best"], result["complete"]) == (130, None, False)
    assert result["trials"][0]["ratio"] < 1
    assert all_gone(tmp_path / "log")


@pytest.mark.parametrize(
    ("flags", "program", "message"),
    [
        (("--only", "magic"), "steps=30", "There is no remedy magic. Choose from: threads,"),
        (("-o", "."), "steps=30", "is not from `tune`"),
        ((), "steps=3", "too few steps"),
        ((), "crash=1", "RuntimeError: out of luck"),
    ],
)
def test_what_cannot_be_tuned_gets_one_message(tune, session, tmp_path, flags, program, message):
    (tmp_path / "mine").touch()

    run = tune(session(program), *flags)

    assert (run.exit_code, run.stdout) == (2, "")
    assert message in run.stderr


def program(given=None, **facts):
    kinds = ["Linear", "Conv2d", "BatchNorm2d"]
    model = Model("Net", "a.py:1", kinds, ["float32"], True, True, *[False] * 5)
    run = Run()
    run.conditions.usable_cpus = 4.5
    for op in ("aten::addmm", "aten::conv2d"):
        run.cost(EXEC_TIME, Kernel(op, op)).add_bulk(1)
    profile = Profile("p", "torch-probe", [EXEC_TIME], [run])
    return Program(Facts(**{"models": [model], "threads": 32, **facts}), profile, given or {})


def offered(name, to):
    return list(options_of(REMEDIES[name], to, tolerance=1))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("names", "error", "absent"),
    [
        ("fold-batch-norm", 1e-5, "aten::batch_norm"),
        ("pack-weights", 1e-5, "aten::addmm"),
        ("int8", 0.1, "aten::addmm"),
        ("no-grad pack-weights channels-last fold-batch-norm", 1e-5, "aten::batch_norm"),
        ("inference-mode int8 fold-batch-norm", 0.1, "aten::batch_norm"),
    ],
)
def test_code_to_paste_changes_the_ops_and_keeps_the_outputs(names, error, absent):
    torch.manual_seed(0)
    nn, subject = torch.nn, program()
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(144, 8)
    model, x = nn.Sequential(*layers).eval(), torch.randn(2, 3, 8, 8)
    model[1].running_mean += 0.5
    expected = model(x)
    recipe = Candidate([offered(name, subject)[0] for name in names.split()]).recipe

    exec(recipe.to_paste(subject.facts), {"torch": torch, "model": model})
    with torch.profiler.profile() as profile:
        found = model(x)

    assert (found - expected).abs().max() < error * expected.abs().max()
    assert absent not in {event.name for event in profile.events()}


def test_threads_stay_within_the_quota():
    assert [one.id for one in offered("threads", program())] == [f"threads={n}" for n in (4, 2, 1)]


def test_a_program_with_no_model_gets_variables_and_no_empty_recipe():
    plain = program(models=[], threads=None, environment={"OMP_NUM_THREADS": "2"})

    four, one = offered("threads", plain)

    assert (four.id, one.recipe.environment["OPENBLAS_NUM_THREADS"]) == ("threads=4", "1")
    assert offered("denormals", plain) == ["the program calls no model"]
    assert offered("omp-passive", plain) == ["it does not use OpenMP"]


@pytest.mark.parametrize("threads", [1, 2, 64])
def test_onnx_runtime_accepts_the_pinning(model, threads):
    sessions = [Session(None, "ORT_ENABLE_ALL", 2, {}, True, [])]
    (pinning,) = offered("pin-threads", program(models=[], sessions=sessions))
    options, cpus = onnxruntime.SessionOptions(), sorted(os.sched_getaffinity(0))[:threads]
    options.intra_op_num_threads = threads

    exec(pinning.recipe.code["session"], {"options": options})
    session = onnxruntime.InferenceSession(model(), options)

    assert session.get_session_options().intra_op_num_threads == len(cpus)


def test_a_limit_is_lifted_where_it_was_set():
    limit = {"ONEDNN_MAX_CPU_ISA": "SSE41"}

    (outside,) = offered("isa", program(limit, environment=limit))
    (inside,) = offered("isa", program(environment=limit))

    assert outside.recipe.environment == {"ONEDNN_MAX_CPU_ISA": "DEFAULT"}
    assert 'os.environ["ONEDNN_MAX_CPU_ISA"] = "DEFAULT"' in inside.recipe.code["model"]
    assert offered("isa", program()) == ["no limit is set"]


def test_workers_are_not_given_a_stream_to_repeat():
    (refused,) = offered("loader-workers", program(loaders=[Loader(None, 0, True)]))
    two, four = offered("loader-workers", program(loaders=[Loader(None, 0, False)]))

    assert "IterableDataset" in refused
    assert (two.id, four.id) == ("loader-workers=2", "loader-workers=4")


def test_the_manual_lists_every_remedy():
    manual = (Path(__file__).parents[2] / "docs/tune.md").read_text()

    assert [name for name in REMEDIES if f"`{name}`" not in manual] == []
