import pytest
from replaying import AS_LOGGED, RELU, results

QUANTISED = "--attr-scales=src:common:2+wei:per_oc+dst:common:2 --attr-zero-points=src:common:1"
CASES = f"""
benchdnn --conv --dir=FWD_B,BWD_D,BWD_WB g2ic8ih9oc16kh3sh2dh1ph1
benchdnn --conv --dt=u8:s8:s32 {QUANTISED} --attr-post-ops=sum:0.5+relu+add:f32:per_oc ic16ih7oc16kh3ph1
benchdnn --conv --attr-post-ops=prelu:per_oc+gelu_erf ic512ih3oc16kh3ph1
benchdnn --deconv --dir=FWD_B,BWD_D,BWD_W ic4iw5oc6kw3sw2pw1
benchdnn --matmul --bia-dt=f32 --attr-post-ops=tanh+mul:f32:per_tensor 2x5x40:1x40x7
benchdnn --matmul --dt=u8:s8:f32 {QUANTISED} 5x12:12x7
benchdnn --matmul 3x4096:4096x5
benchdnn --ip --dir=FWD_B,BWD_D,BWD_WB mb3ic8ih2oc5
benchdnn --softmax --dir=FWD_I,BWD_D --alg=SOFTMAX,LOGSOFTMAX 3x1000
benchdnn --eltwise --dir=FWD_D,BWD_D --alg=swish,log,gelu_tanh --alpha=1 7x33
benchdnn --binary --sdt=s8:u8 --ddt=s8 --alg=sub --attr-scales=src1:common:2 4x9:1x9
benchdnn --pool --alg=max,avg_p,avg_np ic3ih7kh3sh2ph1
benchdnn --bnorm --dir=FWD_D,BWD_DW --flags=CH,G ic5ih3
benchdnn --lnorm --dir=FWD_D,BWD_DW --flags=CH 6x30
benchdnn --gnorm --dir=FWD_D,BWD_DW --flags=C g2ic6ih3
benchdnn --reorder --ddt=f32,s8,bf16 --dtag=axb --attr-scratchpad=user --attr-scales=src:per_dim_1 2x3x4
benchdnn --concat 2x3:2x4
"""


@pytest.fixture
def check(prefix, run_kernlens):
    def run(*arguments, lib="3.12.1", fault=""):
        flags = "--lib", lib, "--check-accuracy", "--format", "json", *AS_LOGGED
        return run_kernlens("replay", *arguments, *flags, env={"FAULT": fault})

    return run


def test_one_corrupt_element_is_found_in_every_kind_and_none_without_it(check, faulty):
    right, wrong = check(CASES), check(CASES, lib=faulty, fault="corrupt")

    assert (right.exit_code, wrong.exit_code, len(results(right))) == (0, 1, 40)
    for good, bad in zip(results(right), results(wrong), strict=True):
        assert good["accuracy"]["passed"], good
        assert good["accuracy"]["max_error"] <= good["accuracy"]["tolerance"]
        assert (bad["accuracy"]["passed"], bad["accuracy"]["wrong"]) == (False, 1), bad
        assert set(bad["accuracy"]["worst"].split("[")[1].split("]")[0].split(", ")) == {"0"}


def test_the_tolerance_grows_with_the_length_of_a_sum_and_the_coarseness_of_a_type(check):
    run = check(
        "benchdnn --matmul 8x16:16x8 8x4096:4096x8", "benchdnn --reorder --ddt=f32,bf16 8x8"
    )

    short, long, fine, coarse = (result["accuracy"]["tolerance"] for result in results(run))
    assert short < 1e-5 < long < 2e-3
    assert fine < 1e-6 < 1e-4 < coarse


def test_nan_is_caught_and_shown(check, faulty):
    run = check(RELU, lib=faulty, fault="nan")

    (result,) = results(run)
    assert (run.exit_code, result["accuracy"]["max_error"]) == (1, None)
    assert result["message"].startswith("dst[0, 5] is nan")


def test_a_kind_without_a_reference_is_not_checked_and_no_pass(check):
    run = check("benchdnn --lrn ic16ih3")

    (result,) = results(run)
    assert (run.exit_code, result["status"], result["accuracy"]) == (2, "ok", None)
    assert result["message"] == "not checked: kernlens has no reference for lrn"
