import json
import math
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mangling import ONEDNN_CHANGES, OTHER_CHANGES, PREFIXES, cut_at

import kernlens
from kernlens import KernlensError
from kernlens.model.costs import CREATE_TIME
from kernlens.model.profile import Detail, Dispatch
from kernlens.readers import source
from kernlens.readers.load import load
from kernlens.readers.request import Request

pytestmark = pytest.mark.usefixtures("either_path")

MARKER = "### END OF WARMUP ###"
MATMUL = "cpu,matmul,brg_matmul:avx2,undef,src:f32::blocked:ab::f0 wei:f32::blocked:ab::f0 dst:f32::blocked:ab::f0,,,{0}x64:64x32"
ELTWISE = "cpu,eltwise,jit:avx2,forward_inference,data_f32::blocked:ab:f0,,alg:eltwise_relu alpha:0.5 beta:0.25,8x256"
PARTITION = "onednn_verbose,v1,graph,exec,cpu,100004,sdp,qk;pv,,in0_f32:0:strided:undef:256x512:512s1 out0_f32:9:strided:undef:256x512:512s1,fpm:strict,kernel_t,dnnl_backend"


def call(time, rows=8, operation="exec"):
    return f"onednn_verbose,v1,primitive,{operation},{MATMUL.format(rows)},{time}\n"


def totals(profile):
    return profile.calls, pytest.approx(profile.total_ms), profile.losses.count


def test_real_logs_give_the_totals_that_awk_gives(fixtures):
    expected = json.loads((fixtures / "expected.json").read_text())
    for name, want in expected.items():
        if want["format"] != "onednn":
            continue
        whole = kernlens.load(fixtures / name)
        assert (whole.calls, round(whole.total_ms, 3)) == (want["calls"], want["total_ms"])
        assert round(whole.total(CREATE_TIME), 3) == want.get("create", {}).get("total_ms", 0)
        if (after := want["after_marker"])["calls"]:
            warm = kernlens.load(fixtures / name, delimiter=MARKER)
            assert (warm.calls, round(warm.total_ms, 3)) == (after["calls"], after["total_ms"])
            assert warm.runs[0].version == "3.12.0"


def test_every_line_of_the_outside_corpus_is_read(shared):
    for path in (shared / "onednn").rglob("*.log"):
        lines = [line for line in path.read_text().splitlines() if ",exec," in line]
        times = [float(line.rpartition(",")[2]) for line in lines if ",graph," not in line]
        if times:
            assert totals(kernlens.load(path)) == (len(times), sum(times), 0), path


@pytest.mark.parametrize("how", [*ONEDNN_CHANGES, *PREFIXES, *OTHER_CHANGES])
def test_a_mangled_log_gives_the_clean_log_s_kernels(how, fixtures, load_text):
    text = "".join((fixtures / "perf/resnet_jit.onednn.log").read_text().splitlines(True)[:50])
    clean = load_text(text).pooled()

    mangled = load_text((ONEDNN_CHANGES | PREFIXES | OTHER_CHANGES)[how](text))

    assert mangled.losses.count == 0
    assert [(k.id, k.line, c.count, c.best) for k, c in mangled.pooled().items()] == [
        (k.id, k.line, c.count, c.best) for k, c in clean.items()
    ]


times = st.floats(1e-6, 1e7).map(lambda value: float(f"{value:g}"))


@given(st.lists(st.tuples(st.integers(1, 4), times), min_size=1, max_size=60))
def test_statistics_and_single_calls_are_those_of_the_lines(tmp_path, calls):
    (tmp_path / "run.log").write_text("".join(call(f"{time:g}", rows) for rows, time in calls))

    profile = load([str(tmp_path / "run.log")], "run", Request(detail=Detail.CALLS))

    by_rows = {rows: [time for r, time in calls if r == rows] for rows, _ in calls}
    assert [kernel.shape for kernel in profile.pooled()] == [f"{r}x64:64x32" for r in by_rows]
    for cost, own in zip(profile.pooled().values(), by_rows.values(), strict=True):
        assert (cost.count, cost.best, cost.worst, cost.first.total) == (
            len(own),
            min(own),
            max(own),
            own[0],
        )
        assert cost.total == pytest.approx(sum(own))
        assert cost.stdev == (pytest.approx(statistics.stdev(own), abs=1e-9) if own[1:] else None)
    (single,) = profile.runs[0].calls
    assert [
        (single.kernels[i].shape, t) for i, t in zip(single.index, single.duration_ms, strict=True)
    ] == [(f"{rows}x64:64x32", time) for rows, time in calls]
    assert all(map(math.isnan, single.start_ms))


