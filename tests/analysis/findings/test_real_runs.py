"""Each finding on a stored real run that has its cause, and on that run's healthy twin."""

import pytest

import kernlens
from kernlens.analysis.findings import find

PAIRS = [
    ("reference-fallback", "mixed-layouts.log", "convolution.log"),
    ("gemm-convolution", "plain-layouts.log", "convolution.log"),
    ("reorder-overhead", "weights-always.log", "weights-once.log"),
    ("reorder-overhead", "one-pass.log", "weights-once.log"),
    ("thread-count", "tiny-many-threads.log", "tiny.log"),
    ("thread-count", "heavy.log", "heavy-two-threads.log"),
    ("isa-limit", "sse41.log", "convolution.log"),
    ("emulated-dtype", "bf16-emulated.log", "bf16.log"),
    ("creation-overhead", "no-cache.log", "same-size.log"),
    ("shape-churn", "new-sizes.log", "same-size.log"),
    ("cold-start", "fresh-pages.log", "touched-pages.log"),
    ("unstable-timing", "shared-core.log", "product.log"),
    ("mkl-slow-path", "mkl-amd.log", "mkl-amd-one-row.log"),
    ("reference-fallback", "ggml-q4k.txt", "ggml-f16.txt"),
    ("thread-waiting", "omp-uneven.txt", "omp-even.txt"),
    ("openmp-runtimes", "omp-two-runtimes.txt", "omp-even.txt"),
    ("denormals", "torch-denormals.jsonl.gz", "torch-normals.jsonl.gz"),
    ("cpu-starved", "torch-starved.jsonl.gz", "torch-normals.jsonl.gz"),
]
# A first call through gemm also generates its code, and each new size is also a creation.
ALSO = {
    "plain-layouts.log": {"cold-start"},
    "bf16-emulated.log": {"cold-start"},
    "new-sizes.log": {"creation-overhead"},
}


@pytest.fixture
def findings(fixtures):
    return lambda name: {f.id: f for f in find(kernlens.load(fixtures / "findings" / name))}


@pytest.mark.parametrize(("id", "faulty", "healthy"), PAIRS)
def test_a_finding_tells_a_run_from_its_healthy_twin(findings, id, faulty, healthy):
    assert set(findings(faulty)) == {id} | ALSO.get(faulty, set())
    assert findings(healthy) == {}


def test_a_reference_kernel_is_set_beside_its_tuned_twin(findings):
    evidence = findings("mixed-layouts.log")["reference-fallback"].evidence

    assert "The same sizes run in brg_conv_fwd" in evidence
    assert "src:acdb" in evidence.partition("in place of")[0]
    assert "src:aBcd4b" in evidence.partition("in place of")[2]


def test_denormals_are_suspected_in_the_slow_layer(findings):
    finding = findings("torch-denormals.jsonl.gz")["denormals"]

    assert (finding.layers, finding.remedy) == (("other",), "denormals")


def test_one_starved_thread_is_not_told_to_use_fewer(findings):
    finding = findings("torch-starved.jsonl.gz")["cpu-starved"]

    assert "threads" not in finding.advice
    assert finding.remedy is None


def test_mkl_on_a_processor_that_it_knows(fixtures, tmp_path):
    log = (fixtures / "findings" / "mkl-amd.log").read_text()
    banner = "Intel(R) Advanced Vector Extensions 2 (Intel(R) AVX2) enabled processors"
    (tmp_path / "log").write_text(log.replace("Intel(R) Architecture processors", banner))

    assert find(kernlens.load(tmp_path / "log")) == []


def test_samples_of_cycles_have_no_time_at_stake(fixtures, run_kernlens):
    report = (fixtures / "findings" / "ggml-q4k.txt").read_text().replace("cpu-clock", "cycles")

    (finding,) = run_kernlens("summary", "-", "--format", "json", stdin=report).json["profiles"][0][
        "findings"
    ]

    assert (finding["id"], finding["cost_ms"]) == ("reference-fallback", None)
    assert "98% of the samples" in finding["message"]
