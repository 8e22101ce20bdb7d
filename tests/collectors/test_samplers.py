"""Real perf and real gprofng, on programs whose CPU time is known."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import kernlens
from kernlens.collectors import collector
from kernlens.collectors.base import Options
from kernlens.collectors.recorder import Recorder
from kernlens.model.costs import CPU_TIME
from kernlens.model.profile import Detail
from kernlens.process import Command
from kernlens.readers.request import Request

# Each part burns a set amount of its own CPU time, however busy the machine is.
BURNER = r"""
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#define OWN __attribute__((noipa))
static volatile double sink;
static double seconds;
static double now(clockid_t id) { struct timespec t; clock_gettime(id, &t); return t.tv_sec + t.tv_nsec / 1e9; }
OWN void ggml_vec_dot_f32(void) { for (int i = 0; i < 500000; i++) sink += i; }
#define PART(name) OWN void *name(void *_) { \
    double end = now(CLOCK_THREAD_CPUTIME_ID) + seconds; \
    while (now(CLOCK_THREAD_CPUTIME_ID) < end) ggml_vec_dot_f32(); \
    return 0; }
PART(ggml_compute_forward_add) PART(ggml_compute_forward_mul_mat) PART(ggml_compute_forward_norm)
int main(int argc, char **argv) {
    pthread_t thread;
    seconds = atof(argv[1]);
    if (!fork()) return !!ggml_compute_forward_add(0);
    wait(0);
    FILE *marks = fopen(argv[2], "w");
    fprintf(marks, "%f\n", now(CLOCK_REALTIME) * 1000);
    pthread_create(&thread, 0, ggml_compute_forward_mul_mat, 0);
    pthread_join(thread, 0);
    fprintf(marks, "%f\n", now(CLOCK_REALTIME) * 1000);
    fclose(marks);
    ggml_compute_forward_norm(0);
    return 0;
}
"""
# At 10 samples a second, gprofng needs over a second, on a fast machine too, to come within 15%.
STEPS = {"perf": "25", "gprofng": "240"}


def need(tool):
    if not (probe := collector(tool).check()).works:
        pytest.skip(f"{tool}: {probe.detail}")
    return collector(tool)


def build(source, binary):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    subprocess.run(["cc", "-O2", "-g", "-pthread", "-o", binary, source], check=True)
    return binary


@pytest.fixture(scope="module")
def cnn(fixtures, tmp_path_factory):
    return build(fixtures / "workloads" / "cnn.c", tmp_path_factory.mktemp("cnn") / "cnn")


@pytest.fixture(scope="module")
def burner(tmp_path_factory):
    folder = tmp_path_factory.mktemp("burner")
    (folder / "burner.c").write_text(BURNER)
    return build(folder / "burner.c", folder / "burner")


def used_ms(folder):
    (launch,) = json.loads((folder / "run.json").read_text())["launches"]
    return launch["user_ms"] + launch["system_ms"]


def by_op(profile):
    totals = {}
    for site, cost in profile.pooled().items():
        if site.kind == "kernel":
            totals[site.op] = totals.get(site.op, 0) + cost.total
    return totals


@pytest.mark.parametrize("tool", ["perf", "gprofng"])
def test_a_recording_matches_cpu_time_and_opens_without_any_tool(tool, cnn, tmp_path, run_kernlens):
    need(tool)
    program, folder = shutil.copy(cnn, tmp_path / "my cnn"), tmp_path / "a recording é"

    live = run_kernlens("record", "--with", tool, "-o", folder, "--", program, STEPS[tool])
    program.unlink()
    later = run_kernlens("summary", folder, "--format", "json", env={"PATH": ""})

    assert (live.exit_code, later.exit_code) == (0, 0)
    assert "unaccounted" not in live.stderr
    (profile,) = later.json["profiles"]
    assert profile["total_ms"] == pytest.approx(used_ms(folder), rel=0.15)
    assert "conv_forward" in [row["function"] for row in profile["rows"][:4]]
    assert "threads.so" not in (folder / "run.json").read_text()  # compare would call it a change


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid(), reason="needs root, to drop it")
@pytest.mark.parametrize("tool", ["perf", "gprofng"])
def test_recording_needs_no_root(tool, cnn):
    need(tool)
    as_nobody = {"user": 65534, "group": 65534, "extra_groups": [], "capture_output": True}
    paths = [str(Path(kernlens.__file__).parents[1]), *filter(None, sys.path)]
    env = {
        "PATH": "/usr/bin:/bin",
        "PYTHONPATH": ":".join(p for p in paths if p == paths[0] or "site-packages" in p),
    }
    python = f"/usr/bin/python{sys.version_info.major}.{sys.version_info.minor}"
    check = f"import kernlens.cli.main, kernlens.collectors as c; assert c.collector('{tool}').check().works"
    if (
        not Path(python).exists()
        or subprocess.run([python, "-c", check], env=env, cwd="/", **as_nobody).returncode
    ):
        pytest.skip(f"no other user can run kernlens and {tool} here")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        shutil.copy(cnn, folder)
        argv = [python, "-m", "kernlens", "record", "--with", tool, "-o", "r", "--", "./cnn"]

        done = subprocess.run([*argv, STEPS[tool]], env=env, cwd=folder, **as_nobody)

        assert done.returncode == 0, done.stderr
        recording = Path(folder) / "r"
        assert kernlens.load(recording).total_ms == pytest.approx(used_ms(recording), rel=0.15)
        assert b"with stacks" in done.stdout


@pytest.mark.parametrize(("tool", "seconds"), [("perf", 0.25), ("gprofng", 0.55)])
def test_scripts_children_and_threads_are_followed(tool, seconds, burner, tmp_path):
    script = tmp_path / "run.sh"
    script.write_text(f"#!/bin/sh\n{burner} {seconds} {tmp_path}/marks\ntrue\n")
    script.chmod(0o755)
    recorder = Recorder(tmp_path / "r", need(tool), Command((str(script),)), show=False)

    recorder.launch()

    each = pytest.approx(seconds * 1000, rel=0.3)
    ops = by_op(recorder.read(Request()))
    assert [ops.get(op) for op in ("ADD", "MUL_MAT", "NORM")] == [each] * 3


@pytest.mark.parametrize(("tool", "seconds"), [("sampler", 0.25), ("gprofng", 0.55)])
def test_a_window_keeps_only_its_own_samples(tool, seconds, burner, tmp_path):
    inner, marks = need(tool), tmp_path / "marks"

    class Windowed:
        name, takes, check, notices = inner.name, inner.takes, inner.check, inner.notices

        def collect(self, job):
            inner.collect(job, lambda: tuple(map(float, marks.read_text().split())))

    command = Command((str(burner), str(seconds), str(marks)))
    recorder = Recorder(tmp_path / "r", Windowed(), command, show=False)

    recorder.launch()

    profile = recorder.read(Request())
    ops = by_op(profile)
    assert ops.pop("MUL_MAT") == pytest.approx(seconds * 1000, rel=0.3)
    assert sum(ops.values()) < seconds * 200


def test_a_perf_recording_has_source_lines(cnn, tmp_path):
    recorder = Recorder(tmp_path / "r", need("perf"), Command((str(cnn), "15")), show=False)
    recorder.launch()

    profile = recorder.read(Request(detail=Detail.LINES))

    lines = profile.runs[0].lines
    assert sum(counts[CPU_TIME] for counts in lines.values()) == pytest.approx(profile.total_ms)
    own = [line for line in lines if line.function.name == "conv_forward" and line.file]
    assert {Path(line.file).name for line in own} == {"cnn.c"}
    assert all(24 <= line.number <= 35 for line in own)


def test_events_are_recorded_or_said_to_be_missing(cnn, tmp_path):
    options = Options(events=("cycles", "page-faults"))
    recorder = Recorder(tmp_path / "r", need("perf"), Command((str(cnn), "3")), options, show=False)
    recorder.launch()

    names = [metric.name for metric in recorder.read(Request()).metrics]

    assert names[0] == "cpu_ms"
    assert "page-faults" in names
    assert ("cycles" in names) != any(
        "no hardware counter for cycles" in n for n in recorder.notices
    )


def test_an_unknown_event_is_refused_before_the_run(tmp_path):
    with pytest.raises(kernlens.KernlensError, match="knows no event 'cylces'"):
        Recorder(tmp_path / "r", need("perf"), Command(("true",)), Options(events=("cylces",)))


def test_a_crashed_program_keeps_its_samples(cnn, tmp_path, run_kernlens):
    need("perf")
    crash = f"{cnn} 5; kill -SEGV $$"

    result = run_kernlens("record", "--with", "perf", "-o", tmp_path / "r", "--", "sh", "-c", crash)

    assert result.exit_code == 2
    assert "SIGSEGV" in result.stderr
    assert kernlens.load(tmp_path / "r").total_ms > 0


def test_sampler_falls_back_to_gprofng(cnn, tmp_path, run_kernlens):
    need("gprofng")
    (tmp_path / "gprofng").symlink_to(shutil.which("gprofng"))
    shown = ["--kernel-pattern", "(?P<op>conv|matvec|dense|pool)", "--format=json"]
    argv = ["record", "--with", "sampler", "-o", tmp_path / "r", *shown, "--", cnn, "40"]

    result = run_kernlens(*argv, env={"PATH": str(tmp_path)})

    assert "Sampling with gprofng, not perf: not installed" in result.stderr
    assert result.json["profiles"][0]["kernel_ms"] > 0
    assert kernlens.load(tmp_path / "r").format == "gprofng"


def test_without_a_sampler_the_error_says_how_to_get_one(cnn, tmp_path, run_kernlens):
    result = run_kernlens(
        "record", "--with", "sampler", "-o", tmp_path / "r", "--", cnn, env={"PATH": ""}
    )

    assert result.exit_code == 2
    assert "apt install linux-perf" in result.stderr


def test_perf_data_reads_as_its_script_does(cnn, tmp_path, run_kernlens):
    need("perf")
    data, text = tmp_path / "perf.data", tmp_path / "perf.txt"
    record = ["perf", "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock:u", "-o", data]
    subprocess.run([*record, cnn, "10"], check=True, capture_output=True)
    text.write_bytes(subprocess.check_output(["perf", "script", "-i", data]))

    piped = run_kernlens("summary", "--format", "json", stdin=data.read_bytes())

    expected = pytest.approx(kernlens.load(text).total_ms)
    assert kernlens.load(data).total_ms == expected
    assert piped.json["profiles"][0]["total_ms"] == expected


def test_an_experiment_is_read_and_checked_against_its_own_cpu_time(cnn, tmp_path):
    need("gprofng")
    experiment = tmp_path / "cnn.er"
    collect = ["gprofng", "collect", "app", "-p", "on", "-o", experiment, cnn, "40"]
    child = subprocess.Popen(collect, stdout=subprocess.DEVNULL)
    usage = os.wait4(child.pid, 0)[2]
    child.wait()

    profile = kernlens.load(experiment.rename(tmp_path / "renamed (1)"))

    assert "conv_forward" in {site.name for site in profile.pooled()} or profile.total_ms < 100
    assert "CPU time" in profile.runs[0].facts
    if profile.total_ms < usage.ru_utime * 500:
        assert any("unaccounted" in warning for warning in profile.warnings)


def test_onednn_code_is_named_and_given_shapes(tmp_path):
    pytest.importorskip("torch")
    code = (
        "import os, torch; torch.set_num_threads(1); x, w = torch.ones(2, 64, 56, 56), torch.ones(64, 64, 3, 3)\n"
        "for _ in range(30): torch.conv2d(x, w)\n"
        "print(os.getpid(), file=open(os.environ['PID_FILE'], 'w'), flush=True); os._exit(0)"
    )
    command = Command((sys.executable, "-c", code), {"PID_FILE": str(tmp_path / "pid")})
    recorder = Recorder(
        tmp_path / "r", need("perf"), command, Options(call_graph="none"), show=False
    )

    recorder.launch()

    sites = [s for s in recorder.read(Request()).pooled() if s.library == "[jit]" and s.kernel]
    assert any(
        s.name.startswith("jit_") and s.kernel.shape.startswith("mb2_ic64oc64_ih56") for s in sites
    )
    assert not Path(f"/tmp/perf-{(tmp_path / 'pid').read_text().strip()}.map").exists()
