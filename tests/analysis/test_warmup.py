import pytest
from made_up import conv_line, reorder_line, sampled

from kernlens.analysis.compare.warmup import cut_warmup
from kernlens.errors import KernlensError
from kernlens.model.profile import Detail
from kernlens.readers.load import load
from kernlens.readers.request import Request


def with_calls(path):
    return load([str(path)], path.name, Request(detail=Detail.CALLS))


@pytest.mark.parametrize(
    ("name", "calls", "total_ms"), [("base_a.log", 237, 295.421), ("train.log", 468, 1108.873)]
)
def test_it_cuts_where_the_program_says_that_its_warm_up_ends(fixtures, name, calls, total_ms):
    (cut,), _ = cut_warmup([with_calls(fixtures / "onednn" / name)])

    assert (cut.calls, cut.total_ms) == (calls, pytest.approx(total_ms, abs=0.001))


def test_set_up_and_slow_passes_go_and_it_says_so(tmp_path):
    times = [9, 5, 3, 1, 1, 1, 1, 1]
    set_up = reorder_line(2, "8x8x3x3") * len(times) + reorder_line(4, "16x8x3x3")
    passes = "".join(conv_line(ms) + conv_line(ms, 32) * 2 for ms in times)
    (tmp_path / "run").write_text(set_up + passes + reorder_line(1, "1x8x1x1"))

    (cut,), note = cut_warmup([with_calls(tmp_path / "run")])

    assert (cut.calls, cut.total_ms) == (16, 16)
    assert note == (
        "Warm-up: cut the first 3 passes of each launch, with its set-up: "
        "18 calls (71.0 ms) of run."
    )


def test_a_single_pass_is_left_whole(tmp_path):
    (tmp_path / "run").write_text("".join(conv_line(1, 8 * n) for n in (1, 2, 2, 3, 4, 5)))

    (cut,), note = cut_warmup([with_calls(tmp_path / "run")])

    assert cut.calls == 6
    assert "nothing was cut" in note


def test_samples_have_no_passes():
    with pytest.raises(KernlensError, match="needs single calls"):
        cut_warmup([sampled("run", {"main": 5})])
