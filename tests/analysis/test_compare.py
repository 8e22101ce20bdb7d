import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import conv_line, kernel, reorder_line, sampled, timed

import kernlens
from kernlens.analysis.compare.build import CompareOptions, compare
from kernlens.analysis.selection import Selection
from kernlens.errors import KernlensError
from kernlens.model.sites import Function, Role
from kernlens.render.views.compare import blocks, headline
from kernlens.render.writers import markdown, terminal

A, B, C, D = (kernel(shape) for shape in "abcd")


def reorder(shape):
    return kernel(shape, op="reorder", role=Role.DATA_MOVEMENT)


REORDER = reorder("r")


def verdicts(comparison):
    return {entry.site.shape: entry.verdict for entry in comparison.entries}


@pytest.fixture
def logs(tmp_path):
    def compare_logs(old, new, **options):
        profiles = []
        for name, text in (("old", old), ("new", new)):
            (tmp_path / name).write_text(text)
            profiles.append(kernlens.load(tmp_path / name))
        return compare(*profiles, CompareOptions(**options))

    return compare_logs


@pytest.mark.parametrize(
    ("calls", "verdict"),
    [
        ([2, 2, 2], "worse"),
        ([0.5, 0.5, 0.5], "better"),
        ([1, 1, 9], "inconclusive"),  # a spike moves the mean alone
        ([0.5, 1, 1.5], "inconclusive"),
        ([1.4, 1.4, 1.4], "same"),
        ([1.5, 1.5, 1.5], "same"),
    ],
)
def test_one_launch_needs_the_fastest_and_the_mean_call_to_pass(calls, verdict):
    result = compare(timed("old", {A: [1, 1, 1]}), timed("new", {A: calls})).to_dict()

    assert result["verdict"] == result["rows"][0]["verdict"] == verdict
    assert (result["replicated"], result["rows"][0]["interval"]) == (False, None)


def test_a_clock_tick_is_no_regression_unless_it_moves_the_total():
    old, new = {A: [50.0], REORDER: [0.001] * 9}, {A: [50.0], REORDER: [0.002] * 9}

    assert verdicts(compare(timed("old", old), timed("new", new)))["r"] == "inconclusive"
    del old[A], new[A]
    assert verdicts(compare(timed("old", old), timed("new", new)))["r"] == "worse"


def test_rows_are_ranked_by_time_lost_and_not_by_ratio():
    old, new = {A: [0.1], B: [100], C: [300]}, {A: [1], B: [160], C: [100], D: [5]}

    assert list(verdicts(compare(timed("old", old), timed("new", new))).items()) == [
        ("b", "worse"),
        ("d", "added"),
        ("a", "worse"),
        ("c", "better"),
    ]


def test_more_reorders_are_a_regression(logs):
    old = conv_line(10) * 5 + reorder_line(0.1) * 5
    comparison = logs(old, old + reorder_line(0.1) * 1147)

    assert comparison.entries[0].verdict == "worse"
    assert comparison.entries[0].changes == [("calls", 5, 1152)]
    assert comparison.explanation == ["1,147 more reorders: +114.7 ms, 100% of the difference."]


def test_a_longer_run_is_scaled_and_other_counts_are_changes():
    old = {A: [1] * 3, B: [2] * 6, C: [1] * 3, D: [1] * 3, REORDER: [9]}
    new = {A: [1] * 12, B: [2] * 24, C: [1] * 12, D: [1] * 36, REORDER: [9]}

    comparison = compare(timed("old", old), timed("new", new))

    assert "4x as many calls in new" in str(comparison.notes[0])
    assert (comparison.baseline.total, comparison.candidate.total) == (30, 36)
    assert [entry.changes for entry in comparison.entries if entry.changes] == [[("calls", 3, 9)]]
    assert [entry.site for entry in comparison.with_verdict("worse", "better")] == [D]


def test_reorders_of_weights_do_not_outvote_the_loop():
    weights = {reorder(f"w{n}"): [1] for n in range(5)}
    old, new = ({site: [1] * count for site in (A, B, C)} | weights for count in (5, 50))

    assert compare(timed("old", old), timed("new", new)).total_ratio == pytest.approx(1)


def test_one_shared_kernel_does_not_set_the_length_of_different_models():
    old, new = {A: [1] * 2, B: [1] * 2}, {A: [1] * 9, C: [1] * 2}

    assert compare(timed("old", old), timed("new", new)).notes == []


