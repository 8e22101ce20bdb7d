import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from replaying import AS_LOGGED, RELU, results

from kernlens.errors import KernlensError
from kernlens.libraries.onednn.benchdnn import translate
from kernlens.libraries.onednn.benchdnn.reading import Reading, is_batch, is_command
from kernlens.libraries.onednn.verbose.line import parse_line


def read(text):
    reading = Reading()
    reading.add(text)
    return reading


def shapes(reading):
    return [line.split(",")[-2] for line in reading.lines]


@pytest.mark.parametrize(
    ("command", "shape"),
    [
        ('--conv ic3ih8oc4kh3sh2n"first*2"', "mb2_ic3oc4_ih8oh3kh3sh2dh0ph0_iw8ow3kw3sw2dw0pw0"),
        ("--conv --mb=5 g2mb1_ic4oc4_iw8ow8kw3", "g2mb5_ic4oc4_iw8ow8kw3sw1dw0pw1"),
        ("--deconv ic3iw4oc4kw3sw2", "mb2_ic3oc4_iw4ow9kw3sw2dw0pw0"),
        ("--bnorm ic16id3", "mb2ic16id3ih3iw3"),
        ('--matmul 2x3:3x4:2x4_n"x"', "2x3:3x4"),
    ],
)
def test_sizes_are_filled_in_as_benchdnn_does(command, shape):
    assert shapes(read(f"$ ./tests/benchdnn/benchdnn {command}")) == [shape]


@pytest.mark.parametrize("tag", ["axb", "nhwc", "acdb"])
def test_a_layout_has_several_names(tag):
    assert ":acdb:" in read(f"benchdnn --eltwise --alg=relu --tag={tag} 2x3x4x5").lines[0]


def test_flags_persist_multiply_and_reset():
    reading = read("--matmul --dt=bf16,\\\n  f16 2x3:3x4 # a comment\n5x3:3x4\n--reset 6x3:3x4\n")

    types = [parse_line(line).primitive.dtype for line in reading.lines]
    assert types == ["bf16", "f16", "bf16", "f16", "f32"]


def test_an_unknown_flag_loses_its_problems_and_says_so():
    reading = read("benchdnn --matmul 2x3:3x4 --attr-future=1 5x3:3x4")

    assert shapes(reading) == ["2x3:3x4"]
    assert "--attr-future" in reading.skipped[0]


def test_batch_files_nest_and_are_known_by_name(tmp_path):
    (tmp_path / "test_matmul_ci").write_bytes(b"\xef\xbb\xbf--reset\r\n--batch=shapes\r\n")
    (tmp_path / "shapes").write_text("# two\n2x3:3x4\n5x3:3x4\n")
    (tmp_path / "loop").write_text("--batch=loop\n")

    (reading := Reading()).add_file(tmp_path / "test_matmul_ci")

    assert shapes(reading) == ["2x3:3x4", "5x3:3x4"]
    assert is_batch(tmp_path / "test_matmul_ci") and is_batch(tmp_path / "shapes")
    with pytest.raises(KernlensError, match="does not name its driver"):
        Reading().add_file(tmp_path / "shapes")
    with pytest.raises(KernlensError, match="without end"):
        Reading().add_file(tmp_path / "loop")


def test_a_log_that_starts_with_its_command_is_a_log():
    assert not is_command(f"benchdnn --eltwise --alg=relu 7x33\n{RELU}\n")


def test_the_corpus_gives_the_problems_that_benchdnn_printed(shared):
    folder = shared / "onednn" / "corpus"
    printed = [x for x in (folder / "lines.log").read_text().splitlines() if ",exec," in x]
    pairs = zip((folder / "commands.txt").read_text().splitlines(), printed, strict=True)

    found = [(ours, theirs) for command, theirs in pairs for ours in read(command).lines]

    assert len(found) > 860
    for pair in found:
        ours, theirs = (parse_line(line).primitive for line in pair)
        assert (ours.kind, ours.prop_kind, ours.shape) == (
            theirs.kind,
            theirs.prop_kind,
            theirs.shape,
        )
        assert ours.dtype == theirs.dtype or ours.kind == "rnn", pair


def test_our_own_batch_file_replays_as_the_logged_kernel(prefix, run_kernlens, tmp_path):
    run_kernlens("benchdnn", RELU, "--batch", tmp_path)

    run = run_kernlens(
        "replay", tmp_path / "eltwise.txt", "--lib", prefix, *AS_LOGGED, "--format", "json"
    )

    (result,) = results(run)
    assert result["identical"] and result["verbose"].startswith(RELU.removesuffix("0.5"))
    assert read(translate(parse_line(RELU).primitive).command()).lines == [
        run.json["rows"][0]["line"]
    ]


WORDS = "--conv --matmul --pool --rnn --sum --lnorm --dt=u8:s8 --stag=x --tag=aBx8b --strides=1:: --alg= --dir=BWD_D --attr-scales=src --attr-post-ops=add --mb=-1 ic1 ic3iw4oc2kw9sw0 0x0 2x3:3x4 1 :"


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=6))
def test_any_words_give_valid_lines_or_a_reason(words):
    with contextlib.suppress(KernlensError):
        assert all(parse_line(line).primitive for line in read(" ".join(words)).lines)


def test_repro_says_which_of_several_untimed_problems_it_took(run_kernlens, tmp_path):
    run = run_kernlens("repro", "benchdnn --matmul 2x3:3x4 5x6:6x7", "-o", tmp_path)

    assert run.exit_code == 0 and "2x3:3x4" in run.stdout
    assert "the first of 2 kernels" in run.stderr
