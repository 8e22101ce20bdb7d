import contextlib
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from verbose_lines import ALL, DIALECTS, KINDS, body, conv, matmul, md, old

from kernlens.errors import KernlensError
from kernlens.libraries.onednn.benchdnn import (
    NEWEST,
    Untranslatable,
    Version,
    parse_target,
    target_for,
    translate,
)
from kernlens.libraries.onednn.benchdnn.verify import Benchdnn
from kernlens.libraries.onednn.verbose import MalformedLine, parse_primitive

INT8 = ("u8", "s8", "f32")
VERSIONS = [Version(2, minor) for minor in range(8)] + [Version(3, minor) for minor in range(14)]
QUANTIZED = conv(
    "attr-scratchpad:user attr-scales:src0:0:f32+wei:1:f32 attr-zero-points:src0:2:s32 attr-post-ops:binary_add:f32:2+eltwise_relu",
    dtype="u8",
    bias=md("bia", "a", props="a"),
)

# What is easy to get wrong: a line, and the words that its command must have.
TRAPS = {
    "plain binary operand": (conv("attr-post-ops:binary_add:f32:2"), "--attr-post-ops=add:f32:per_dim_1:abx"),
    "any binary operand": (conv("attr-post-ops:binary_add:f32:2:any"), "--attr-post-ops=add:f32:per_dim_1"),
    "rare mask": (conv("attr-post-ops:binary_mul:f32:13:abcd"), "--attr-post-ops=mul:f32:13:abcd"),
    "strided operand": (matmul("attr-post-ops:binary_add:f32:3:ab:9x1"), "--attr-post-ops=add:f32:per_dim_01:any:9x1"),
    "select": (matmul("attr-post-ops:binary_select:f32:2"), "--attr-post-ops=select:f32.per_dim_1.abx"),
    "exponent": (conv("attr-post-ops:eltwise_linear:1e+06:1e-05+sum"), "--attr-post-ops=linear:1000000:1e-05+sum"),
    "no bias": (conv().replace("_inference", "_training"), "--dir=FWD_D"),
    "bias in inference": (conv(bias=md("bia", "a")), "--dir=FWD_I --bia-dt=f32"),
    "chosen layout": (conv(weights=md("wei", "Acdb8a", props="ap")), "--wtag=any"),
    "rare tag": (conv(weights=md("wei", "dcba")), "--conv --allow-enum-tags-only=0"),
    "strides": (matmul().replace("ab::", "ab:16x1:", 1), "--strides=16x1:: --wtag=ab --dtag=ab"),
    "broadcast": (body("reorder", "undef", [md("src", "bcda", end="0x0x0x0:f0"), md("dst", "abcd")], "", "3x6x9x9"), "--strides=0x0x0x0: --dtag=abcd"),
    "run-time dims": (matmul(aux="runtime_dims_masks:1:0"), "--runtime_dims_masks=1:0"),
    "per column": (matmul("attr-scales:wei:4:f32", "2x5x12:2x12x7", INT8, "abc"), "--attr-scales=wei:per_oc"),
    "groups": (matmul("attr-fpmath:strict:true attr-scales:wei:3:f16:32x1", "4x64:64x16", ("f32", "s8", "f32")), "--attr-scales=wei:per_ocic:f16:32x1"),
    "host scalar": (matmul("attr-scales:src0:0:f32:host_scalar", types=INT8), "--attr-scales=src:host_scalar:0.5"),
    "modes": (matmul("attr-fpmath:bf16 attr-acc-mode:relaxed attr-deterministic:1"), "--attr-fpmath=bf16 --attr-acc-mode=relaxed --attr-deterministic=true"),
    "dropout": (matmul("attr-dropout:ab:s64:1:0"), "--attr-dropout=0.5:12345:ab:1:false"),
    "sparse": (matmul().replace("blocked:ab", "sparse:csr", 1), "--encoding=csr+0.9::"),
    "compensation": (body("reorder", "undef", [md("src", "abcd"), md("dst", "ABcd4b16a4b", "s8", end=":f8:zpm1")], "", "16x16x3x3"), "--oflag=zp_comp:1"),
    "rnn direction": (KINDS["rnn"][0].replace("_concat", "_sum"), "--direction=sum"),
    "gemm call": (body("gemm_api", "undef", [old(n, "ab") for n in ("src", "wei", "dst")], "", "5x12:12x7", "lda:16 ", ""), "--strides=16x1::"),
}  # fmt: skip


