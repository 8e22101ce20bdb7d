import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from kernlens.model.steps import OUTSIDE

NODE = {"/dense/MatMul": 1}


def test_a_session_made_in_a_library_is_seen(profiled, model):
    run = profiled("sessions.py", model, "plain")

    assert run.profile.format == "ort-probe"
    assert run.run.steps.count + run.run.steps.warmup == 25
    assert run.calls("MatMul") == NODE
    assert run.sources("Softmax") == {'return self.session.run(None, {"x": x})[0]'}
    assert run.run.models == [(str(model), "ORT_ENABLE_ALL")]
    assert {p.name for p in run.folder.glob("launch-1/*")} == {"output.log.gz", "probe.jsonl.gz"}


def test_the_scripts_options_are_used_and_left_as_they_were(profiled, model):
    run = profiled("sessions.py", model, "own_options")

    assert (run.calls("MatMul"), run.run.threads) == (NODE, 1)
    assert "profiling: False" in run.stderr


def test_the_scripts_own_profile_stays_its_own(profiled, model):
    run = profiled("sessions.py", model, "own_profiler")

    (theirs,) = run.folder.parent.glob("theirs*.json")

    assert sum(event["name"] == "model_run" for event in json.loads(theirs.read_text())) == 25
    assert "own-profiler" in run.kinds
    assert run.run.steps.in_ops is None


def test_two_sessions_in_a_loop_are_one_step(profiled, model):
    run = profiled("sessions.py", model, "two_sessions")

    assert run.calls("MatMul") == {"/tiny/dense/MatMul": 1, "/tiny_2/dense/MatMul": 1}


def test_a_model_that_few_steps_call_is_named_with_the_way_to_see_it(profiled, model):
    words = ("sessions.py", model, "answers", *[40] * 8)

    by_token = profiled(*words)
    by_answer = profiled(*words, options=("--step", "tiny"))

    assert "ran in only 7 of 318 steps" in by_token.stderr
    assert "--step tiny starts" in by_token.stderr
    assert "occasional-call" not in by_answer.kinds
    assert sum(by_answer.calls("MatMul").values()) == 41


def test_rows_come_from_steps_that_make_the_usual_calls(profiled, model):
    def answering(*lengths):
        return profiled("sessions.py", model, "answers", *lengths, options=("--step", "tiny"))

    some_alike, none_alike = answering(2, 2, 9, 2, 9, 2, *[9] * 9), answering(*[2] * 6, *[9] * 9)

    assert sum(some_alike.calls("MatMul").values()) == 10
    assert "unusual-trace" not in some_alike.kinds
    assert "makes 10 model calls, but the rows are scaled from steps that made 3" in (
        none_alike.stderr
    )


def test_a_refused_run_shifts_no_other(profiled, model):
    run = profiled("sessions.py", model, "bad_feed")

    assert "refused" in run.stderr
    assert run.calls("MatMul") == NODE


def test_time_between_calls_is_outside_the_model(profiled, model):
    run = profiled("sessions.py", model, "slow_loop")

    outside = sum(cost.total for site, cost in run.profile.pooled().items() if site.op == OUTSIDE)

    assert outside >= 19.5


def test_steps_ends_an_endless_program_and_all_around_it(profiled, model):
    script = f"{sys.executable} sessions.py {model} forever; sleep 1000"

    run = profiled("sh", "-c", script, python=None, options=("--steps", "40"))

    assert run.run.steps.count >= 40
    assert run.run.steps.count + run.run.steps.warmup <= 80
    assert not run.profile.incomplete


def test_a_recording_does_not_grow_with_the_run(profiled, model):
    short, long = (profiled("sessions.py", model, "plain", steps) for steps in (1000, 30_000))

    sizes = [(run.folder / "launch-1/probe.jsonl.gz").stat().st_size for run in (short, long)]

    assert long.run.steps.count + long.run.steps.warmup == 30_000
    assert len(long.run.steps.times) == len(short.run.steps.times)
    assert sizes[1] < 1.3 * sizes[0]


def test_a_console_script_in_an_environment_without_kernlens(profiled, model, tmp_path):
    import onnxruntime

    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    packages = tmp_path / "env" / sysconfig.get_path("purelib", "venv", {"base": "."})
    for path in Path(onnxruntime.__path__[0]).parent.iterdir():
        if path.name.startswith(("onnxruntime", "numpy")):
            (packages / path.name).symlink_to(path)
    (tmp_path / "sitecustomize.py").write_text("print('their sitecustomize')")
    tool = tmp_path / "env/bin/embed"
    tool.write_text(
        f"#!{python}\nimport sys\nsys.path[0] = '.'\nimport sessions\nsessions.main()\n"
    )
    tool.chmod(0o755)
    assert subprocess.run([python, "-Ic", "import kernlens"], capture_output=True).returncode == 1

    run = profiled(f"PYTHONPATH={tmp_path}", tool, model, "plain", python=None)

    assert (run.calls("MatMul"), run.run.interpreter) == (NODE, str(python))
    assert run.stderr.count("their sitecustomize") == 1


def test_a_crash_keeps_the_steps_before_it(profiled, model):
    code = f"import sessions; sessions.plain({str(model)!r}); raise ValueError('no more data')"

    run = profiled("-c", code, exit_code=2)

    assert "exited with status 1" in run.stderr
    assert run.calls("MatMul") == NODE


def test_an_interrupt_keeps_the_steps_before_it(profiled, model):
    code = (
        f"import os, sessions; sessions.plain({str(model)!r}); os.kill(os.getppid(), 2);"
        f"sessions.forever({str(model)!r})"
    )

    run = profiled("-c", code, exit_code=130)

    assert "What was recorded is kept in run." in run.stderr
    assert run.calls("MatMul") == NODE


@pytest.mark.parametrize(
    ("options", "way", "cause"),
    [
        ((), "nothing", "imported ONNX Runtime but never called a model"),
        (("--step", "embedd"), "plain", "never called embedd"),
    ],
)
def test_a_run_without_steps_gets_one_message(profiled, run_kernlens, model, options, way, cause):
    run = profiled("sessions.py", model, way, options=options, exit_code=2)

    assert run.stderr.count("error:") == 1
    assert cause in run.stderr
    assert cause in run_kernlens("summary", run.folder).stderr


def test_a_sampler_keeps_only_the_steps(run_kernlens, model, tmp_path):
    code = (
        "import sys, time, onnxruntime, numpy\n"
        "options = onnxruntime.SessionOptions(); options.intra_op_num_threads = 1\n"
        "session = onnxruntime.InferenceSession(sys.argv[1], options)\n"
        "def burn(work):\n"
        "    end = time.process_time() + 0.5\n"
        "    while time.process_time() < end: work()\n"
        "burn(int)\n"
        "burn(lambda: session.run(None, {'x': numpy.ones((999, 64), 'f')}))\n"
        "burn(int)\n"
    )
    words = ("--with", "sampler", "-o", tmp_path / "r", "--format", "json")

    result = run_kernlens("record", *words, "--", sys.executable, "-c", code, model)

    assert result.json["profiles"][0]["total_ms"] == pytest.approx(500, rel=0.45)
