"""Each finding on a stored real run that has its cause, and on that run's healthy twin."""

import re

import pytest

import kernlens
from kernlens import machine
from kernlens.analysis.findings import find
from kernlens.analysis.summary import SummaryOptions, summarize
from kernlens.render.views.findings import sections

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


@pytest.fixture
def with_free_cores(fixtures):
    """The stored runs of PyTorch were made on a busy machine, and say so."""

    def findings(name):
        profile = kernlens.load(fixtures / "findings" / name)
        profile.runs[0].conditions.run_queue_share = 0
        return {finding.id: finding for finding in find(profile)}

    return findings


def test_denormals_are_suspected_in_the_slow_layer(with_free_cores):
    finding = with_free_cores("torch-denormals.jsonl.gz")["denormals"]

    assert (finding.layers, finding.remedy) == (("other",), "denormals")
    assert with_free_cores("torch-normals.jsonl.gz") == {}


def test_a_starved_run_is_no_evidence_of_denormals(findings):
    assert set(findings("torch-denormals.jsonl.gz")) == {"cpu-starved"}


@pytest.mark.parametrize("log", ["mkl-amd.log", "heavy.log", "tiny-many-threads.log"])
def test_a_library_is_not_blamed_for_a_starved_run(fixtures, log):
    profile = kernlens.load(fixtures / "findings" / log)
    assert find(profile)
    profile.runs[0].conditions.run_queue_share = 0.6

    assert find(profile) == []


@pytest.mark.parametrize(
    ("flags", "unit", "raised"),
    [("avx2", "us", False), ("avx2 avx512f", "us", True), ("avx2", "ms", True)],
)
def test_a_recording_of_mkl_needs_more_than_its_banner(
    fixtures, tmp_path, monkeypatch, flags, unit, raised
):
    log = (fixtures / "findings" / "mkl-amd.log").read_text()
    (tmp_path / "log").write_text(re.sub(r"[\d.]+[mu]s CNR", f"900{unit} CNR", log))
    profile = kernlens.load(tmp_path / "log")
    profile.runs[0].machine = machine.identity()
    monkeypatch.setattr(machine, "cpu_flags", lambda: flags)

    assert ("mkl-slow-path" in [finding.id for finding in find(profile)]) == raised


@pytest.mark.parametrize(
    ("loaded", "threads", "raised"), [(2, 2, True), (1, 2, False), (2, 1, False)]
)
def test_two_runtimes_matter_only_to_a_starved_pool(fixtures, loaded, threads, raised):
    profile = kernlens.load(fixtures / "findings" / "torch-starved.jsonl.gz")
    profile.runs[0].conditions.openmp_runtimes = ["libgomp.so.1", "libiomp5.so"][:loaded]
    profile.runs[0].threads = threads

    assert ("openmp-runtimes" in [finding.id for finding in find(profile)]) == raised


def test_one_starved_thread_is_not_told_to_use_fewer(findings):
    finding = findings("torch-starved.jsonl.gz")["cpu-starved"]

    assert "threads" not in finding.advice
    assert finding.remedy is None


def test_a_median_step_that_kept_its_core_is_not_called_too_long(fixtures):
    profile = kernlens.load(fixtures / "findings" / "torch-starved.jsonl.gz")
    assert "too long" in find(profile)[0].cause
    run = profile.runs[0]
    run.conditions.step_cpu_ms = run.steps.median_ms

    assert "longer than its median step" in find(profile)[0].cause


@pytest.mark.parametrize(("second", "listed"), [("heavy.log", 1), ("tiny-many-threads.log", 2)])
def test_a_cause_that_two_libraries_show_is_printed_once(fixtures, second, listed):
    profile = kernlens.load(fixtures / "findings" / "heavy.log")
    profile.companions.append(kernlens.load(fixtures / "findings" / second))

    _heading, *entries = sections(summarize([profile], SummaryOptions()).profiles)

    assert len(entries) == listed


@pytest.mark.parametrize(("threads", "raised"), [(1, True), (2, False)])
def test_the_reorders_of_a_starved_pool_are_mostly_waiting(fixtures, threads, raised):
    profile = kernlens.load(fixtures / "findings" / "weights-always.log")
    profile.runs[0].conditions.run_queue_share, profile.runs[0].threads = 0.6, threads

    assert ("reorder-overhead" in [finding.id for finding in find(profile)]) == raised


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
