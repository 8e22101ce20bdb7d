"""An op as the source of `repro.py`. Of a trace, only numbers and known names reach it."""

import keyword
import math
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from kernlens.libraries.reproducing.jobs import Unsupported
from kernlens.libraries.reproducing.programs import Program, template
from kernlens.libraries.torch.schemas import Overload, Parameter, Value, value_of
from kernlens.libraries.torch.values import range_of
from kernlens.model.ops import Argument, FrameworkOp

_DTYPES = {
    "f64": "float64", "f32": "float32", "f16": "float16", "bf16": "bfloat16", "s64": "int64",
    "s32": "int32", "s16": "int16", "s8": "int8", "u8": "uint8", "bool": "bool",
    "c10::complex<float>": "complex64", "c10::complex<double>": "complex128",
    "c10::Float8_e4m3fn": "float8_e4m3fn", "c10::Float8_e5m2": "float8_e5m2",
}  # fmt: skip
# The profiler prints these enumerations as numbers.
_NAMED = {
    "ScalarType": {
        0: "uint8", 1: "int8", 2: "int16", 3: "int32", 4: "int64", 5: "float16", 6: "float32",
        7: "float64", 9: "complex64", 10: "complex128", 11: "bool", 15: "bfloat16",
    },
    "MemoryFormat": {
        0: "contiguous_format", 1: "preserve_format", 2: "channels_last", 3: "channels_last_3d",
    },
    "Layout": {0: "strided"},
}  # fmt: skip
_RENAMED = {"self": "x", "tensor": "other", "torch": "y", "device": "place"}
_NO_REFERENCE = re.compile(
    r"\w*(empty|rand|dropout|bernoulli|uniform|normal_"
    r"|resize|multinomial|poisson|exponential|rrelu)\w*|normal"
)
_IN_WORDS = {"str": "text", "Device": "device", "List[Optional[Tensor]]": "list of indices"}
_ONLY_WRITTEN = ("copy_", "fill_", "zero_")
_PLAIN_CONVOLUTION = (
    "(lambda x, weight, bias=None: torch.convolution(\n"
    "        x, weight, bias, {stride}, {padding}, {dilation}, False, [0], {groups}\n    ))"
)


@dataclass(frozen=True)
class OpProgram(Program):
    name: str
    inputs: str
    op: str
    fresh: str
    """The arguments for one call: an op that changes a tensor gets a copy."""
    reference: str | None
    source: FrameworkOp = field(compare=False)
    listing: bytes = field(compare=False, repr=False)

    def write(self, folder: Path, *, check: bool, suffix: str = "") -> None:
        if check and self.reference is None:
            raise Unsupported("its output is random, or is not set")
        verdict = '    found = check(device, THREADS)\n    print("accuracy:", found)\n'
        text = template(
            __package__,
            "repro.py.in",
            NAME=self.name,
            DEVICE=f'"{self.device}"',
            THREADS=self.threads,
            INPUTS=self.inputs,
            OP=self.op,
            FRESH=self.fresh,
            CHECK=template(__package__, "check.py.in", REFERENCE=self.reference) if check else "",
            VERDICT=verdict if check else "",
            EXIT='    sys.exit(not found["passed"])' if check else "",
        )
        (folder / f"repro{suffix}.py").write_text(f"{text.rstrip()}\n", encoding="utf-8")


def program_of(
    op: FrameworkOp, overload: Overload, listing: bytes, device: str, threads: int | None
) -> OpProgram:
    space, _, short = op.name.partition("::")
    call = _Call(short, {p.name: a for p, a in zip(overload.parameters, op.inputs, strict=True)})
    for parameter, argument in zip(overload.parameters, op.inputs, strict=True):
        call.add(parameter, argument)
    names = ", ".join(call.variables)
    lines = [f"    {name} = {made}" for name, made in call.variables.items()]
    words = ", ".join(call.words)
    if len(words) + len(op.name + overload.name) > 76:
        words = (
            "\n"
            + textwrap.fill(
                words,
                100,
                initial_indent=" " * 8,
                subsequent_indent=" " * 8,
                break_long_words=False,
                break_on_hyphens=False,
            )
            + "\n    "
        )
    copies = [
        call.copies.get(name, "{}").format(f"given[{n}]") for n, name in enumerate(call.variables)
    ]
    reference: str | None = None if _NO_REFERENCE.fullmatch(short) else "op"
    if op.name == "aten::mkldnn_convolution":  # it has no float64
        reference = _PLAIN_CONVOLUTION.format(**{n: value_of(a) for n, a in call.given.items()})
    if "dropout_p" in call.given and value_of(call.given["dropout_p"]):
        reference = None
    function = f"torch.ops.{space}.{short}.{overload.name}"
    if keyword.iskeyword(overload.name):
        function = f'getattr(torch.ops.{space}.{short}, "{overload.name}")'
    return OpProgram(
        device,
        device != "cpu",
        threads,
        call.bytes,
        tuple(dict.fromkeys(call.assumptions)),
        op.name,
        "\n".join([*lines, f"    return [{names}]"]),
        f"def op({names}):\n    return {function}({words})",
        f"[{', '.join(copies)}]" if call.copies else "given",
        reference,
        op,
        listing,
    )


