import gzip
import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernlens.errors import KernlensError
from kernlens.model.costs import Basis
from kernlens.model.profile import Detail
from kernlens.readers.load import load
from kernlens.readers.request import Request
from kernlens.readers.valgrind import reader as valgrind

EXPECTED = json.loads((Path(__file__).parents[1] / "fixtures" / "expected.json").read_text())
FILES = [name for name in EXPECTED if name.startswith("cachegrind/") and "totals" in EXPECTED[name]]
CACHEGRIND = "cmd: ./a\nevents: Ir Dr\n"
CALLGRIND = "# callgrind format\nevents: Ir\n"


def load_lines(path, **request):
    return load([str(path)], "x", Request(detail=Detail.LINES, **request))


@pytest.fixture
def read(tmp_path):
    def read(text, name="out", **request):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return load_lines(tmp_path / name, **request)

    return read


def totals(profile):
    return {metric.name: profile.total(metric) for metric in profile.metrics}


def functions(profile):
    return {(site.file, site.name): cost.total for site, cost in profile.pooled().items()}


def lines(profile):
    found = Counter()
    for line, costs in profile.runs[0].lines.items():
        found[line.file, line.number] += costs[profile.metric]
    return dict(found)


@pytest.mark.parametrize("name", FILES)
def test_fixture_totals_are_exact_under_any_file_name(name, fixtures, read):
    profile, expected = read((fixtures / name).read_bytes()), EXPECTED[name]

    assert (profile.format, profile.metric.basis) == (expected["format"], Basis.SIMULATED)
    assert totals(profile) == expected["totals"]
    assert all(type(total) is int for total in totals(profile).values())
    top, cost = max(profile.pooled().items(), key=lambda item: item[1].total)
    assert (top.name, cost.total) == (expected["top"], expected["top_count"])
    assert (profile.warnings, profile.losses.count) == ([], 0)
    assert not profile.incomplete


def test_other_formats_are_not_taken_for_ours(fixtures):
    taken = {
        path.relative_to(fixtures).as_posix()
        for path in fixtures.rglob("*")
        if path.is_file() and valgrind.detect(path.read_bytes()[: 1 << 16])
    }

    assert taken == {name for name in FILES if not name.endswith(".gz")}


def test_caches_are_described_only_if_simulated(fixtures):
    on, off = (load_lines(fixtures / f"cachegrind/v3.19_{name}.out") for name in ("sim", "nosim"))

    assert on.runs[0].facts["simulated LL cache"] == "256 MiB, direct-mapped, 64 B lines"
    assert off.runs[0].facts == {}


def test_inclusive_cost_is_never_added(read):
    profile = read(
        CALLGRIND + "fl=(1) a.c\nfn=(1) top\n3 5\ncfl=(2) b.c\ncfn=(2) leaf\ncalls=2 +7\n* 900\n"
        "cfn=(2)\ncalls=0 10\n\n3 800\n+1 1\nfl=(2)\nfn=(2)\n10 30\n"
    )

    assert functions(profile) == {("a.c", "top"): 6, ("b.c", "leaf"): 30}
    assert lines(profile) == {("a.c", 3): 5, ("a.c", 4): 1, ("b.c", 10): 30}


@pytest.mark.parametrize(("creator", "line"), [("callgrind-3.27.1", 11), ("other", 51)])
def test_only_callgrind_itself_goes_on_from_the_line_before_a_call(read, creator, line):
    body = "events: Ir\nfl=a.c\nfn=f\n10 1\ncfn=g\ncalls=0 1\n50 900\n+1 2\ntotals: 3\n"

    assert lines(read(f"creator: {creator}\n{body}")) == {("a.c", 10): 1, ("a.c", line): 2}


def test_positions_may_be_relative_hexadecimal_and_several(read):
    profile = read(
        "positions: instr bb line\nevents: ticks\nfl=a.c\nfn=f\n0x400 0x400 0x10 1\n+3 * * 0x20\n"
        "jcnd=1/2 +9 * +50\n* * *\njfi=(7) j.c\njump=4 -1 * 2\n+1 * +2 4\n-2 * -0x3 8\n"
    )

    assert lines(profile) == {("a.c", 16): 33, ("a.c", 18): 4, ("a.c", 15): 8}
    assert profile.losses.count == 0


