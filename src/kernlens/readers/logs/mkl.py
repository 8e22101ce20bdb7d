"""Intel oneMKL's MKL_VERBOSE log. Pointers say nothing about a call, so they are left out."""

import re
from typing import NamedTuple

from kernlens.model.sites import Kernel
from kernlens.readers.logs.builder import Account
from kernlens.readers.logs.durations import DURATION, milliseconds
from kernlens.readers.logs.reader import RecordReader
from kernlens.readers.logs.records import Fit, Grammar, Stump
from kernlens.readers.request import Request

_MARKER = re.compile(r"MKL_VERBOSE(?![=\w])")
_OPENING = re.compile(r"MKL_VERBOSE\s*([A-Za-z]\w*)\(")
# MKL cuts a long argument list itself, closing bracket included.
# Then only the settings tell its time from one that the program printed after a stump.
_CALL = re.compile(
    rf"{_OPENING.pattern}(.{{0,4000}}?)(\)\s{{0,9}}|\s(?=\S{{1,40}}\s*(?:CNR|Dyn|GPU|NThr)))"
    rf"\**({DURATION})(?![a-z])(.*)"
)
_TIME_AMONG_ARGUMENTS = re.compile(r"\)\s*[\d.,]+$")
# MKL 2018 has another form for transforms.
_OLD_FFT = re.compile(
    rf"MKL_VERBOSE\s*(FFT):[^|]*+\|\s*+([^|\s]*+)\s*+\|[^|]*+\|()\s*+({DURATION})\b(.*)"
)
_STUMP = re.compile(r"MKL_VERBOSE\s*(?:(?!Intel)[A-Za-z]\w*\(|FFT:|[A-Z][A-Z\d_]*[.…]*\s*$)")
_BANNER = re.compile(
    r"MKL_VERBOSE\s*(?:oneMKL|Intel\(R\) MKL) (\d[\d.]*(?: Update \d+)?)[^,]{0,200}?"
    r"architecture (.{0,400}?)(?:(?: enabled)? processors|, (?:Lnx|Win|OSX))"
)
_THREADS = re.compile(r"NThr:(\d{1,6})")
_POINTER = re.compile(r"(?:\w+:)?(?:0x[\da-fA-F]*|\(nil\)|[\dA-F]{16})")
_GEMM = re.compile(r"([SDCZH])GEMM(?:3M|_64)?")
_TYPES = {"S": "f32", "D": "f64", "C": "c64", "Z": "c128", "H": "f16"}


class _Call(NamedTuple):
    routine: str
    arguments: tuple[str, ...]
    time_ms: float
    threads: int | None
    text: str


class _Banner(NamedTuple):
    version: str
    isa: str


class Reader(RecordReader[_Call | _Banner]):
    format = "mkl"

    def __init__(self, source: str, request: Request) -> None:
        super().__init__(source, request, Grammar(_MARKER, _parse, goes_on=_goes_on))

    def take(self, number: int, record: _Call | _Banner) -> None:
        run = self.builder.run
        if isinstance(record, _Banner):
            run.version = record.version
            # This is what MKL says of every processor that is not Intel's.
            run.isa = None if record.isa == "Intel(R) Architecture" else record.isa
            return
        key = f"{record.routine}({','.join(record.arguments)})"
        self.builder.add_call(
            number, Account.EXEC, key, lambda: _kernel(key, record), record.time_ms
        )
        run.threads = max(run.threads or 0, record.threads or 0) or None

    def take_stump(self, number: int, stump: Stump) -> None:
        if _STUMP.match(stump.text) or _STUMP.match(stump.text + stump.following):
            super().take_stump(number, stump)


def _parse(text: str) -> _Call | _Banner:
    if banner := _BANNER.match(text):
        return _Banner(banner[1], banner[2])
    call = _CALL.match(text) or _OLD_FFT.match(text)
    if call is None or _TIME_AMONG_ARGUMENTS.search(call[2]):
        raise ValueError("it ends before its time")
    routine, listed, closing, time, settings = call.groups()
    arguments = listed.split(",")[: -1 if closing.isspace() else None]
    threads = _THREADS.search(settings)
    return _Call(
        routine,
        tuple(argument for argument in arguments if not _POINTER.fullmatch(argument)),
        milliseconds(time),
        int(threads[1]) if threads else None,
        text.rstrip(),
    )


def _goes_on(record: _Call | _Banner, following: str, fit: Fit) -> bool:
    if isinstance(record, _Banner):
        return False
    if record.threads is None:
        return fit > Fit.SHORT or "NThr:" in following or "Dyn:" in following
    return fit > Fit.SHORT and following.strip().isdigit()


def _kernel(key: str, call: _Call) -> Kernel:
    device = "gpu" if re.search(r"\bGPU\d", call.text) else "cpu"
    gemm, sizes = _GEMM.fullmatch(call.routine.upper()), call.arguments[2:5]
    if not gemm or len(sizes) < 3 or not all(re.fullmatch("[0-9]{1,12}", size) for size in sizes):
        # A batch passes its sizes by pointer, so calls that look the same can differ in size.
        shape = ",".join(call.arguments) if re.search(r"\d", "".join(call.arguments)) else None
        return Kernel(key, op=call.routine, shape=shape, device=device, line=call.text)
    m, n, k = map(int, sizes)
    return Kernel(
        key,
        op=call.routine,
        shape=f"m{m}n{n}k{k}",
        device=device,
        dtype=_TYPES[gemm[1]],
        layout=f"{''.join(call.arguments[:2]).upper()} ld {','.join(call.arguments[5:])}",
        flops=(8.0 if gemm[1] in "CZ" else 2.0) * m * n * k,
        line=call.text,
    )