def translated(text, target=NEWEST):
    return translate(parse_primitive(text), target)


def script(text, target=NEWEST):
    try:
        translation = translated(text, target)
    except Untranslatable as reason:
        return f"# skipped: {reason}\n"
    return "".join(f"{line}\n" for line in (*translation.comments, translation.command()))


def test_every_driver(golden):
    golden("drivers.txt", "".join(script(text) for text, _ in KINDS.values()))


def test_every_dialect(golden):
    golden(
        "dialects.txt",
        "".join(f"## {case}\n{script(text)}" for case, (text, _) in DIALECTS.items()),
    )


def test_every_target(golden):
    golden(
        "targets.txt",
        "".join(f"## {version}\n{script(QUANTIZED, version)}" for version in VERSIONS),
    )


@pytest.mark.parametrize("trap", TRAPS)
def test_traps(trap):
    text, words = TRAPS[trap]

    assert f" {words} " in translated(text).command()


@pytest.mark.parametrize(
    ("text", "target", "words"),
    [
        (conv(dtype="s8"), (3, 1), "--cfg=s8s8s8"),
        (conv(dtype="bf16"), (3, 1), "--cfg=bf16bf16bf16"),
        (conv(), (3, 1), "--cfg=f32"),
        (conv("attr-oscale:0:0.25 ", dtype="u8"), (2, 6), "--attr-oscale=common:0.25"),
        (conv("attr-post-ops:dw:k3s2p1"), (2, 6), "--attr-post-ops=dw_k3s2p1"),
        (conv("attr-post-ops:binary_add:f32:15:abcd"), (3, 2), "--attr-post-ops=add:f32:per_tensor:abcd"),
        (KINDS["matmul"][0], (3, 7), "--bia_dt=f32 --bia_mask=4"),
        (KINDS["batch_normalization"][0], (2, 2), "--flags=S"),
        (KINDS["softmax"][0], (2, 5), "--dt=f32 --tag=abc"),
    ],
)  # fmt: skip
def test_older_spellings(text, target, words):
    assert f" {words} " in translated(text, Version(*target)).command()


@pytest.mark.parametrize(
    ("engine", "words"),
    [("gpu:1", ["--engine=gpu:1"]), ("cpu2gpu", ["--engine=gpu", "--cross-engine=cpu2gpu"])],
)
def test_engines(engine, words):
    assert set(words) <= set(translated(KINDS["reorder"][0].replace("cpu", engine)).arguments)


@pytest.mark.parametrize(
    ("text", "target", "note"),
    [
        (TRAPS["broadcast"][0], NEWEST, "needs --mode=P"),
        (matmul("attr-oscale:0:-2"), NEWEST, "scales of 0.5 for -2"),
        (matmul("attr-oscale:0:-2"), Version(2, 7), "scales of 0.5 for -2"),
        (KINDS["rnn"][0].replace(",,", ",rnn_data_qparams:64:0;,"), NEWEST, "scale and shift"),
        (
            body(
                "pooling",
                "forward_inference",
                [old("src", "abc"), old("dst", "acb")],
                "alg:pooling_max",
                "mb2ic3_iw4ow2kw2sw2pw0",
            ),
            NEWEST,
            "dst has the layout of src",
        ),
        (matmul("attr-tiling:4"), NEWEST, "attr-tiling:4 left out"),
        (matmul("attr-post-ops:rope:2"), NEWEST, "the post-op rope:2 left out"),
        (matmul(aux="split_k:4"), NEWEST, "split_k:4 left out"),
        (matmul() + ",stream:2", NEWEST, "stream:2 left out"),
        (matmul().replace("f32::", "f32:0:", 1), NEWEST, "no offset in src"),
        (conv(bias=md("bia", "a")), NEWEST, "the library choose the layout of bia"),
        (
            conv(weights=md("wei", "abcd", end=":f1:s8m1")),
            NEWEST,
            "the library choose the layout of wei",
        ),
        (matmul("attr-deterministic:1"), Version(3, 3), "needs benchdnn 3.4"),
        (conv().replace("acdb::", "acdb:999x1x60x6:", 1), Version(3, 5), "src is dense"),
    ],
)
def test_nothing_is_dropped_without_a_word(text, target, note):
    assert note in " ".join(translated(text, target).inexact)


