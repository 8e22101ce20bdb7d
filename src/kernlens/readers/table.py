"""The reader table. A module is imported only when an input may be in its format."""

import importlib
from typing import NamedTuple, Protocol, cast

from kernlens.profile import Profile
from kernlens.readers.log_reader import LogReader
from kernlens.readers.request import Request
from kernlens.readers.source import Source


class FileReader(Protocol):
    """A module that reads a format which has the whole file to itself."""

    def detect(self, head: bytes) -> bool: ...

    def read(self, source: Source, request: Request) -> Profile: ...


class Format(NamedTuple):
    name: str
    module: str
    hints: tuple[bytes, ...]
    """Any input in this format holds one of these: near its start, or anywhere for a log."""


FILE_FORMATS = (
    Format("callgrind", "valgrind", (b"events:",)),
    Format("cachegrind", "valgrind", (b"events:",)),
    Format("torch-trace", "torch_trace", (b'"traceEvents"', b'"schemaVersion"', b'"ph"')),
    Format("ort-profile", "ort_profile", (b'"ph"',)),
    # With no hints, these are read only on request: a trace's GPU kernels without its CPU ops.
    Format("torch-trace-gpu", "torch_trace", ()),
    Format("ort-profile-gpu", "ort_profile", ()),
    Format("gprofng", "gprofng", (b"Functions",)),
    Format("perf", "perf", (b"PERFILE2", b":")),
)
# These are lines among a program's other output, and can share a file.
LOG_FORMATS = (
    Format("onednn", "onednn_log", (b"_ver", b"bose,")),
    Format("zendnn", "zendnn", (b"zendnn", b"_primitive_")),
    Format("mkl", "mkl", (b"VERBOSE ",)),
    Format("ggml-vulkan", "ggml_vulkan", (b"Vulkan Timings", b" us\n", b" us\r", b" us = ")),
    Format("openvino", "openvino", (b"layerType", b"execType", b"realTime")),
    Format("torch-table", "torch_table", (b"Self CPU", b"CPU total")),
)
FORMAT_NAMES = tuple(entry.name for entry in LOG_FORMATS + FILE_FORMATS)


def log_reader(entry: Format) -> type[LogReader]:
    module = importlib.import_module(f"kernlens.readers.{entry.module}")
    return cast(type[LogReader], module.Reader)


def file_reader(entry: Format) -> FileReader:
    return cast(FileReader, importlib.import_module(f"kernlens.readers.{entry.module}"))
