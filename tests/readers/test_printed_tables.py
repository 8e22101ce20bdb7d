"""What `perf report --stdio`, cg_annotate and callgrind_annotate print."""

import html

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mangling import WRAPPERS

import kernlens
from kernlens.errors import KernlensError

REPORT = "perf/cnn_report.txt"
ANNOTATED = {
    "cachegrind/v3.19_sim.cg_annotate.txt": "cachegrind/v3.19_sim.out",
    "cachegrind/v3.27_sim.cg_annotate.txt": "cachegrind/v3.27_sim.out",
    "cachegrind/callgrind.annotate_tree.txt": "cachegrind/callgrind.out",
}
TITLE = "# Samples: 2K of event 'cycles:P'\n# Event count (approx.): 1000\n"


def costs(profile, metric=None):
    return {(s.name, s.library, s.file): cost.total for s, cost in profile.pooled(metric).items()}


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


PASTES = WRAPPERS | {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "squeezed": each_line(lambda line: " ".join(line.split())),
    "ci timestamps": each_line(lambda line: f"2026-01-02T03:04:05.1234567Z {line}"),
    "compose": each_line(lambda line: f"\x1b[36mweb-1  | \x1b[0m{line}"),
    "quoted": each_line(lambda line: f"> {line}".rstrip()),
    "html": html.escape,
    "double spaced": lambda text: text.replace("\n", "\n\n"),
    "fenced": lambda text: f"Here it is:\n```\n{text}```\nThanks!",
}


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("name", [REPORT, *ANNOTATED])
def test_pasting_changes_no_cost(name, paste, fixtures, load_text):
    pasted = load_text(PASTES[paste]((fixtures / name).read_text()))

    assert costs(pasted) == costs(kernlens.load(fixtures / name))
    assert (pasted.losses.count, pasted.warnings) == (0, [])


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", ["perf/cnn.txt", "gprofng/minilm_ggml_lo.txt"])
def test_wrapped_samples_keep_their_names(name, wrapper, fixtures, load_text):
    wrapped = load_text(WRAPPERS[wrapper]((fixtures / name).read_text()))

    assert costs(wrapped) == costs(kernlens.load(fixtures / name))


def test_a_perf_report_has_the_samples_that_perf_script_counted(fixtures):
    profile = kernlens.load(fixtures / REPORT)

    samples = {site.name: cost.count for site, cost in profile.pooled().items()}

    assert (profile.format, profile.total_ms) == ("perf-report", pytest.approx(190.19019))
    assert [samples[name] for name in ("conv_forward", "conv_backward", "matvec")] == [81, 60, 39]


def test_each_event_of_a_perf_report_is_a_metric(fixtures):
    profile = kernlens.load(fixtures / "perf" / "cnn_report_two_events.txt")

    totals = {metric.name: profile.total(metric) for metric in profile.metrics}

    assert totals == pytest.approx({"cpu_ms": 88.088088, "page-faults": 1353})


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("Overhead  Command  Shared Object  Symbol", "100.00%  Web Content  a.so  [.] f"),
        ("Children  Self  Command  Shared Object  Symbol", "100.00%  100.00%  x  a.so  [k] f"),
        ("Overhead  Samples  Symbol  Shared Object", "100.00%  60  [.] f      a.so"),
        ("Overhead  Shared Object  Symbol  IPC   [IPC Coverage]", "100.00%  a.so  [.] f  -      -"),
        ("Overhead  sys  usr  Shared Object  Symbol", "100,00%  0,00%  100,00%  a.so  [.] f"),
        ("Overhead,Command,Shared Object,Symbol", " 100.00% ,x    ,a.so    ,[.] f"),
        ("Overhead  Command  Shared Object  Symbol", "100.00%  x  /lib/a.so  0x13a0   B [.] f"),
    ],
)
def test_perf_reports_columns_come_and_go(heading, row, load_text):
    profile = load_text(f"{TITLE}# {heading}\n{row}\n")

    assert (profile.metric.name, costs(profile)) == ("cycles", {("f", "a.so", None): 1000})