def test_reorders_that_all_doubled_are_not_a_longer_run():
    old, new = (
        {reorder(f"r{n}"): [1] * count for n in range(5)} | {A: [1] * 4} for count in (4, 8)
    )

    comparison = compare(timed("old", old), timed("new", new))

    assert (comparison.notes, comparison.verdict) == ([], "worse")


def test_launches_of_unequal_length_are_not_noise():
    old, new = ([{A: [ms] * n, B: [ms] * n} for n in (5, 10, 20)] for ms in (1.0, 1.2))

    assert compare(timed("old", *old), timed("new", *new)).interval == pytest.approx((1.2, 1.2))


def test_an_old_dialect_pairs_with_no_change_for_spelling(logs):
    shape = "ic256oc256_ih14oh14kh3sh1dh0ph1_iw14ow14kw3sw1dw0pw1"
    old = (
        "mkldnn_verbose,exec,convolution,gemm:jit,backward_weights,"
        f"fsrc:nchw fwei:goihw fbia:undef fdst:nchw,alg:convolution_direct,mb128_g32{shape},10\n"
    )
    new = (
        "dnnl_verbose,exec,cpu,convolution,gemm:jit,backward_weights,src_f32::blocked:abcd:f0 "
        "wei_f32::blocked:abcde:f0 bia_undef::undef::f0 dst_f32::blocked:abcd:f0,,"
        f"alg:convolution_direct,mb128_g32{shape},30\n"
    )

    (entry,) = logs(old, new).entries

    assert (entry.verdict, list(entry.changes)) == ("worse", [])


V0_RELU = (
    "mkldnn_verbose,exec,eltwise,jit:avx512_common,forward_inference,fdata:nChw16c fdiff:undef,"
    "alg:eltwise_relu,mb16ic80ih36iw36,1\n"
)
V1_RELU = (
    "dnnl_verbose,exec,cpu,eltwise,jit:avx512_common,forward_inference,data_bf16::blocked:aBcd16b:f0 "
    "diff_undef::undef::f0,,alg:eltwise_relu alpha:0 beta:0,16x80x36x36,3\n"
)


def test_a_type_that_the_old_dialect_does_not_print_is_still_a_change(logs):
    comparison = logs(V0_RELU, V1_RELU)

    assert "changed data type (f32 (assumed) to bf16)" in comparison.explanation[0]
    assert "old does not log the data type" in str(comparison.notes[0])
    assert logs(V1_RELU, V0_RELU).entries[0].changes == [("dtype", "bf16", "f32 (assumed)")]


def test_a_type_that_the_old_log_shows_elsewhere_is_no_change(logs):
    reorder = "mkldnn_verbose,exec,reorder,jit:uni,undef,in:f32_nchw out:bf16_nChw16c,num:1,16x80x36x36,1\n"

    assert not any(entry.changes for entry in logs(reorder + V0_RELU, V1_RELU).entries)


def test_a_log_whose_times_are_all_zero_has_no_timings(logs):
    comparison = logs(conv_line(5), conv_line(0))

    assert (comparison.verdict, comparison.total_ratio) == ("inconclusive", None)
    assert (comparison.entries[0].verdict, comparison.blame) == ("inconclusive", None)
    assert "has no timings" in headline(comparison)
    assert logs(conv_line(0), conv_line(5)).verdict == "inconclusive"
    assert logs(conv_line(5) + reorder_line(1), conv_line(0) + reorder_line(1)).verdict != "better"


def test_the_kernel_most_to_blame_is_named(logs):
    old = conv_line(1) + conv_line(5, 32)
    comparison = logs(old, conv_line(40, impl="ref:any") + conv_line(6, 32))

    assert comparison.blame.sentence.startswith(
        f"Most to blame is convolution {comparison.entries[0].site.id} (mb2_ic16"
    )
    assert "changed implementation from jit:avx2 to ref:any (+39.0 ms" in comparison.blame.sentence


@pytest.mark.parametrize(("top", "shapes"), [(1, "ad"), (2, "ad"), (3, "abd")])
def test_top_never_hides_the_largest_gain(top, shapes):
    old, new = {A: [1], B: [1], C: [1], D: [90]}, {A: [9], B: [5], C: [2], D: [10]}

    rows = compare(timed("old", old), timed("new", new), CompareOptions(top=top)).rows

    assert [row["shape"] for row in rows] == [*shapes, None]


