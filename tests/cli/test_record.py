import gzip
import importlib.util
import json
import resource
import shlex
import signal
import subprocess
import sys
import time

import pytest

import kernlens

MARKER = "### END OF WARMUP ###"


@pytest.fixture
def log(fixtures):
    return fixtures / "onednn" / "base_a.log"


@pytest.fixture
def record(run_kernlens, tmp_path):
    return lambda *args, **how: run_kernlens("record", "-o", "rec", *args, cwd=tmp_path, **how)


def test_records_resnet_under_pytorch(record, fixtures, tmp_path):
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs PyTorch")
    resnet = fixtures / "workloads" / "resnet.py"

    done = record("-d", MARKER, "--", sys.executable, resnet, "--iterations", "1")

    assert done.exit_code == 0
    assert "of wall time" in done.stdout
    assert MARKER in done.stderr
    assert "wall_ms" in done.stderr
    assert "onednn_verbose" not in done.stderr
    (profile,) = kernlens.summarize(kernlens.load(tmp_path / "rec")).to_dict()["profiles"]
    assert (profile["rows"][0]["op"], profile["rows"][0]["calls"]) == ("convolution", 20)


def test_groups_as_summary_does(record, log):
    done = record("--by", "impl", "--top", "1", "--format", "json", "--", "cat", log)

    assert done.json["profiles"][0]["rows"][0]["impl"]


@pytest.mark.parametrize(("ms", "advised"), [(0.001, True), (1e6, False)])
def test_a_log_of_under_half_of_the_run_names_the_probes(record, ms, advised):
    line = f"onednn_verbose,exec,cpu,reorder,jit:uni,undef,src_f32::blocked:ab:f0,,,8x8,{ms}"

    done = record("--", "echo", line)

    assert (done.exit_code, "--with auto" in done.stderr) == (0, advised)


@pytest.mark.parametrize(("share", "warned"), [(0.6, True), (0.05, False)])
def test_a_starved_run_says_so_under_its_step_time(run_kernlens, fixtures, tmp_path, share, warned):
    saved = (fixtures / "recording-torch/launch-1/probe.jsonl.gz").read_bytes()
    process = json.loads(gzip.decompress(saved)) | {"run_queue_share": share}
    (tmp_path / "probe.jsonl").write_text(json.dumps(process))

    second_line = run_kernlens("summary", tmp_path / "probe.jsonl").stdout.splitlines()[1]

    assert second_line.startswith("It waited for a core 60% of the time") == warned


def test_keeps_each_launch_untouched(record, log, tmp_path):
    done = record("--launches", "2", "--format", "json", "--", "cat", log)

    assert done.json["profiles"][0]["total_ms"] == pytest.approx(417.97, abs=0.001)
    for number in (1, 2):
        saved = tmp_path / "rec" / f"launch-{number}" / "output.log.gz"
        assert gzip.decompress(saved.read_bytes()) == log.read_bytes()


@pytest.mark.parametrize(("name", "calls"), [("mkl-mixed-units", 13), ("zendnn-prof", 12)])
def test_takes_other_libraries_records_from_standard_error(record, fixtures, name, calls):
    path = shlex.quote(str(fixtures / "cases" / f"{name}.log"))

    done = record("--format", "json", "--", f"sh -c {shlex.quote(f'cat {path} >&2')}")

    assert done.json["profiles"][0]["calls"] == calls
    assert "SGEMM" not in done.stderr
    assert "zendnn_primitive" not in done.stderr


def test_the_program_reads_our_standard_input(record, log):
    assert (
        record("--format", "json", "cat", stdin=log.read_bytes()).json["profiles"][0]["calls"]
        == 316
    )


def test_keeps_only_variables_that_affect_performance(record, log, tmp_path):
    env = {"AWS_REGION": "hidden", "OMP_PLACES": "cores", "MKL_LICENSE_KEY": "hidden"}

    record("--", "HF_TOKEN=hidden", "OMP_NUM_THREADS=3", "cat", log, env=env)

    text = (tmp_path / "rec" / "run.json").read_text()
    (launch,) = json.loads(text)["launches"]
    assert "hidden" not in text
    assert launch["command"].startswith("OMP_NUM_THREADS=3 cat ")
    assert launch["environment"].items() >= {"OMP_PLACES": "cores", "OMP_NUM_THREADS": "3"}.items()