def test_the_top_rows_of_a_perf_report_are_not_the_whole(load_text):
    profile = load_text(f"{TITLE}# Overhead  Symbol\n 60.00%  [.] f\n 14.00%  [.] g\n")

    assert list(costs(profile).values()) == pytest.approx([600, 140, 260])
    assert "lists only 74%" in profile.warnings[0]


def test_rows_alone_give_shares_and_no_time(load_text):
    profile = load_text("  90.00%  60.00%  x  a.so  [.] f\n  40.00%  40.00%  x  a.so  [.] g\n")

    assert (profile.total_ms, list(costs(profile).values())) == (None, [60, 40])
    assert profile.incomplete
    assert "percentages" in profile.warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{TITLE}# Overhead  Shared Object\n 100.00%  a.so\n", "--sort dso,symbol"),
        (" 90.00%  x  a.so  [.] f\n 80.00%  x  a.so  [.] g\n", "add up to 170%"),
        ("9 PROGRAM TOTALS\nIr  file:function\n9  a.c:main\n8  a.c:f\n", "--inclusive"),
        ("Ir  file:function\n", "no row"),
    ],
)
def test_a_table_that_cannot_give_self_costs_is_refused(text, cause, load_text):
    with pytest.raises(KernlensError, match=cause):
        load_text(text)


@pytest.mark.parametrize("name", ANNOTATED)
def test_an_annotated_table_agrees_with_its_raw_file(name, fixtures):
    table, raw = kernlens.load(fixtures / name), kernlens.load(fixtures / ANNOTATED[name])

    assert (table.format, table.metrics) == ("cg-annotate", raw.metrics)
    for metric in raw.metrics:
        listed = {k: n for k, n in costs(table, metric).items() if k[0] != "[not listed]"}
        assert table.total(metric) == raw.total(metric)
        assert listed.items() <= costs(raw, metric).items()
    assert len(table.pooled()) > 5


def test_the_table_by_function_can_stand_alone(fixtures, load_text):
    text = (fixtures / "cachegrind" / "v3.27_sim.cg_annotate.txt").read_text()

    profile = load_text(text[text.index("-- Function:file") :])

    assert costs(profile)["matvec", None, "/home/user/w/cnn.c"] == 36_704_555
    assert "no PROGRAM TOTALS" in profile.warnings[0]


@pytest.mark.parametrize("title", ["second run, -O2", "2 threads, n=64", "Result:", "```"])
@pytest.mark.parametrize("name", ["v3.27_sim.out", "callgrind.out"])
def test_a_title_above_a_raw_file(name, title, fixtures, load_text):
    path = fixtures / "cachegrind" / name

    titled = load_text(f"{title}\n{path.read_text()}")

    assert (costs(titled), titled.losses.count) == (costs(kernlens.load(path)), 0)


def test_simulated_counts_by_file(fixtures):
    profile = kernlens.load(fixtures / "cachegrind" / "v3.27_sim.out")

    first = kernlens.summarize(profile, by="file").rows[0]

    assert (first["file"], first["D1mr"]) == ("/home/user/w/cnn.c", 7_049_526)


@pytest.mark.parametrize("name", [REPORT, "cachegrind/v3.27_sim.cg_annotate.txt"])
@given(data=st.data())
def test_any_damage_gives_a_result_or_a_message(name, fixtures, load_text, data):
    text = (fixtures / name).read_text()[:4000]
    for _ in range(data.draw(st.integers(1, 6))):
        at, length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 80))
        text = text[:at] + data.draw(st.text("\n :().,%#09[]<", max_size=5)) + text[at + length :]

    try:
        profile = load_text(text)
    except KernlensError as error:
        assert "run.log" in str(error)
    else:
        assert all(site.name for site in profile.pooled())