def test_twins_of_many_shapes_each_keep_their_own_change(logs):
    old = "".join(conv_line(1, channels) for channels in (8, 16, 32))
    new = conv_line(1, 8, impl="a") + conv_line(1, 16, impl="a") + conv_line(1, 32, impl="b")

    assert sorted(e.changes[0].candidate for e in logs(old, new).entries) == ["a", "a", "b"]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"impl": "ref:any"}, "impl"),
        ({"dtype": "bf16"}, "dtype"),
        ({"prop_kind": "forward_inference"}, "prop_kind"),
        ({"attrs": "attr-post-ops:eltwise_relu"}, "fusion"),
    ],
)
def test_the_same_problem_pairs_and_says_what_changed(logs, change, field):
    (entry,) = logs(conv_line(1), conv_line(1, **change)).entries

    assert [change.field for change in entry.changes] == [field]


@pytest.mark.parametrize("change", [{"channels": 32}, {"prop_kind": "backward_weights"}])
def test_another_shape_or_direction_is_added_and_removed(logs, change):
    comparison = logs(conv_line(1), conv_line(1, **change))

    assert [entry.verdict for entry in comparison.entries] == ["added", "removed"]


def test_identical_kernels_pair_first_and_the_others_are_pooled(logs):
    old = conv_line(1) + conv_line(2, impl="gemm:jit") * 2
    new = conv_line(1) + conv_line(9, impl="ref:any") + conv_line(5, impl="jit:sse41")

    pooled, identical = logs(old, new).entries

    assert pooled.changes == [("impl", "gemm:jit", "jit:sse41 | ref:any")]
    assert (pooled.candidate.total, pooled.site.impl) == (14, "ref:any")
    assert (identical.difference, list(identical.changes)) == (0, [])


def test_selecting_an_implementation_keeps_what_ran_before(logs):
    comparison = logs(
        conv_line(1) + reorder_line(5),
        conv_line(40, impl="ref:any") + reorder_line(5),
        selection=Selection(impls=("ref",)),
    )

    assert (len(comparison.entries), comparison.total_ratio) == (1, 40)
    assert comparison.explanation[0].startswith(
        "1 convolution kernel fell to a reference implementation (jit:avx2 to ref:any): +39.0 ms"
    )


def test_graph_nodes_pair_by_name_and_then_by_shape():
    def node(name, impl):
        return kernel("1x8", op="MatMul", node=name, impl=impl)

    old = {node("q", "cpu"): [1], node("k", "cpu"): [2], node("v", "cpu"): [3]}
    new = {node("k", "gpu"): [2], node("q", "gpu"): [1], node("value", "cpu"): [3]}

    entries = compare(timed("old", old), timed("new", new)).entries

    assert {entry.site.node: [c.field for c in entry.changes] for entry in entries} == {
        "q": ["impl"],
        "k": ["impl"],
        "value": ["node"],
    }
    assert not any(entry.difference for entry in entries)


def test_functions_pair_by_name_across_paths_and_clones():
    old = {Function("matvec", file="/a/x.c"): 100, "helper.isra.0": 50, "rare": 1}
    new = {Function("matvec", file="/b/x.c"): 20, "helper.constprop.0": 50, "rare": 4}

    rows = compare(sampled("old", old), sampled("new", new)).to_dict()["rows"]

    assert [(row["function"], row["verdict"], row["baseline"]["calls"]) for row in rows] == [
        ("matvec", "better", None),
        ("rare", "inconclusive", None),
        ("helper.constprop.0", "same", None),
    ]


def test_static_functions_of_one_name_stay_apart():
    old = {Function("work", file="/x/a.c"): 100, Function("work", file="/x/b.c"): 300}
    new = {Function("work", file="/y/a.c"): 300, Function("work", file="/y/b.c"): 100}

    rows = compare(sampled("old", old), sampled("new", new)).rows

    assert {row["file"]: row["verdict"] for row in rows} == {"/y/a.c": "worse", "/y/b.c": "better"}


def test_a_gpu_log_and_a_sampled_profile_compare_by_op():
    gpu = timed("gpu", {kernel(s, op="MUL_MAT"): [10] for s in "ab"}, format="ggml-vulkan")
    cpu = sampled("cpu", {Function("ggml_vec_dot", kind="kernel", op="MUL_MAT"): 30, "read": 2})

    result = compare(gpu, cpu).to_dict()

    assert [(row["op"], row["total_ratio"]) for row in result["rows"]] == [
        ("MUL_MAT", 15),
        ("(outside the kernels)", None),
    ]
    assert (result["baseline"]["basis"], result["candidate"]["basis"]) == ("timed", "sampled")
    with pytest.raises(KernlensError, match="timed against sampled"):
        compare(gpu, cpu, CompareOptions(fail_on=5))
    with pytest.raises(KernlensError, match="no op in common"):
        compare(gpu, sampled("cpu", {"main": 5}))