def test_a_failing_program_keeps_what_it_recorded(record, log, tmp_path):
    done = record("--launches", "3", "--", "sh", "-c", 'cat "$0"; echo boom >&2; exit 7', log)

    assert (done.exit_code, done.stdout) == (2, "")
    assert "error: sh exited with status 7. Its last lines:" in done.stderr
    assert "  boom\n" in done.stderr
    profile = kernlens.load(tmp_path / "rec")
    assert (profile.calls, len(profile.runs)) == (316, 1)
    assert profile.incomplete
    assert "exited with status 7" in profile.warnings[0]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--", "no-such-program"], "no such program"),
        (["--", "./no-interpreter"], "#! line"),
        (["--events", "cycles", "--", "true"], "--events does not apply to onednn"),
    ],
)
def test_a_run_that_cannot_start_leaves_nothing(record, tmp_path, args, message):
    (tmp_path / "no-interpreter").touch(0o755)

    done = record(*args)

    assert done.exit_code == 2
    assert message in done.stderr
    assert not (tmp_path / "rec").exists()


def test_a_program_without_onednn_is_sent_to_the_sampler(record, tmp_path):
    done = record("--launches", "5", "--", "echo", "hello")

    assert done.exit_code == 2
    assert "--with sampler" in done.stderr
    assert done.stderr.count("hello") == 1


def test_only_force_and_a_new_result_replace_a_recording(record, log, tmp_path):
    folder = tmp_path / "rec"
    record("--launches", "2", "--", "cat", log)
    (folder / "notes.txt").write_text("mine")
    (tmp_path / "no-interpreter").touch(0o755)
    before = sorted(folder.rglob("*")), (folder / "run.json").read_text()

    assert "--force" in record("--", "cat", log).stderr
    for program in ("./no-interpreter", "false"):
        assert record("--force", "--", program).exit_code == 2
    assert (sorted(folder.rglob("*")), (folder / "run.json").read_text()) == before

    assert record("--force", "--", "head", "-17", log).exit_code == 0
    assert sorted(path.name for path in folder.iterdir()) == ["launch-1", "notes.txt", "run.json"]
    assert kernlens.load(folder).calls == 10


@pytest.mark.parametrize("name", ["thesis.tex", "run.json"])
def test_force_never_touches_another_folder(record, log, tmp_path, name):
    (tmp_path / "rec").mkdir()
    (tmp_path / "rec" / name).write_text("{}")

    done = record("--force", "--", "cat", log)

    assert done.exit_code == 2
    assert "not a recording" in done.stderr
    assert [path.read_text() for path in (tmp_path / "rec").iterdir()] == ["{}"]


def start(folder, script, log, **how):
    words = ["record", "-o", folder, "--", "sh", "-c", script, log]
    command = [sys.executable, "-m", "kernlens", *map(str, words)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **how)


def calls_so_far(folder):
    try:
        return kernlens.load(folder).calls
    except kernlens.KernlensError:
        return 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_recording_opens(log, tmp_path, number):
    def hear_ctrl_c():  # a background job inherits it ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with start(tmp_path, 'cat "$0"; exec sleep 60', log, preexec_fn=hear_ctrl_c) as recorder:
        while calls_so_far(tmp_path) < 316 and recorder.poll() is None:
            time.sleep(0.1)
        recorder.send_signal(number)
        _, stderr = recorder.communicate()

    assert recorder.returncode == (130 if number == signal.SIGINT else -number)
    assert "Traceback" not in stderr
    profile = kernlens.load(tmp_path)
    assert profile.calls == 316
    assert "launch 1 was interrupted" in profile.warnings[-1]


def test_a_full_disk_ends_the_program_and_keeps_the_start(log, tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    with start(tmp_path, 'while cat "$0"; do :; done', log, preexec_fn=small_disk) as recorder:
        _, stderr = recorder.communicate()

    assert recorder.returncode == 2
    assert "cannot write the recording" in stderr
    assert "Traceback" not in stderr
    assert kernlens.load(tmp_path).calls > 316