def test_timestamps_are_kept_with_single_calls(fixtures):
    path = fixtures / "perf/resnet_jit.onednn.log"
    stamps = [
        float(line.split(",")[2]) for line in path.read_text().splitlines() if ",exec," in line
    ]

    profile = load([str(path)], "run", Request(detail=Detail.CALLS))

    assert list(profile.runs[0].calls[0].start_ms) == stamps


@pytest.mark.parametrize("time", ["", "2.", "2.7...", "1e", "1e-0", "nan", "inf", "-1", "1e+999"])
def test_a_record_without_a_whole_time_is_reported_with_its_line(time, load_text):
    profile = load_text(call(1.5) * 40 + call(time) + call(1.5) * 2)

    assert totals(profile) == (42, 63, 1)
    assert profile.losses.examples[0].line == 41


def test_a_record_cut_anywhere_before_its_time_adds_nothing(load_text):
    whole = call(7)
    stumps = [whole[:end] for end in range(len("onednn_verbose,"), len(whole) - 1)]

    for separator in ("\n", ""):
        profile = load_text("".join(stump + separator + call(1.5) for stump in stumps))

        assert totals(profile) == (len(stumps), 1.5 * len(stumps), len(stumps))


def test_a_stump_does_not_take_a_number_that_the_program_printed(load_text):
    log = call(1.25, rows=1024) + call("") + "100\n" + call("") + "7 images\n"

    assert totals(load_text(log)) == (1, 1.25, 2)


def test_a_number_on_the_next_line_is_not_taken_for_more_of_the_time(load_text):
    assert totals(load_text((call(1.5) + "3\n") * 30)) == (30, 45, 0)


def test_a_log_wrapped_only_inside_its_times_is_rejoined_with_a_warning(load_text):
    log = call(3019.77) * 3

    profile = load_text(cut_at(len(call(301)) - 1)(log))

    assert totals(profile) == (3, 3 * 3019.77, 0)
    assert "line 1 (and 2 more) seems wrapped" in profile.warnings[0]


def test_decimal_commas_inside_the_fields_are_told_from_separators(load_text):
    lrn = "cpu,lrn,ref:any,forward_inference,data_f32::blocked:abcd:f0,,alg:lrn_across_channels,mb2ic16ih5iw5ls5beta0.75"
    log = "".join(
        f"dnnl_verbose,exec,{body},{time}\n" for body in (ELTWISE, lrn) for time in (2, 2.5)
    )

    profile = load_text(log.replace(".", ","))

    assert {k.key: c.total for k, c in profile.pooled().items()} == {ELTWISE: 4.5, lrn: 4.5}


def test_a_future_field_is_kept_and_the_template_places_the_time(load_text):
    columns = "operation,engine,primitive,implementation,prop_kind,memory_descriptors,attributes,auxiliary,problem_desc"
    before = f"onednn_verbose,v2,primitive,exec,{MATMUL.format(8)},numa:1,2.5\n"
    after = (
        f"onednn_verbose,v2,primitive,info,template:{columns},exec_time,joules\n"
        + call("2.5,0.125") * 30
    )

    (kernel,) = load_text(before).pooled()
    assert kernel.problem.primitive.extra_fields == ("numa:1",)
    assert totals(load_text(after)) == (30, 75, 0)


def test_creation_is_its_own_metric_and_nested_creation_is_not_added(load_text):
    operations = [
        "create_nested:cache_miss",
        "create:cache_miss",
        "exec",
        "create:cache_hit",
        "exec",
    ]

    profile = load_text("".join(call(2**i, operation=o) for i, o in enumerate(operations)))

    assert totals(profile) == (2, 20, 0)
    assert profile.total(CREATE_TIME) == 10
    assert list(profile.runs[0].cache_misses.values()) == [1]
    assert next(iter(profile.pooled())).line == call(4).strip()


def test_a_log_of_creations_alone_says_so(load_text):
    profile = load_text(call(3, operation="create:cache_miss"))

    assert (profile.calls, profile.total(CREATE_TIME)) == (0, 3)
    assert "creations but no execution" in profile.warnings[0]


def test_graph_lines_count_only_where_there_is_nothing_else(load_text):
    alone = load_text(f"{PARTITION},1.5\n{PARTITION},2\n{PARTITION[:90]}\n")
    wrapping = load_text(f"{call(1)}{PARTITION},1.5\n{PARTITION[:90]}\n")

    assert totals(alone) == (2, 3.5, 1)
    assert [(k.op, k.shape, k.node) for k in alone.pooled()] == [("sdp", "256x512", "qk;pv")]
    assert totals(wrapping) == (1, 1, 0)
    assert [cost.total for cost in wrapping.runs[0].partitions.values()] == [1.5]
    assert "the first on line 3" in wrapping.warnings[0]


