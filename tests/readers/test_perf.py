import gzip
import html
import json
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernlens
from kernlens.errors import KernlensError
from kernlens.model.costs import CPU_TIME
from kernlens.model.profile import Detail
from kernlens.readers import source
from kernlens.readers.load import load
from kernlens.readers.request import Request
from kernlens.readers.samples import folding, perf, perf_script

FLAT = """\
             cnn 7 [001] 10.000001:    1000000 cpu-clock:u:      55d3e172c0 fill+0x50 (/w/cnn)
 Web Content 2.5 7/8 [000] 10.001001:    3000000 cpu-clock:u:      55d3e17400 add+0x1 (/w/my dir (2)/cnn)
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **request):
        path = tmp_path / "input"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return load([str(path)], "", Request(**request))

    return read


@pytest.fixture(scope="module")
def cnn(fixtures):
    return (fixtures / "perf" / "cnn.txt").read_text()


def by_name(profile, metric=None):
    totals = {}
    for site, cost in profile.pooled(metric).items():
        totals[site.name] = totals.get(site.name, 0) + cost.total
    return totals


@pytest.mark.parametrize("name", ["cnn.txt", "resnet_jit.txt.gz", "minilm_ggml_dwarf.txt.gz"])
def test_fixtures_give_their_totals(name, fixtures):
    expected = json.loads((fixtures / "expected.json").read_text())[f"perf/{name}"]

    profile = load([str(fixtures / "perf" / name)], "", Request(detail=Detail.ALL))

    costs = profile.pooled()
    top = max(costs, key=lambda site: costs[site].total)
    assert profile.total_ms == pytest.approx(expected["total_ms"], abs=0.001)
    assert sum(cost.count for cost in costs.values()) == expected["samples"]
    assert (top.name, costs[top].count) == (
        expected["top"].removesuffix("_hsw"),
        expected["top_samples"],
    )
    assert sum(profile.runs[0].stacks.values()) == pytest.approx(profile.total_ms)
    assert (profile.losses.count, profile.warnings) == (0, [])


def test_stacks_run_from_the_outermost_frame(read, cnn):
    stacks = read(cnn, detail=Detail.STACKS).runs[0].stacks

    assert stacks["__libc_start_call_main", "main", "train_step", "conv_forward"] == pytest.approx(
        148 * 5.025125
    )


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


PASTES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "utf-16": lambda text: text.encode("utf-16"),
    "tabs to spaces": str.expandtabs,
    "squeezed": each_line(lambda line: " ".join(line.split())),
    "ci timestamps": each_line(lambda line: f"2026-01-02T03:04:05.1234567Z {line}"),
    "compose": each_line(lambda line: f"\x1b[36mweb-1  | \x1b[0m{line}"),
    "rank": each_line(lambda line: f"[1,0]<stdout>:{line}"),
    "quoted": each_line(lambda line: f"> {line}".rstrip()),
    "quoted with spaces": each_line(lambda line: f"> {line.expandtabs()}".rstrip()),
    "colours": each_line(lambda line: f"\x1b[1;32m{line}\x1b[0m"),
    "html": html.escape,
    "double spaced": lambda text: text.replace("\n", "\n\n"),
    "no blank lines": lambda text: text.replace("\n\n", "\n"),
    "fenced": lambda text: f"Here it is:\n```\n$ perf script\n{text}```\nThanks!",
    "wrapped": each_line(lambda line: "\n".join(re.findall(".{1,80}", line))),
    "header": lambda text: f"# ========\n# cmdline : perf record -e cpu-clock:u ./a\n#\n{text}",
}


@pytest.mark.parametrize("paste", PASTES)
def test_pasting_changes_no_cost(paste, read, fixtures):
    whole = gzip.decompress((fixtures / "perf" / "minilm_ggml_dwarf.txt.gz").read_bytes()).decode()
    text = "\n\n".join(whole.split("\n\n")[40:120]) + "\n\n"

    def costs(profile):
        return {site: round(cost.total, 6) for site, cost in profile.pooled().items()}

    pasted = read(PASTES[paste](text))

    assert costs(pasted) == costs(read(text))
    assert pasted.losses.count == 0


@pytest.mark.parametrize("paste", PASTES)
def test_pasting_changes_no_cost_without_stacks(paste, read):
    profile = read(PASTES[paste](FLAT * 3))

    assert by_name(profile) == {"fill": 3, "add": 9}
    assert {site.library for site in profile.pooled()} == {"cnn"}


@pytest.mark.parametrize(
    "line",
    [
        "cnn 7 10.000001: 2000000 cpu-clock: 401234 fill (/w/cnn)",
        "cnn 7 10.000000001:    2000000 task-clock:uhH:           401234 fill",
        "  10.000001:    2000000 cpu-clock/freq=500/u:      401234 fill+0x1 (/w/cnn)",
        "     cnn 12345    2000000 cpu-clock:u:      401234 fill+0x1 (/w/cnn)",
        "cnn 7 10.000001: 2000000 cpu-clock:u:                0           401234 fill+0x1 (/w/cnn)",
        "# event : name = cpu-clock, , { sample_period, sample_freq } = 500, freq = 1\ncnn 7 10.000001: cpu-clock: 401234 fill (/w/cnn)",
        "# event : name = cpu-clock:u, , type = 1\ncnn 7 10.000001:    2000000      401234 fill+0x1 (/w/cnn)",
    ],
)
def test_fields_can_be_left_out(line, read):
    profile = read(line + "\n")

    assert (profile.metric, by_name(profile)) == (CPU_TIME, {"fill": 2})


@pytest.mark.parametrize("start", ["cnn 7 10.000001:", "     cnn 12345"])
def test_samples_without_a_period_are_counted_and_not_timed(start, read):
    profile = read(f"{start} cpu-clock: 401234 fill (/w/cnn)\n" * 2)

    assert (profile.total_ms, by_name(profile)) == (None, {"fill": 2})
    assert "counts of samples, not time" in profile.warnings[0]


def test_events_are_added_only_where_they_split_one_quantity(read):
    events = [
        "cpu_core/cycles/P",
        "cpu_atom/cycles/P",
        "cpu-clock:u",
        "cpu-clock:k",
        "task-clock",
        "cache-misses:u",
    ]

    profile = read("".join(f"a 1 1.000000: 1000000 {event}: 12ab f (/a)\n" for event in events))

    totals = [(metric.name, profile.total(metric)) for metric in profile.metrics]
    assert totals == [("cpu_ms", 2), ("cycles", 2e6), ("task-clock", 1e6), ("cache-misses", 1e6)]


def sample(*frames):
    return (
        "a 1 1.000000: 1000000 cpu-clock: \n" + "".join(f"\t{frame}\n" for frame in frames) + "\n"
    )


def test_inlined_frames_belong_to_their_host_unless_they_are_kernels(read):
    profile = read(
        sample("10 _mm256_add_ps+0x1 (inlined)", "10 host+0x1 (/a)", "20 main+0x1 (/a)")
        + sample("30 min+0x1 (inlined)", "30 ggml_compute_forward_add+0x1 (inlined)", "30 ggml_graph_compute_thread+0x1 (/a)")
        + sample("40 renamed+0x1 (inlined)", "20 main+0x1 (/a)")
    )  # fmt: skip

    assert [(s.name, s.op) for s in profile.pooled()] == [
        ("host", None),
        ("ggml_compute_forward_add", "ADD"),
        ("renamed", None),
    ]


def test_source_lines_add_up_to_the_total(read):
    text = (
        sample("10 min+0x1\n  /w/util.h:3 (inlined)", "10 f+0x1 (/a)\n  /w/a.c:12")
        + sample("14 f+0x5 (/a)\n  /w/a.c:13 (discriminator 2)", "20 main+0x1 (/a)\n  /w/a.c:40")
        + sample("30 g+0x1 (/b.so)\n  b.so[30]")
        + sample("30 g+0x1 (/b.so)\n  ??:0")
    )

    lines = read(text, detail=Detail.LINES).runs[0].lines

    assert {(k.function.name, k.file, k.number): v[CPU_TIME] for k, v in lines.items()} == {
        ("f", "/w/util.h", 3): 1,
        ("f", "/w/a.c", 13): 1,
        ("g", None, 0): 2,
    }


def test_damaged_samples_are_counted_and_never_charged_to_a_caller(read):
    good = sample("10 f+0x1 (/a)", "20 main+0x1 (/a)")
    headless = good.partition("\n")[2]

    profile = read(good + headless + sample("#?!", "20 main+0x1 (/a)") + "a 1 1.000000: 100")

    assert by_name(profile) == {"f": 1, "[unknown]": 1}
    assert profile.losses.count == 2


def test_a_file_cut_inside_a_symbol_invents_no_function(read):
    profile = read(FLAT + FLAT[: FLAT.index("fill") + 2])

    assert (by_name(profile), profile.losses.count) == ({"fill": 1, "add": 3, "[unknown]": 1}, 1)
    assert profile.losses.examples[0].line == 3


def test_lost_events_are_reported(read):
    profile = read(FLAT + "cnn 7 [001] 10.5000000: PERF_RECORD_LOST lost 41\n")

    assert profile.total_ms == 4
    assert "perf lost 41 events" in profile.warnings[0]


def test_blocks_can_end_anywhere(read, cnn, monkeypatch):
    whole = read(cnn * 2, detail=Detail.STACKS)
    monkeypatch.setattr(source, "BLOCK_BYTES", 97)

    pieces = read(cnn * 2, detail=Detail.STACKS)

    assert pieces.runs[0].stacks == pytest.approx(whole.runs[0].stacks)
    assert pieces.losses.count == 0


@pytest.mark.parametrize(
    "text",
    [
        "12.345678: loss: 123 after warm-up\n",
        "cycles: 1234 in all\ninstructions: 99 in all\n",
        "  bash-1977  [000] .... 17284.993652: sys_close <-system_call_fastpath\n",
        "2026-01-02 03:04:05.123456: I tensorflow/core/util/port.cc:113] oneDNN is on (x)\n",
    ],
)
def test_other_logs_are_not_taken_for_perf(text):
    assert not perf.detect(text.encode())


def test_no_other_fixture_is_taken_for_perf(fixtures):
    others = [
        p
        for p in fixtures.rglob("*")
        if p.is_file() and not re.search(r"perf/.*\.txt|fuzz/", str(p))
    ]

    assert [path for path in others if perf.detect(path.read_bytes()[:65536])] == []


def test_samples_get_the_shape_of_the_call_that_was_running(fixtures):
    log = fixtures / "perf" / "resnet_jit.onednn.log"

    profile = load([str(fixtures / "perf" / "resnet_jit.txt.gz")], "", Request(call_log=log))

    jit = {site: cost for site, cost in profile.pooled().items() if site.library == "[jit]"}
    assert sum(cost.count for site, cost in jit.items() if site.kernel) == 302
    assert {site.kernel.op for site in jit if "conv" in site.name} == {"convolution"}
    assert {site.kernel.shape[:10] for site in jit if site.name.endswith("_t.0")} == {"mb2_ic3oc6"}
    assert profile.total_ms == pytest.approx(839.679, abs=0.001)


def test_the_log_of_another_run_joins_nothing_and_says_so(read, cnn, fixtures):
    profile = read(cnn, call_log=fixtures / "perf" / "resnet_jit.onednn.log")

    assert not any(site.kernel for site in profile.pooled())
    assert "none has a shape" in profile.warnings[0]


def recording(folder, text, **entry):
    (folder / "perf.txt").write_bytes(text)
    launch = {"state": "finished", "exit_code": 0, "format": "perf", "outputs": ["perf.txt"]}
    (folder / "run.json").write_text(
        json.dumps({"format_version": 1, "launches": [launch | entry]})
    )
    return load([str(folder)], "", Request())


@pytest.mark.parametrize(
    ("entry", "warning"),
    [
        ({"user_ms": 1900}, None),
        ({"user_ms": 2000}, "17% is unaccounted for. perf may have lost"),
        ({"user_ms": 1650, "system_ms": 900, "details": {"user_only": True}}, "0.90 s were spent in the operating system"),
        ({"user_ms": 1000}, "but the program used 1.00 s"),
    ],
)  # fmt: skip
def test_the_total_is_checked_against_cpu_time(entry, warning, tmp_path, cnn):
    warnings = recording(tmp_path, cnn.encode(), **entry).warnings

    assert [warning in text for text in warnings] == ([True] if warning else [])


def test_a_window_cuts_the_costs_but_not_the_check(tmp_path):
    details = {"clock_offset_ms": 5000, "window_start_ms": 15000.5, "window_end_ms": 15002}

    profile = recording(tmp_path, FLAT.encode(), details=details, user_ms=4)

    assert by_name(profile) == {"add": 3}
    assert profile.runs[0].facts["CPU time"].endswith("100%")


def test_a_recording_never_runs_perf(tmp_path):
    with pytest.raises(KernlensError, match="never runs a program"):
        recording(tmp_path, b"PERFILE2" + bytes(range(200)))


def test_perf_data_without_perf_says_how_to_get_it(read, monkeypatch):
    monkeypatch.setenv("PATH", "")

    with pytest.raises(KernlensError, match="apt install linux-perf"):
        read(b"PERFILE2" + bytes(range(200)))


@pytest.mark.skipif(not shutil.which("perf"), reason="needs perf")
def test_corrupt_perf_data_gets_the_words_of_perf(read):
    with pytest.raises(KernlensError, match="perf cannot read it"):
        read(b"PERFILE2" + bytes(range(200)))


@given(st.data())
def test_any_damage_gives_a_result_or_a_message(read, cnn, data):
    text = cnn[:900] + FLAT
    for _ in range(data.draw(st.integers(1, 6))):
        at, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 40))
        text = text[:at] + data.draw(st.text("\n\t :().#0f[]/", max_size=5)) + text[at + length :]

    try:
        profile = read(text, format="perf", detail=Detail.ALL)
    except KernlensError as error:
        assert "input" in str(error)
    else:
        assert all(site.name for site in profile.pooled())


INSTRUCTION = " ilen: 3 insn: 0f 28 d8"


@pytest.mark.parametrize(
    "text",
    [
        f"cnn 7 10.000001: 2000000 cpu-clock:u: 40178b fill+0x8b (/w/cnn){INSTRUCTION}\n",
        "cnn 7 10.000001: 2000000 cpu-clock:u: 40178b fill insn: 0f 28 d8\n",
        "cnn 7 10.000001: 2000000 cpu-clock:u: 40178b fill+0x8b (/w/cnn) insn: 0f 28 d8",
        f"cnn 7 10.000001: 2000000 cpu-clock:u: \n\t 17ab fill+0xab (/w/cnn)\n{INSTRUCTION}\n",
        f"cnn 7 10.000001: 2000000 cpu-clock:u: 40178b fill+0x8b (/w/cnn)\n  cnn.c:98{INSTRUCTION}\n",
        "cnn 7 10.000001: 2000000 cpu-clock:u: 40178b fill+0x8b (/w/cnn)\n|98   sum += x[0]\n",
        "cnn 7 10.000001: 2000000 cpu-clock:u: 40178b fill+0x8b (/w/cnn) ABI:2    AX:0x1\n",
        "cnn 7 10.000001: 2000000 cpu-clock:u: 40178b fill+0x8b (/w/cnn) 0x40/0x17/P/-/-/0 \n",
        "cnn 7 10.000001: 2000000 cpu-clock:u: 40178b fill+0x8b (/w/cnn)\t\tmovaps %xmm0, %xmm3\n",
        "cnn 7 10.000001: 2000000 cpu-clock:u: 40178b fill+0x8b (/w/cnn+0x178b)\n",
    ],
)  # fmt: skip
def test_further_fields_stay_out_of_names(text, read):
    profile = read(text)

    assert (by_name(profile), profile.losses.count) == ({"fill": 2}, 0)
    assert {site.library for site in profile.pooled()} <= {"cnn", None}


def test_memmove_is_booked_to_each_op_that_called_it(fixtures):
    profile = kernlens.load(fixtures / "perf" / "minilm_ggml_dwarf.txt.gz")

    rows = [row for row in kernlens.summarize(profile).rows if "memmove" in row["function"]]

    by_op = {row["op"]: round(row["total_ms"], 1) for row in rows}
    assert by_op == {"DUP": 30.3, "MUL_MAT": 20.2, "loading": 20.2, "copying": 60.6}


FOLDS = {"installed": folding.fold, "Python": folding.fold_in_python}


def everything(read, text, fold):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(perf_script, "FOLDED_FROM_BYTES", 0 if fold else 1 << 60)
        patch.setattr(folding, "fold", fold)
        try:
            profile = read(text, format="perf", detail=Detail.ALL)
        except KernlensError as error:
            return str(error)
    run = profile.runs[0]
    costs = {
        (metric, site): (cost.count, round(cost.total, 6))
        for metric, sites in run.costs.items()
        for site, cost in sites.items()
    }
    return costs, profile.losses.count, {k: round(ms, 6) for k, ms in run.stacks.items()}


@pytest.mark.parametrize("fold", FOLDS)
@pytest.mark.parametrize("name", ["cnn.txt", "resnet_jit.txt.gz", "minilm_ggml_dwarf.txt.gz"])
def test_summing_whole_blocks_changes_nothing(name, fold, read, fixtures, monkeypatch):
    text = (fixtures / "perf" / name).read_bytes()
    text = gzip.decompress(text) if name.endswith(".gz") else text
    monkeypatch.setattr(folding, "fold", FOLDS[fold])

    summed = folding.folded(text, lambda first, last: True)

    assert summed.end - summed.start > 0.9 * len(text)
    assert everything(read, text, FOLDS[fold]) == everything(read, text, None)


@pytest.mark.parametrize("fold", FOLDS)
@given(data=st.data())
def test_summing_changes_nothing_in_damaged_text(fold, read, data):
    inlined = sample("10 min+0x1 (inlined)", "10 host+0x1 (/a)", "20 main+0x1 (/a)")
    stack = sample("30 f+0x1 (/a)", "20 main+0x1 (/a)")
    samples = [
        *FLAT.splitlines(keepends=True),
        inlined,
        stack,
        sample("0 [unknown] (/b)"),
        sample(),
    ]
    text = "".join(data.draw(st.lists(st.sampled_from(samples), min_size=6, max_size=12)))
    for _ in range(data.draw(st.integers(0, 2))):
        at, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 40))
        text = text[:at] + data.draw(st.text("\n\t :().#0f[]/+", max_size=3)) + text[at + length :]

    assert everything(read, text, FOLDS[fold]) == everything(read, text, None)


@pytest.mark.parametrize("fold", FOLDS)
def test_summing_changes_nothing_where_two_samples_are_glued(fold, read):
    line = FLAT.splitlines(keepends=True)[0]
    text = line * 3 + line[:-7] + line[30:] + line * 3

    assert everything(read, text, FOLDS[fold]) == everything(read, text, None)


def test_a_window_cuts_through_a_long_file(tmp_path):
    line = "cnn 7 {:.6f}:    1000000 cpu-clock:u:  55d3e172c0 fill+0x50 (/w/cnn)\n"
    text = "".join(line.format(number / 1000) for number in range(1, 9000))
    details = {"clock_offset_ms": 0, "window_start_ms": 2000.5, "window_end_ms": 7000.5}

    assert by_name(recording(tmp_path, text.encode(), details=details)) == {"fill": 5000}