def test_addresses_alone_give_no_lines(read):
    profile = read("positions: instr\nevents: Ir\nfl=a.c\nfn=f\n0x400 7\n+2 1\n")

    assert (totals(profile), lines(profile)) == ({"Ir": 8}, {})


def test_inlined_code_stays_with_its_function_and_keeps_its_file(read):
    callgrind = read(CALLGRIND + "fl=a.c\nfn=f\n1 1\nfi=v.h\n7 20\nfe=a.c\n2 300\n")
    cachegrind = read(CACHEGRIND + "fl=a.c\nfn=f\n1 1\n2 300\nfl=v.h\nfn=f\n7 20\nsummary: 321\n")

    for profile in (callgrind, cachegrind):
        assert functions(profile) == {("a.c", "f"): 321}
        assert lines(profile) == {("a.c", 1): 1, ("v.h", 7): 20, ("a.c", 2): 300}


def test_overloads_clones_and_static_namesakes_stay_apart(read):
    profile = read(
        CACHEGRIND + "fl=a.cc\nfn=dot(int)\n1 1\nfn=dot(float)\n2 2\nfn=g.isra.0\n3 3\nfn=g\n4 4\n"
        "fl=b.c\nfn=g\n1 5\nfl=v.h\nfn=g\n1 6\nsummary: 21\n"
    )

    assert functions(profile) == {
        ("a.cc", "dot(int)"): 1,
        ("a.cc", "dot(float)"): 2,
        ("a.cc", "g.isra.0"): 3,
        ("a.cc", "g"): 4,
        ("b.c", "g"): 5,
        ("v.h", "g"): 6,
    }


def test_recursion_and_callers_are_one_function(read):
    profile = read(
        CALLGRIND + "fl=a\nfn=(1) f\n1 1\nfn=(2) f'2\n1 2\nfn=f'main\n1 4\nfn=(3) (1)'2'(2)\n1 8\n"
        "fn=<&'a T>::g\n1 16\nfn=(below main)\n1 32\n"
    )

    assert functions(profile) == {
        ("a", "f"): 15,
        ("a", "<&'a T>::g"): 16,
        ("a", "(below main)"): 32,
    }


def test_old_and_diffed_files(read):
    profile = read("cmd: a\nevents: Dr Ir D2mr \nfl=a.c\nfn=f\n1 . -5 2\n2 3\n3\nsummary: 3 -5 2\n")

    assert list(totals(profile).items()) == [("Ir", -5), ("Dr", 3), ("D2mr", 2)]
    assert profile.warnings == []


def test_parts_are_matched_by_event_name_and_share_names(read):
    profile = read(
        "version: 1\npid: 1\npart: 1\nevents: Ir Dr\nfl=(1) a.c\nfn=(1) f\n1 1 2\ntotals: 1 2\n"
        "part: 2\nevents: Dr Ir\nfl=(1)\nfn=(1)\n1 20 10\ntotals: 20 10\n"
        "version: 1\npid: 2\nevents: Ir Dr\nfl=(1) b.c\nfn=(1) g\n1 100\ntotals: 100\n"
    )

    assert totals(profile) == {"Ir": 111, "Dr": 22}
    assert functions(profile) == {("a.c", "f"): 11, ("b.c", "g"): 100}
    assert (profile.runs[0].processes, profile.warnings) == (2, [])


def test_a_command_may_span_lines(read):
    profile = read("cmd: python -c x = 1\n2 + 2\nfn=3\nevents: Ir\nfl=a\nfn=f\n1 9\nsummary: 9\n")

    assert profile.runs[0].command == "python -c x = 1 2 + 2 fn=3"
    assert (totals(profile), profile.losses.count) == ({"Ir": 9}, 0)


@pytest.mark.parametrize(
    ("ending", "total", "lost"),
    [("", 10, 0), ("2 55", 10, 1), ("fn=ha", 10, 0), ("summary: 1", 10, 0), ("summ", 10, 0)],
)
def test_a_truncated_file_gives_its_whole_lines(read, ending, total, lost):
    profile = read(CACHEGRIND + "fl=a\nfn=f\n1 10\n" + ending)

    assert (profile.total(profile.metric), profile.losses.count) == (total, lost)
    assert ["truncated" in warning for warning in profile.warnings] == [True]