@dataclass
class _Call:
    op: str
    given: dict[str, Argument]
    variables: dict[str, str] = field(default_factory=dict)
    """What `inputs` makes, by name."""
    words: list[str] = field(default_factory=list)
    copies: dict[str, str] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)
    bytes: int = 0
    by_name: bool = False

    def add(self, parameter: Parameter, argument: Argument) -> None:
        name = _RENAMED.get(parameter.name, parameter.name)
        name += "_" if keyword.iskeyword(name) or name in self.variables else ""
        if argument.dims is not None or argument.items:
            self.variables[name] = self._tensors(parameter, argument)
            if parameter.is_written and self.op not in _ONLY_WRITTEN:
                self.copies[name] = "[x.clone() for x in {}]" if argument.items else "{}.clone()"
            return self._pass(parameter, name)
        if parameter.bare == "Device" and not self.variables:
            self.variables["device"] = "torch.device(device)"
            return self._pass(parameter, "device")
        text = self._other(parameter, argument)
        # Tensors stand bare, as people write them, and whatever follows has its name.
        self.by_name |= text is None or (parameter.bare != "Tensor" and parameter.name != "self")
        return None if text is None else self._pass(parameter, text)

    def _pass(self, parameter: Parameter, text: str) -> None:
        if not (self.by_name or parameter.keyword_only):
            self.words.append(text)
        elif keyword.iskeyword(parameter.name):
            self.words.append(f'**{{"{parameter.name}": {text}}}')
        else:
            self.words.append(f"{parameter.name}={text}")

    def _other(self, parameter: Parameter, argument: Argument) -> str | None:
        """Return None to leave the parameter at its default."""
        value, kind = value_of(argument), parameter.bare
        if isinstance(value, int) and value in _NAMED.get(kind, ()):
            return f"torch.{_NAMED[kind][value]}"
        if value is not None:
            return _literal(value)
        if kind == "str" and parameter.is_optional:
            self.assumptions.append(f"no {parameter.name} (the profiler records no text)")
        if argument.type is None and (parameter.is_optional or kind == "Tensor"):
            return None if parameter.has_default else "None"
        if parameter.has_default:
            self.assumptions.append(f"the default for {parameter.name} (it is not recorded)")
            return None
        if kind == "List[Tensor]":
            why = "the profiler records the shapes of no more than 30 tensors in a list"
        elif argument.type in ("Scalar", "ScalarList"):
            why = "PyTorch records the values of scalars from 2.1, and lists of up to 30"
        else:
            why = f"the profiler records no {_IN_WORDS.get(kind, kind.rpartition('.')[2])}"
        raise Unsupported(f"its argument {parameter.name} is missing: {why}")

    def _tensors(self, parameter: Parameter, argument: Argument) -> str:
        if not argument.items:
            return self._tensor(parameter.name, argument)
        known = (a.type for a in self.given.values() if a.dims and "f" in (a.type or ""))
        dtype = next(known, "f32")
        self.assumptions.append(f"{dtype} for the tensors of a list (their type is not recorded)")
        made = [self._tensor(parameter.name, item._replace(type=dtype)) for item in argument.items]
        return "[\n" + "".join(f"        {text},\n" for text in made) + "    ]"

    def _tensor(self, name: str, argument: Argument) -> str:
        dims, strides = argument.dims, argument.strides
        if (dtype := _DTYPES.get(argument.type or "")) is None:
            raise Unsupported(f"kernlens cannot make {name}, a tensor of type {argument.type!r}")
        if dims is None or min((*dims, *(strides or ())), default=0) < 0:
            raise Unsupported(f"the shape of {name} is not valid")
        dense = tuple(math.prod(dims[axis + 1 :]) for axis in range(len(dims)))
        if strides is None or len(strides) != len(dims):
            strides = dense
            if len(dims) > 1:
                self.assumptions.append("contiguous tensors (their strides are not recorded)")
        span = 1 + sum((size - 1) * step for size, step in zip(dims, strides, strict=True))
        self.bytes += 4 * max(span, 0)
        words = [str(dims), f"torch.{dtype}"]
        words += [f"strides={strides}"] if strides != dense else []
        if between := range_of(self.op, name, dtype, self.given):
            words.append(f"between={between}")
        if not dims and dtype == "float64":  # how the profiler shows a Python number
            words.append('device="cpu"')
        return f"tensor({', '.join(words)})"


def _literal(value: Value) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return repr(value) if math.isfinite(value) else f'float("{value}")'
