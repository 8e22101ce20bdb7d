"""One row for each format and each library. A row's modules are imported only when needed."""

import importlib
from typing import Any, NamedTuple


class Format(NamedTuple):
    name: str
    reader: str
    """A module with `Reader` for a log, and otherwise with `detect` and `read`."""
    hints: tuple[bytes, ...] = ()
    """Any input in this format holds one of these: near its start, or anywhere for a log.

    With none, it is read only on request.
    """
    is_log: bool = False
    """Its records are lines among a program's other output, so it can share a file."""
    family: str | None = None
    """Formats of one family name the same work alike, so they can be compared."""
    compares_by_op_with: str | None = None
    """A family on another basis that has the same ops."""
    library: str | None = None
    """The library whose work it shows."""
    lists_nodes: bool = False
    """Its kernels are the nodes of a graph, and each runs in every step."""


class Library(NamedTuple):
    name: str
    title: str
    findings: str | None = None
    """A module with the rules that hold for this library alone."""
    reproducer: str | None = None
    """A module that runs its problems outside their model."""
    sampled_findings: str | None = None
    """A module with the rules that know its functions in a sampled run."""


_ONEDNN, _LOGS = "libraries.onednn.log", "readers.logs"
_TRACES, _DEVICES, _SAMPLES = "readers.traces", "readers.devices", "readers.samples"
_PROBE = "readers.probe.reader"
# `perf script -F` can leave out any field, but a sample is known by its event or its frame.
_PERF_HINTS = (
    *(b"PERFILE2", b"2ELIFREP", b"clock", b"cycles", b"instructions", b"-misses", b"-faults"),
    *(b"+0x", b" (/", b" (["),
)

# Where two formats detect one file, the earlier row takes it.
FORMATS = (
    Format("onednn", f"{_ONEDNN}.reader", (b"_ver", b"bose,"), True, "onednn", library="onednn"),
    Format(
        "zendnn",
        f"{_ONEDNN}.zendnn",
        (b"zendnn", b"_primitive_", b"_custom_op_"),
        True,
        "onednn",
        library="zendnn",
    ),
    Format("mkl", f"{_LOGS}.mkl", (b"VERBOSE ",), is_log=True, library="mkl"),
    Format(
        "ggml-vulkan",
        f"{_LOGS}.ggml_vulkan",
        (b"Vulkan Timings", b" us\n", b" us\r", b" us = "),
        is_log=True,
        compares_by_op_with="samples",
    ),
    Format(
        "openvino",
        f"{_LOGS}.openvino",
        (b"layerType", b"execType", b"realTime", b"EXECUTED"),
        is_log=True,
        library="openvino",
        lists_nodes=True,
    ),
    Format(
        "torch-table",
        f"{_LOGS}.torch_table",
        (b"Self CPU", b"CPU total", b"%  ", b"%\t"),
        is_log=True,
        family="torch",
        library="torch",
    ),
    Format("torch-table-gpu", f"{_LOGS}.torch_table", (), True, "torch-gpu", library="torch"),
    Format(
        "tensorflow",
        f"{_LOGS}.tensorflow",
        (b"ode type", b"Profiling Info", b"%\t", b"%  ", b"%, "),
        is_log=True,
        lists_nodes=True,
    ),
    Format("benchdnn", f"{_ONEDNN}.benchdnn", (b"perf,", b"time%"), is_log=True),
    Format("ggml-ops", f"{_LOGS}.ggml_ops", (b"us/run", b"Backend ", b"(type"), is_log=True),
    Format("torch-probe", _PROBE, (b'"kernlens_probe"',), family="torch", library="torch"),
    Format("ort-probe", _PROBE, family="ort-profile", library="onnx", lists_nodes=True),
    Format("torch-probe-gpu", _PROBE, family="torch-gpu", library="torch"),
    Format("callgrind", "readers.valgrind.reader", (b"events:",), family="valgrind"),
    Format("cachegrind", "readers.valgrind.reader", (b"events:",), family="valgrind"),
    Format(
        "cg-annotate",
        "readers.valgrind.annotated",
        (b"file:function", b"function:file"),
        family="valgrind",
    ),
    Format(
        "torch-trace",
        f"{_TRACES}.torch_trace",
        (b'"traceEvents"', b'"schemaVersion"', b'"ph"'),
        family="torch",
        library="torch",
    ),
    Format("ort-profile", f"{_TRACES}.ort_profile", (b'"ph"',), library="onnx", lists_nodes=True),
    Format("torch-trace-gpu", f"{_TRACES}.torch_trace", family="torch-gpu", library="torch"),
    Format("ort-profile-gpu", f"{_TRACES}.ort_profile", library="onnx"),
    Format("nsys", f"{_DEVICES}.nsys", (b"SQLite format 3", b"NVIDIA Tegra Profiler Report")),
    Format("nsys-gpu", f"{_DEVICES}.nsys", family="torch-gpu"),
    Format(
        "rocprof",
        f"{_DEVICES}.rocprof",
        (b"KernelName", b"Kernel_Name", b"TotalDurationNs", b'"rocprofiler-sdk-tool"'),
    ),
    Format(
        "trtexec",
        f"{_DEVICES}.trtexec",
        (b'"averageMs"', b"TensorRT.trtexec", b"=== Profile ("),
        lists_nodes=True,
    ),
    Format("gprofng", f"{_SAMPLES}.gprofng", (b"Functions",), family="samples"),
    Format(
        "perf-report", f"{_SAMPLES}.perf_report", (b"[.]", b"[k]", b"Samples:"), family="samples"
    ),
    Format("perf", f"{_SAMPLES}.perf", _PERF_HINTS, family="samples"),
)

LIBRARIES = (
    Library("onednn", "oneDNN", "libraries.onednn.findings", "libraries.onednn.reproducer"),
    Library("zendnn", "ZenDNN", "libraries.onednn.findings", "libraries.onednn.reproducer"),
    Library("mkl", "MKL", "libraries.mkl.findings"),
    Library("openvino", "OpenVINO", "libraries.openvino.findings"),
    Library("torch", "PyTorch", "libraries.torch.findings", "libraries.torch.reproducer"),
    Library("onnx", "ONNX Runtime", "libraries.onnx.findings", "libraries.onnx.reproducer"),
    Library("ggml", "ggml", sampled_findings="libraries.ggml.findings"),
)

FORMAT_NAMES = tuple(row.name for row in FORMATS)
LOG_FORMATS = tuple(row for row in FORMATS if row.is_log)
FILE_FORMATS = tuple(row for row in FORMATS if not row.is_log)


def format_named(name: str) -> Format:
    return {row.name: row for row in FORMATS}[name]


def library_named(name: str | None) -> Library | None:
    return next((row for row in LIBRARIES if row.name == name), None)


def module(path: str) -> Any:
    """Import a module that a row names."""
    return importlib.import_module(f"kernlens.{path}")