def test_a_whole_total_needs_no_line_end(read):
    assert read(CACHEGRIND + "fl=a\nfn=f\n1 10\nsummary: 10 0").warnings == []


@pytest.mark.parametrize("name", ["v3.27_sim.out", "callgrind.out"])
def test_a_real_file_cut_in_half_says_so(fixtures, read, name):
    content = (fixtures / "cachegrind" / name).read_bytes()

    profile = read(content[: len(content) // 2])

    assert 0 < totals(profile)["Ir"] < EXPECTED[f"cachegrind/{name}"]["totals"]["Ir"]
    assert "truncated" in profile.warnings[0]
    assert profile.incomplete


@pytest.mark.parametrize(
    "text",
    [
        CACHEGRIND + "fl=a\nfn=f\n1 10 4\nsummary: 10 5\n",
        CALLGRIND.replace("Ir", "Ir Dr") + "summary: 0\nfl=a\nfn=f\n1 10 4\ntotals: 10 5\n",
    ],
)
def test_rows_that_miss_their_total_are_reported(read, text):
    profile = read(text)

    assert totals(profile) == {"Ir": 10, "Dr": 4}
    assert "do not add up to its own total (Dr: 4 in the rows, 5 stated)" in profile.warnings[0]


def test_damaged_lines_are_counted_with_their_numbers(read):
    profile = read(CACHEGRIND + "fl=a\nfn=f\n1 1\n2 1 1 1\n3 x\nhello\n4 2\nsummary: 3\n")

    assert totals(profile) == {"Ir": 3, "Dr": 0}
    assert [loss.line for loss in profile.losses.examples] == [6, 7, 8]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 2\nevents: Ir\n", "version 2 of the Callgrind format"),
        ("cmd: a\nevents: Ir Ir\n", "different names"),
        (f"events: Ir\n1 {10**400}\n", "beyond 64 bits"),
        ("hello\n", "no `events:` line"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(KernlensError, match=message):
        read(text, format="callgrind")


@pytest.mark.parametrize("map_name", ["perf-7507.map", "window.map", "window.out.map"])
def test_a_perf_map_beside_the_file_names_jit_code(fixtures, tmp_path, read, map_name):
    shutil.copy(fixtures / "cachegrind/callgrind_python_window.map", tmp_path / map_name)

    content = (fixtures / "cachegrind/callgrind_python_window.out.gz").read_bytes()
    profile = read(content, "window.out.gz")

    top = max(profile.pooled(), key=lambda site: profile.pooled()[site].total)
    assert (top.name, top.kind) == ("jit_avx2_conv_fwd_kernel_f32_t.3", "kernel")
    assert totals(profile) == {"Ir": 101_555_908}


def test_an_offset_in_a_library_is_not_looked_up(tmp_path, read):
    (tmp_path / "out.map").write_text("1000 100 jitted\n")

    profile = read(
        CALLGRIND + "ob=lib.so\nfn=0x1000\n0 1\nob=???\nfn=0x1000\n0 2\nfn=0x1010\n0 4\n"
    )

    assert functions(profile) == {(None, "0x1000"): 1, (None, "jitted"): 6}


ROWS = st.lists(
    st.tuples(
        st.sampled_from(["a.c", "b.c"]), st.sampled_from("fgh"), st.integers(1, 30), st.integers(1, 2**64 - 1)
    ),
    min_size=1,
)  # fmt: skip


@given(ROWS, st.sampled_from(["\n", "\r\n", "\r"]), st.booleans())
def test_compression_of_any_kind_changes_nothing(read, rows, line_end, packed):
    plain, short, ids, last = [CALLGRIND], [CALLGRIND], {}, 0

    def name(text):
        known = text in ids
        return f"({ids.setdefault(text, len(ids))})" + ("" if known else f" {text}")

    for file, function, line, cost in rows:
        plain.append(f"fl={file}\nfn={function}\n{line} {cost}\n")
        step = f"{line - last:+}" if line != last else "*"
        short.append(f"fl={name(file)}\nfn={name(function)}\n{step} {cost:#x}\n")
        last = line
    content = "".join(short).replace("\n", line_end).encode()

    one, other = read("".join(plain)), read(gzip.compress(content) if packed else content)

    assert (functions(one), lines(one)) == (functions(other), lines(other))
    assert totals(other) == {"Ir": sum(row[3] for row in rows)}


PIECES = [
    *("events:", "positions:", "summary:", "totals:", "cmd:", "pid:", "part:", "desc:", "version:"),
    *("fl=", "fn=", "fi=", "ob=", "cfn=", "calls=", "jump=", "creator: callgrind", "LL cache:"),
    *("\n", "\n", "\n", " ", " ", "Ir", "D1mr", "line", "instr", "(1)", "0x", "1", "20", "+", "-", "*", ".", "'", "\0"),
]  # fmt: skip


@given(st.lists(st.sampled_from(PIECES), max_size=60), st.sampled_from(["", CACHEGRIND, CALLGRIND]))
def test_any_text_gives_a_profile_or_our_error(read, pieces, header):
    try:
        profile = read(header + "".join(pieces), format="callgrind")
    except KernlensError:
        return
    assert sum(functions(profile).values()) == profile.total(profile.metric)


@pytest.mark.skipif(not (shutil.which("valgrind") and shutil.which("gcc")), reason="needs valgrind")
def test_callgrind_options_change_the_file_but_not_the_counts(tmp_path):
    (tmp_path / "a.c").write_text(
        "volatile long s;\nlong down(int n) {\n  s += n;\n  return n ? down(n - 1) + 1 : 0;\n}\n"
        "int main(void) {\n  for (int i = 0; i < 50; i++)\n    s += down(20);\n  return 0;\n}\n"
    )
    subprocess.run(["gcc", "-g", "a.c"], cwd=tmp_path, check=True)

    def run(*flags):
        command = ["valgrind", "-q", "--tool=callgrind", "--callgrind-out-file=out", *flags]
        subprocess.run([*command, "./a.out"], cwd=tmp_path, check=True)
        profile = load_lines(tmp_path / "out")
        assert (profile.warnings, profile.losses.count) == ([], 0)
        return {line: cost for line, cost in lines(profile).items() if line[0].endswith("/a.c")}

    plain = run("--compress-strings=no", "--compress-pos=no")

    assert len(plain) >= 8
    assert run("--dump-instr=yes", "--collect-jumps=yes", "--separate-callers=3") == plain
    assert run("--dump-every-bb=300", "--dump-after=down", "--combine-dumps=yes") == plain


@pytest.mark.parametrize(
    "rows", [f"0x{'f' * 4000} 5", f"1 {'9' * 400}\n2 -{'9' * 400}"], ids=["line", "cancelling"]
)
def test_a_number_that_no_counter_holds_is_refused(read, rows):
    with pytest.raises(KernlensError, match="beyond 64 bits"):
        read(f"{CACHEGRIND}fl=a.c\nfn=f\n{rows}\nsummary: 5\n")


def test_a_total_that_no_counter_holds_is_a_damaged_line(read):
    profile = read(f"{CACHEGRIND}fl=a.c\nfn=f\n1 5\nsummary: 0x{'f' * 4000}\n")

    assert (profile.total(profile.metric), profile.losses.count) == (5, 1)


@pytest.mark.parametrize(("total", "cut"), [("12", True), ("125 4", True), ("99", False)])
def test_an_unended_total_is_cut_only_if_it_starts_like_the_right_one(read, total, cut):
    profile = read(f"{CACHEGRIND}fl=a.c\nfn=f\n1 125 40\nsummary: {total}")

    assert profile.incomplete == cut
    assert ("truncated" if cut else "do not add up") in profile.warnings[0]


def test_a_function_that_starts_with_inlined_code_is_under_its_own_file(read):
    profile = read(f"{CALLGRIND}fl=iterator.h\nfn=sum\n9 2\nfi=sum.h\n7 500\n")

    assert functions(profile) == {("sum.h", "sum"): 502}
    assert lines(profile) == {("iterator.h", 9): 2, ("sum.h", 7): 500}