def test_vulkan_variants_and_fusions_pool_under_the_op_that_the_cpu_runs(tmp_path):
    labels = [
        "MUL_MAT q4_K m=64 n=32 k=64",
        "MUL_MAT_VEC q4_K m=64 n=1 k=64",
        "MUL_MAT_ADD MUL_MAT_VEC q4_K m=32 n=1 k=64",
        "RMS_NORM_MUL RMS_NORM(64,1,1,1)",
        "GELU",
        "CONT",
    ]
    path = tmp_path / "gpu.log"
    path.write_text("Vulkan Timings:\n" + "".join(f"{name}: 2 x 500 us\n" for name in labels))
    ops = ("MUL_MAT", "RMS_NORM", "UNARY", "DUP")
    cpu = sampled("cpu", {Function(op.lower(), kind="kernel", op=op): 30 for op in ops})

    rows = compare(kernlens.load(path), cpu).to_dict()["rows"]

    totals = {row["op"]: row["baseline"]["total"] for row in rows}
    assert totals == {"MUL_MAT": 3, "RMS_NORM": 1, "UNARY": 1, "DUP": 1}


def test_weights_of_equal_layers_are_not_scaled_with_the_run():
    def run(steps):
        return {REORDER: [5] * 12} | {site: [1] * steps for site in (A, B, C)}

    comparison = compare(timed("old", run(9)), timed("new", run(3)), CompareOptions(fail_on=5))

    assert set(verdicts(comparison).values()) == {"same"}
    assert comparison.total_ratio == 1


def test_the_rows_that_got_better_start_with_the_largest_gain():
    old, new = timed("old", {A: [2], B: [200], C: [20]}), timed("new", {A: [1], B: [9], C: [1]})

    rows = compare(old, new, CompareOptions(show="better", top=1)).to_dict()["rows"]

    assert [(row["shape"], row["baseline"]["total"]) for row in rows] == [("b", 200), (None, 22)]


VNNI = "Intel AVX-512 with Intel DL Boost"
FP16 = "Intel AVX-512 with float16, Intel DL Boost and bfloat16 support"
TILES = "and Intel AMX with bfloat16 and 8-bit integer support"


@pytest.mark.parametrize(
    ("old", "new", "verb"),
    [
        ("Intel(R) Advanced Vector Extensions 2 (Intel(R) AVX2)", "Intel AVX2", None),
        ("Intel(R) Streaming SIMD Extensions 4.2 (Intel(R) SSE4.2)", "Intel SSE4.1", None),
        ("Intel(R) AVX512-Deep Learning Boost (Intel(R) AVX512-DL Boost)", VNNI, None),
        (f"{FP16} {TILES}", f"Intel AVX10.1 {TILES}", None),
        (FP16, "Intel AVX 10.1", None),
        (f"{FP16} {TILES}", FP16, "dropped"),
        (f"{VNNI} and bfloat16 support", VNNI, "dropped"),
        ("Intel AVX-512 with AVX512BW, AVX512VL, and AVX512DQ extensions", VNNI, "rose"),
        ("Intel AVX", "Intel AVX2", "rose"),
        ("Intel AVX2", "AArch64 SVE (256 bits)", "changed"),
        ("AArch64 SVE (512 bits)", "AArch64 SVE (256 bits)", "changed"),
    ],
)
def test_an_isa_is_compared_by_meaning(old, new, verb):
    result = compare(timed("old", {A: [1]}, isa=old), timed("new", {A: [1]}, isa=new))

    assert result.explanation == ([f"The ISA {verb} from {old} to {new}."] if verb else [])
    assert len(result.changes) == bool(verb)


def test_the_shared_format_is_compared_and_the_other_is_named():
    old, new = timed("old", {A: [7]}), timed("new", {B: [3]}, format="mkl")
    old.companions = [timed("old", {B: [1]}, format="mkl")]

    comparison = compare(old, new)

    assert comparison.total_ratio == 3
    assert comparison.to_dict()["notes"] == [
        "Left out: the onednn records of old (7.0 ms). Only mkl is compared; "
        "`--from onednn` compares those."
    ]


def steady(label, times):
    return timed(
        label, *({s: [ms * luck] for s, ms in times.items()} for luck in (1, 1.001, 0.999, 1))
    )


