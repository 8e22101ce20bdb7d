"""Real GPU profiles, with figures that were worked out apart from kernlens."""

import functools
import json

import gpu_traces
import pytest

summary = functools.cache(gpu_traces.summary)
FIGURES = ("kernels", "kernel_ms", "span_ms", "busy_ms", "exposed_communication_ms")


def close(value):
    return pytest.approx(value, rel=0.01, abs=1e-4)


def test_every_figure_is_within_one_percent(shared):
    for name, expected in json.loads((shared / "gpu/expected.json").read_text()).items():
        linked = "kernel_ms_by_op" in expected
        profiles = summary(shared / "gpu" / name, "host_op" if linked else "op")
        devices = profiles[0]["devices"]
        if "layers" in expected:
            assert profiles[0]["calls"] == expected["layers"]
            assert profiles[0]["total_ms"] == close(expected["total_ms"])
        for figure in set(FIGURES) & set(expected):
            assert sum(one[figure] for one in devices) == close(expected[figure]), (name, figure)
        for device, figures in zip(devices, expected.get("devices", ()), strict=False):
            assert {figure: device[figure] for figure in figures} == close(figures)
        if linked:
            by_op = {row["host_op"]: row["device_ms"] for row in profiles[1]["rows"]}
            for op, ms in expected["kernel_ms_by_op"].items():
                assert by_op[op] == close(ms), (name, op)
            unlinked = (ms for op, ms in by_op.items() if op[0] == "(" and "copies" not in op)
            assert sum(unlinked) == close(expected["kernel_ms_without_op"]), name


@pytest.mark.parametrize(
    ("name", "ids"),
    [
        ("kineto/bert-h100.json.gz", {"launch-bound"}),
        ("kineto/compiled-triton.json.gz", set()),
        ("kineto/vllm-graph.json.gz", set()),
        ("kineto/resnet-training-mi300.json.gz", {"exposed-communication"}),
        ("kineto/resnet50-workers0.json.gz", {"input-bound", "pageable-copy", "no-tensor-cores"}),
        ("kineto/resnet50-workers4.json.gz", {"pageable-copy", "no-tensor-cores"}),
        ("kineto/ranks", {"straggler", "exposed-communication"}),
        ("nsys/two-gpus.sqlite", {"host-sync"}),
    ],
)
def test_findings(shared, name, ids):
    profiles = summary(shared / "gpu" / name, "op" if "nsys" in name else "host_op")

    assert {found["id"] for profile in profiles for found in profile["findings"]} == ids


def test_two_vendors_have_the_same_layers(shared):
    h100, mi300 = (
        gpu_traces.device_ms(shared / f"gpu/kineto/bert-{name}.json.gz", "layer")
        for name in ("h100", "mi300")
    )

    assert set(h100) == set(mi300)
    layer, ms = max(h100.items(), key=lambda item: item[1])
    assert layer.endswith(".Linear_25") and ms == close(0.04128)