def test_dispatch_lines_give_the_library_s_reasons(load_text):
    opening = "onednn_verbose,v1,primitive,create:dispatch,matmul,"
    log = f"{opening}{MATMUL.format(8)},unsupported isa,src/a.cpp:57\n{opening}f,t,l padding,src/b.cpp:9\n"

    assert load_text(log + call(1)).runs[0].dispatches == [
        Dispatch("matmul", "brg_matmul:avx2", "8x64:64x32", "unsupported isa"),
        Dispatch("matmul", None, None, "f,t,l padding"),
    ]


@pytest.mark.parametrize(
    ("header", "facts"),
    [
        ("mkldnn_verbose,info,Intel(R) MKL-DNN v1.0.0 (Git Hash 55e5),Intel AVX2, FMA", ("1.0.0", "Intel AVX2, FMA", None)),
        ("dnnl_verbose,info,DNNL v1.1.0 (commit N/A)\ndnnl_verbose,info,Detected ISA is Intel AVX", ("1.1.0", "Intel AVX", None)),
        ("onednn_verbose,info,cpu,runtime:TBB,nthr:12\n> onednn_verbose,info,cpu,isa:Intel AVX-512 with\n> bfloat16 support", (None, "Intel AVX-512 with bfloat16 support", 12)),
    ],
)  # fmt: skip
def test_headers_give_version_isa_and_threads(header, facts, load_text):
    (launch,) = load_text(f"{header}\n{call(1)}").runs

    assert (launch.version, launch.isa, launch.threads) == facts


def test_line_numbers_go_on_across_the_delimiter(load_text):
    profile = load_text(
        call(9) * 30 + call("") + f"{MARKER}\n" + call(1) * 30 + call(""), delimiter=MARKER
    )

    assert totals(profile) == (30, 30, 1)
    assert profile.losses.examples[0].line == 63


def test_a_delimiter_that_is_missing_or_last_is_an_error(fixtures):
    with pytest.raises(KernlensError, match="no line holds the delimiter 'WARM UP'"):
        kernlens.load(fixtures / "onednn/base_a.log", delimiter="WARM UP")
    with pytest.raises(KernlensError, match=r"no record follows the delimiter .* buffering"):
        kernlens.load(fixtures / "onednn/buffered.log", delimiter=MARKER)


def test_a_stump_is_not_completed_by_the_program_s_own_figures(load_text):
    stump = call(1).removesuffix("32,1\n")

    assert totals(load_text(call(1.25) * 30 + f"{stump}\n3,0.25\n")) == (30, 37.5, 1)


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("152024-02-06 09:14:18.573012: I loaded", (31, 45, 0)),
        ("5e-005", (31, 30.00005, 0)),
        ("152/5 [====>....]", (30, 30, 1)),
        ("1540%|####", (30, 30, 1)),
    ],
)
def test_digits_glued_to_a_time_are_never_part_of_it(ending, expected, load_text):
    assert totals(load_text(call(1) * 15 + call(ending) + call(1) * 15)) == expected


@pytest.mark.parametrize("separator", ["\t", ";", ", ", '","'])
def test_a_log_that_went_through_a_spreadsheet(separator, load_text):
    assert totals(load_text((call(1.5) * 30).replace(",", separator))) == (30, 45, 0)


@pytest.mark.parametrize("mask", ["", ",msk:f16:1x1x1x384"])
def test_early_attention_lines_with_and_without_a_mask(mask, load_text):
    tensors = "query:f16:1x16x384x64,key:f16:1x16x64x384:abdc,val:f16:1x16x384x64"
    line = f"onednn_verbose,v1,primitive,exec,gpu,sdpa,ocl:micro:any,,{tensors}{mask},0.25\n"

    assert totals(load_text(line * 30)) == (30, 7.5, 0)


@given(
    st.lists(
        st.sampled_from([*PREFIXES, *OTHER_CHANGES, *ONEDNN_CHANGES, "nothing"]),
        min_size=1,
        max_size=2,
    )
)
def test_a_long_log_with_damaged_stretches_gives_what_reading_line_by_line_gives(
    load_text, monkeypatch, kinds
):
    changes = (
        PREFIXES
        | OTHER_CHANGES
        | ONEDNN_CHANGES
        | {"nothing": str, "cr": str, "no final newline": str}
    )
    clean = "".join(call(f"{1.23456 * n:g}", rows=n % 7) for n in range(1, 320))
    stretch = "".join(clean.splitlines(keepends=True)[80:90])
    text = clean + "".join(changes[kind](stretch) + clean for kind in kinds)
    monkeypatch.setattr(source, "BLOCK_BYTES", 60_000)

    profile = load_text(text)

    times = [
        float(line.rpartition(",")[2])
        for line in (clean + (stretch + clean) * len(kinds)).splitlines()
    ]
    assert totals(profile) == (len(times), sum(times), 0)
