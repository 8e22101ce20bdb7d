import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kernlens import process
from kernlens.errors import KernlensError
from kernlens.process import Command

BUSY = "import time\nwhile time.process_time() < 0.2: pass"


def sh(script):
    return Command(("sh", "-c", script))


def ends(pid):
    for _ in range(2000):
        try:
            if ") Z" in Path(f"/proc/{pid}/stat").read_text():
                return True
        except OSError:
            return True
        time.sleep(0.01)
    return False


def test_shows_both_streams_in_order_on_standard_error(capfd):
    chunks = []

    outcome = process.run(sh("echo a; echo b >&2; printf c; exit 3"), output=chunks.append)

    assert b"".join(chunks) == b"a\nb\nc"
    assert capfd.readouterr() == ("", "a\nb\nc\n")
    assert not outcome.ok
    assert outcome.describe("it") == "it exited with status 3. Its last lines:\n  a\n  b\n  c"


def test_a_quiet_child_still_leaves_its_last_lines(capfd):
    outcome = process.run(sh(r"seq 100000; printf '10%%\r99%%\n'; kill -SEGV $$"), show=False)

    assert capfd.readouterr() == ("", "")
    assert outcome.last_lines[-2:] == ("100000", "99%")
    assert outcome.status == "was killed by signal 11 (SIGSEGV)"


def test_counts_the_time_of_descendants():
    outcome = process.run(Command(("sh", "-c", '"$0" -c "$1"; true', sys.executable, BUSY)))

    assert outcome.wall_ms >= 200
    assert outcome.cpu_ms >= 190
    assert 170 <= sum(outcome.descendants_ms) <= outcome.cpu_ms


def test_a_timeout_ends_even_a_group_that_ignores_signals():
    script = "trap '' TERM INT; sleep 600 & echo $!; wait"

    outcome = process.run(sh(script), timeout=1, show=False)

    assert outcome.timed_out
    assert all(ends(pid) for pid in outcome.last_lines)


def test_a_grandchild_that_holds_the_pipe_is_ended():
    outcome = process.run(sh("sleep 600 & echo $!"), show=False)

    assert outcome.ok
    assert outcome.left_running
    assert ends(outcome.last_lines[0])


def test_a_grandchild_outside_the_group_cannot_hang_us():
    script = "import subprocess as s; print(s.Popen(['sleep', '600'], start_new_session=True).pid)"

    outcome = process.run(Command((sys.executable, "-c", script)), show=False)

    os.kill(int(outcome.last_lines[0]), signal.SIGKILL)
    assert outcome.ok
    assert outcome.left_running


def test_a_failing_sink_ends_the_child():
    seen = []

    def full(data):
        seen.append(int(data))
        raise OSError("no room")

    with pytest.raises(OSError, match="no room"):
        process.run(sh("sleep 600 & echo $!; wait"), output=full, show=False)
    assert ends(seen[0])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_no_orphan_outlives_the_launcher(number):
    script = (
        "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
        "from kernlens.process import *; run(Command(('sh', '-c', 'sleep 600 & echo $!; wait')))"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE) as launcher:
        grandchild = int(launcher.stderr.readline())
        launcher.send_signal(number)
        launcher.communicate()

    assert ends(grandchild)


def test_a_script_without_an_interpreter_is_explained(tmp_path):
    script = tmp_path / "run"
    script.write_text("print(1)")
    script.chmod(0o755)

    with pytest.raises(KernlensError, match="#! line"):
        process.run(Command((str(script),)))


def test_capture_keeps_the_streams_apart():
    text = "x" * 3_000_000

    outcome, out, err = process.capture(["sh", "-c", "cat; echo no >&2"], stdin=text.encode())

    assert (outcome.ok, out, err) == (True, text, "no\n")


def test_stream_gives_the_output_and_then_the_outcome():
    with process.stream(sh("seq 2; exec >&-; sleep 0.1; echo bad >&2; exit 4")) as tool:
        assert list(tool.stdout) == [b"1\n", b"2\n"]

    assert (tool.outcome.exit_code, tool.outcome.last_lines) == (4, ("bad",))


def test_leaving_a_stream_early_ends_the_tool():
    with process.stream(sh("echo 1; exec sleep 600")) as tool:
        assert tool.stdout.readline() == b"1\n"

    assert tool.outcome.exit_code == -signal.SIGKILL
