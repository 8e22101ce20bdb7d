import pytest
from made_up import kernel

import kernlens
from kernlens.analysis.compare.build import CompareOptions, compare
from kernlens.analysis.selection import Selection
from kernlens.model.costs import EXEC_TIME
from kernlens.model.devices import Device, Idle
from kernlens.model.origins import Origin
from kernlens.model.profile import Profile, Run
from kernlens.render.views.compare import headline


def traced(label, kernels, loading_ms=1.0):
    """A host's profile with its device's. `kernels` maps (host op, kernel's name) to ms."""
    busy = sum(kernels.values())
    device = Device("card", None, 2, busy, busy + loading_ms, busy, idle={Idle.INPUT: loading_ms})
    host, work = Run(devices=[device]), Run(devices=[device])
    for (op, name), ms in kernels.items():
        host.cost(EXEC_TIME, kernel("8", op=op)).add_call(0.01)
        site = kernel("grid", op=name, device="gpu")
        work.cost(EXEC_TIME, site).add_call(ms)
        work.cost_from(Origin("net", "Net", host_op=op), site).add_call(ms)
    on_device = Profile(label, "torch-trace-gpu", [EXEC_TIME], [work])
    return Profile(label, "torch-trace", [EXEC_TIME], [host], companions=[on_device])


NVIDIA = {("aten::mm", "sm90_gemm"): 40, ("aten::cudnn_batch_norm", "bn_fw"): 10}
AMD = {("aten::mm", "Cijk"): 40, ("aten::miopen_batch_norm", "MIOpenBN"): 45}


@pytest.mark.parametrize(("by", "field"), [((), "host_op"), ("op", "op")])
def test_two_vendors_pair_by_the_framework_op(by, field):
    result = kernlens.compare(traced("old", NVIDIA), traced("new", AMD), by=by).to_dict()

    assert [(row[field], row["total_ratio"]) for row in result["rows"]] == [
        ("aten::miopen_batch_norm", 4.5),
        ("aten::mm", 1),
    ]
    assert "instead of aten::cudnn_batch_norm" in result["explanation"][0]


def test_selecting_a_host_op_compares_the_host():
    options = CompareOptions(selection=Selection(ops=("aten::mm",)))

    assert compare(traced("old", NVIDIA), traced("new", AMD), options).candidate.total == 0.01


def test_the_same_kernels_in_a_longer_span_are_worse_and_fail_the_gate():
    old, new = traced("old", NVIDIA), traced("new", NVIDIA, loading_ms=14)

    comparison = compare(old, new, CompareOptions(fail_on=10))

    assert headline(comparison).startswith("Worse: the device's span is 51.0 -> 64.0 ms, 1.25x.")
    assert comparison.explanation == [
        "The device waits longer, chiefly for data loading: 1.00 -> 14.0 ms."
    ]
    assert (comparison.total_ratio, comparison.gate.outcome) == (1, "fail")
    assert (compare(new, old).verdict, compare(old, old).verdict) == ("better", "same")


def test_a_real_bert_pairs_between_an_h100_and_an_mi300(shared):
    sides = [kernlens.load(shared / f"gpu/kineto/bert-{n}.json.gz") for n in ("h100", "mi300")]

    for by in ((), "layer"):
        result = kernlens.compare(*sides, by=by).to_dict()
        assert result["counts"]["added"] == result["counts"]["removed"] == 0
        assert result["blame"]["line"] == "modeling_bert.py:364"
    assert result["rows"][0]["layer_type"] == "BertSdpaSelfAttention"
    folded = kernlens.compare(*sides, by="layer", depth=3).to_dict()["blame"]["sentence"]
    assert "attn_fwd instead of pytorch_flash::flash_fwd_kernel" in folded


def test_a_real_run_that_data_loading_slowed(shared):
    sides = [kernlens.load(shared / f"gpu/kineto/resnet50-workers{n}.json.gz") for n in (4, 0)]

    result = kernlens.compare(*sides).to_dict()

    assert result["verdict"] == "worse"
    assert result["devices"]["span_ratio"] == pytest.approx(996 / 802, rel=0.01)
    assert "data loading" in result["explanation"][0]
