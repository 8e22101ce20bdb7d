"""Intel oneMKL's MKL_VERBOSE log. Pointers say nothing about a call, so they are left out."""

import re
from typing import NamedTuple

from kernlens.model.sites import Kernel
from kernlens.readers.logs.builder import Account
from kernlens.readers.logs.durations import DURATION, milliseconds
from kernlens.readers.logs.reader import RecordReader
from kernlens.readers.logs.records import DamagedRecord, Fit, Grammar
from kernlens.readers.request import Request

_MARKER = re.compile(r"MKL_VERBOSE(?![=\w])")
# On a GPU, the name is a C++ one: oneapi::mkl::blas::column_major::gemm[float].
_NAME = r"[A-Za-z][\w:]{0,200}(?:\[[^\]]{0,200}\]|<[^(]{0,200}>)?"
_OPENING = re.compile(rf"MKL_VERBOSE\s*({_NAME})\(")
# MKL cuts a long argument list itself, closing bracket included.
# Then only the settings tell its time from one that the program printed after a damaged call.
_CALL = re.compile(
    rf"{_OPENING.pattern}(.{{0,4000}}?)(\)\s{{0,9}}|\s(?=\S{{1,40}}\s*(?:CNR|Dyn|GPU|NThr)))"
    rf"\**({DURATION})(?![a-z])(.*)"
)
# The device's time counts, or else the host's. With MKL_VERBOSE=1, a GPU call has neither.
_GPU_TIME = rf"(?:{DURATION}|-?nan)"
_GPU_CALL = re.compile(
    rf"{_OPENING.pattern}(.{{0,4000}}?)(\))\s*(?:mode:\S+\s+)?"
    rf"((?:(?:host:|device:)?\s*{_GPU_TIME}\s*){{0,2}})(GPU\d.*)"
)
_TIME_AMONG_ARGUMENTS = re.compile(r"\)\s*[\d.,]+$")
# MKL 2018 has another form for transforms.
_OLD_FFT = re.compile(
    rf"MKL_VERBOSE\s*(FFT):[^|]*+\|\s*+([^|\s]*+)\s*+\|[^|]*+\|()\s*+({DURATION})\b(.*)"
)
_DAMAGED = re.compile(rf"MKL_VERBOSE\s*(?:(?!Intel){_NAME}\(|FFT:|oneapi:|[A-Z][A-Z\d_]*[.…]*\s*$)")
_HAS_A_TIME = re.compile(rf"[\s:]{DURATION}(?![a-z])")
_BANNER = re.compile(
    r"MKL_VERBOSE\s*(?:oneMKL|Intel\(R\) MKL) (\d[\d.]*(?: Update \d+)?)[^,]{0,200}?"
    r"architecture (.{0,400}?)(?:(?: enabled)? processors|, (?:Lnx|Win|OSX))"
)
_ON_GPU = re.compile(r"\bGPU\d")
_THREADS = re.compile(r"NThr:(\d{1,6})")
_POINTER = re.compile(r"(?:\w+:)?(?:0x[\da-fA-F]*|\(nil\)|[\dA-F]{16})")
_GEMM = re.compile(r"([SDCZH])GEMM(?:3M|_64)?")
_SYCL_GEMM = re.compile(r"oneapi::.*::([sdczh]?)gemm(?:[\[<](.*)[\]>])?")
_SYCL_TYPES = {
    "float": "S", "double": "D", "half": "H", "bfloat16": "B",
    "complex<float>": "C", "complex<double>": "Z",
}  # fmt: skip
_TYPES = {"S": "f32", "D": "f64", "C": "c64", "Z": "c128", "H": "f16", "B": "bf16"}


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
        slot = self.builder.slot(number, Account.EXEC, key, lambda: _kernel(key, record))
        self.builder.add_call(number, slot, record.time_ms)
        if not record.time_ms and _ON_GPU.search(record.text):
            self.builder.warn_once(
                "untimed",
                "GPU calls have no time, the first on line {line}. Run with MKL_VERBOSE=2.",
                line=number,
            )
        run.threads = max(run.threads or 0, record.threads or 0) or None

    def take_damaged(self, number: int, damaged: DamagedRecord) -> None:
        if _DAMAGED.match(damaged.text) or _DAMAGED.match(damaged.text + damaged.following):
            super().take_damaged(number, damaged)
        elif _HAS_A_TIME.search(damaged.text):
            self.builder.not_understood(number)


def _parse(text: str) -> _Call | _Banner:
    if banner := _BANNER.match(text):
        return _Banner(banner[1], banner[2])
    call = _CALL.match(text) or _GPU_CALL.match(text) or _OLD_FFT.match(text)
    if call is None or _TIME_AMONG_ARGUMENTS.search(call[2]):
        raise ValueError("it ends before its time")
    routine, listed, closing, time, settings = call.groups()
    arguments = listed.split(",")[: -1 if closing.isspace() else None]
    threads = _THREADS.search(settings)
    times = re.findall(DURATION, time)
    return _Call(
        routine,
        tuple(argument for argument in arguments if not _POINTER.fullmatch(argument)),
        milliseconds(times[-1]) if times else 0.0,
        int(threads[1]) if threads else None,
        text.rstrip(),
    )


def _goes_on(record: _Call | _Banner, following: str, fit: Fit) -> bool:
    if isinstance(record, _Banner):
        return False
    if _ON_GPU.search(record.text):
        return False
    if record.threads is None:
        return fit > Fit.SHORT or "NThr:" in following or "Dyn:" in following
    return fit > Fit.SHORT and following.strip().isdigit()


def _kernel(key: str, call: _Call) -> Kernel:
    device = "gpu" if _ON_GPU.search(call.text) else "cpu"
    op = re.split(r"[\[<]", call.routine)[0].rpartition("::")[2] or call.routine
    letter, arguments = _gemm(call)
    sizes = arguments[2:5]
    if len(sizes) < 3 or not all(re.fullmatch("[0-9]{1,12}", size) for size in sizes):
        # A batch passes its sizes by pointer, so calls that look the same can differ in size.
        shape = ",".join(call.arguments) if re.search(r"\d", "".join(call.arguments)) else None
        return Kernel(key, op=op, shape=shape, device=device, line=call.text)
    transposes = "".join(word[:1] for word in arguments[:2]).upper()
    m, n, k = map(int, sizes)
    return Kernel(
        key,
        op=op,
        shape=f"m{m}n{n}k{k}",
        device=device,
        dtype=_TYPES.get(letter),
        layout=f"{transposes} ld {','.join(arguments[5:])}",
        flops=(8.0 if letter in ("C", "Z") else 2.0) * m * n * k,
        line=call.text,
    )


def _gemm(call: _Call) -> tuple[str, tuple[str, ...]]:
    """Return a GEMM's type letter, and its arguments as BLAS has them; none for other routines."""
    if gemm := _GEMM.fullmatch(call.routine.upper()):
        return gemm[1], tuple(word for word in call.arguments if not word.endswith("Major"))
    if not (gemm := _SYCL_GEMM.fullmatch(call.routine)):
        return "", ()
    arguments = [word for word in call.arguments if not word.endswith("Major")]
    letter = gemm[1].upper() or _SYCL_TYPES.get(re.sub(r"\w+::|,.*", "", gemm[2] or ""), "")
    # Here alpha and beta are passed by value, among the leading dimensions.
    return letter, (*arguments[:5], *arguments[6:8], *arguments[9:10])