@pytest.mark.parametrize(
    ("new", "percent", "failed"),
    [
        ({A: 120, B: 2, C: 0.1}, 10, True),
        ({A: 120, B: 2, C: 0.1}, 25, False),
        ({A: 100, B: 3, C: 0.1}, 10, True),  # one kernel, with the total unmoved
        ({A: 100, B: 2, C: 0.5}, 10, False),  # it holds under 1%
        ({A: 103, B: 2, C: 0.1}, 2, True),  # below the usual 5%
        ({A: 100, B: 2, C: 0.1, D: 30}, 10, True),
        ({A: 50, B: 2, C: 0.1}, 0, False),
    ],
)
def test_the_gate(new, percent, failed):
    old = steady("old", {A: 100, B: 2, C: 0.1})

    assert compare(old, steady("new", new), CompareOptions(fail_on=percent)).gate.failed is failed


def test_with_one_launch_the_gate_judges_the_total_alone():
    old, gate = timed("old", {A: [100], B: [2]}), CompareOptions(fail_on=10)

    assert not compare(old, timed("new", {A: [100], B: [8]}), gate).gate.failed
    assert compare(old, timed("new", {A: [115], B: [2]}), gate).gate.failed


def test_no_data_never_passes():
    old = timed("old", {A: [1], REORDER: [1]})
    only_reorders = CompareOptions(fail_on=5, selection=Selection(ops=("reorder",)))

    with pytest.raises(KernlensError, match="new has no exec_ms for --op reorder"):
        compare(old, timed("new", {A: [1]}), only_reorders)
    with pytest.raises(KernlensError, match="Launch 2 of new has no exec_ms data"):
        compare(old, timed("new", {A: [1]}, {}))


def test_a_truncated_input_never_passes():
    old, new = timed("old", {A: [9]}), timed("new", {A: [1]})
    new.incomplete = True

    with pytest.raises(KernlensError, match="new was cut short"):
        compare(old, new, CompareOptions(fail_on=5))


def test_wall_time_says_how_much_the_kernels_explain():
    old, new = steady("old", {A: 100}), steady("new", {A: 160})
    for profile, wall_ms in ((old, 500), (new, 580)):
        for launch in profile.runs:
            launch.wall_ms = wall_ms

    assert compare(old, new).wall.explained == pytest.approx(0.75)
    assert compare(old, old).wall.explained is None


SITES = [
    kernel(shape, op=op, impl=impl, role=role)
    for op, role in (("convolution", Role.COMPUTE), ("reorder", Role.DATA_MOVEMENT))
    for shape in "ab"
    for impl in ("jit", "ref", "gemm")
]
TIMES = st.lists(st.sampled_from([0.0, 0.001, 0.3, 1.0, 1.1, 7.0, 900.0]), min_size=1, max_size=4)


@st.composite
def profiles(draw):
    length = draw(st.sampled_from([1, 1, 3]))
    launch = st.dictionaries(st.sampled_from(SITES), TIMES, min_size=1)
    launches = draw(st.lists(launch, min_size=1, max_size=3))
    return timed("side", *({s: calls * length for s, calls in x.items()} for x in launches))


@given(profiles(), profiles(), st.sampled_from([None, 1, 3]))
def test_rows_add_up_and_print(old, new, top):
    comparison = compare(old, new, CompareOptions(top=top))
    result = json.loads(json.dumps(comparison.to_dict(), allow_nan=False))

    for side in ("baseline", "candidate"):
        rows = sum(row[side]["total"] for row in result["rows"])
        assert rows == pytest.approx(result[side]["total"])
    assert next(terminal.lines(blocks(comparison), terminal.Screen())).startswith("Baseline: side")
    assert next(markdown.lines(blocks(comparison))).startswith("Baseline: side")


@given(profiles(), profiles())
def test_swapping_the_sides_inverts_it(old, new):
    opposite = {"worse": "better", "better": "worse", "added": "removed", "removed": "added"}
    there, back = compare(old, new), compare(new, old)
    mirrored = {(tuple(e.candidate_sites), tuple(e.baseline_sites)): e for e in back.entries}

    assert back.verdict == opposite.get(there.verdict, there.verdict)
    assert len(mirrored) == len(there.entries)
    for entry in there.entries:
        other = mirrored[tuple(entry.baseline_sites), tuple(entry.candidate_sites)]
        assert other.verdict == opposite.get(entry.verdict, entry.verdict)
        assert other.difference == pytest.approx(-entry.difference)
        assert sorted(other.changes) == sorted((f, new, old) for f, old, new in entry.changes)
        if entry.interval:
            assert other.interval == pytest.approx([1 / end for end in entry.interval[::-1]])