@pytest.mark.parametrize(
    ("text", "target", "reason"),
    [
        (matmul().replace("matmul", "sdpa"), NEWEST, "no driver for sdpa"),
        (matmul(problem="*x12:12x7"), NEWEST, "given at run time"),
        (KINDS["group_normalization"][0], Version(3, 2), "needs benchdnn 3.3"),
        (matmul(types=("f8_e4m3",) * 3), Version(3, 3), "needs benchdnn 3.4"),
        (conv(weights=md("wei", "abcd", "bf16")), Version(3, 1), "needs benchdnn 3.2"),
    ],
)
def test_what_cannot_be_translated_says_why(text, target, reason):
    with pytest.raises(Untranslatable, match=reason):
        translated(text, target)


@pytest.mark.parametrize("target", [Version(2, 2), NEWEST])
def test_a_run_time_scale_that_is_printed_as_nan(target):
    assert "common:0.5 " in translated(matmul("oscale:0:nan;"), target).command()


def test_choosing_the_target():
    assert [str(parse_target(text)) for text in ("v3.4.1", "2.x", "3.10", "4.0")] == [
        "3.4",
        "2.7",
        "3.10",
        str(NEWEST),
    ]
    assert [target_for(text) for text in ("3.1.1", "2.6.3", None)] == [(3, 1), NEWEST, NEWEST]
    for text in "1.7", "2.9", "latest", "":
        with pytest.raises(KernlensError, match="--target"):
            parse_target(text)


@settings(max_examples=300)
@given(
    st.sampled_from(ALL + [text for text, _ in TRAPS.values()]),
    st.sampled_from(VERSIONS),
    st.data(),
)
def test_any_line_gives_a_reason_or_a_command_that_a_shell_reads_back(text, target, data):
    start = data.draw(st.integers(0, len(text)))
    text = (
        text[:start]
        + data.draw(st.text("01x:*$;", max_size=1))
        + text[start + data.draw(st.integers(0, 1)) :]
    )
    with contextlib.suppress(MalformedLine, Untranslatable):
        translation = translated(text, target)
        assert shlex.split(translation.command()) == ["benchdnn", *translation.argv()]
        assert not any(" " in word for word in translation.arguments)


@pytest.mark.parametrize(
    "text",
    [*(text for text, _ in KINDS.values()), *(text for text, _ in TRAPS.values()), QUANTIZED],
    ids=[*KINDS, *TRAPS, "quantized"],
)
def test_the_real_benchdnn_prints_the_same_line(benchdnn, text):
    program = Benchdnn(benchdnn, NEWEST)
    status, detail = program.verify(translated(text))

    # The lines name no real implementation, and the layouts that it chooses depend on the CPU.
    assert status == "identical" or detail.startswith("impl ("), detail
    assert ", " not in detail or ":ap:" in text, detail


@pytest.mark.parametrize("case", DIALECTS)
def test_the_real_benchdnn_runs_an_old_line_as_the_same_problem(benchdnn, case):
    status, detail = Benchdnn(benchdnn, NEWEST).verify(translated(DIALECTS[case][0]))

    assert status == "identical" or (detail.startswith("impl (") and ", " not in detail), detail
