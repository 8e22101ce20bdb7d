"""The performance lines of `benchdnn --mode=P`: each problem's mean time counts as one call."""

import re
from typing import NamedTuple

from kernlens.model.sites import Kernel, Role
from kernlens.readers.logs.durations import NUMBER, number
from kernlens.readers.logs.implementations import is_reference
from kernlens.readers.logs.reader import Lines, RecordReader
from kernlens.readers.logs.records import NUMBER_TAIL, DamagedRecord, Fit, Grammar
from kernlens.readers.logs.repair import clean
from kernlens.readers.request import Request

_MARKER = re.compile(r"(?:Output template|Template entries): ?|(?<![A-Za-z_])perf,(?=[cg]pu[,:])")
_TEMPLATE = re.compile(r"(?:Output template|Template entries): (.*%.*)")
_TIMES = ("0time", "-time", "time", "+time")  # the mean, where the template has it
_IS_FIGURE = re.compile(r"[-0+]?[KMG]?(?:time|c\w*time|clocks|freq|[io]+bytes|bw|ops|flops)|idx")
_NUMBER = re.compile(NUMBER)
# The figures that end a line of the default templates, by how many there are. Those of 1.x and 2.x
# have no creation time, and their drivers that count no operations print times alone.
_DEFAULT_FIGURES = {
    6: ("Gops", "+ctime", "-time", "-Gflops", "0time", "0Gflops"),
    5: ("Gops", "-time", "-Gflops", "0time", "0Gflops"),
    3: ("+ctime", "-time", "0time"),
    2: ("-time", "0time"),
}
_OPS = {
    "conv": "convolution", "deconv": "deconvolution", "ip": "inner_product", "pool": "pooling",
    "bnorm": "batch_normalization", "lnorm": "layer_normalization", "gnorm": "group_normalization",
}  # fmt: skip
_OPTION = re.compile(r"--([\w-]+)(?:=(\S*))?")
_NOT_OF_THE_PROBLEM = re.compile(
    r"--(?:mode|max-ms-per-prb|fix-times-per-prb|engine|perf-template|allow-enum-tags-only)[\w-]*=\S*"
)
_NAMED = re.compile(r'_?n"?[^"]*"?$')


class _Result(NamedTuple):
    fields: dict[str, str]
    text: str


class Reader(RecordReader[_Result | None]):
    format = "benchdnn"

    def __init__(self, source: str, request: Request) -> None:
        grammar = Grammar(_MARKER, self._parse, _space_between, _goes_on, ends_in_a_number=True)
        super().__init__(source, request, grammar)
        self._columns: list[str] = []
        self._own_template: re.Pattern[str] | None = None

    @property
    def waiting(self) -> bool:
        return super().waiting or self._own_template is not None

    def feed(self, lines: Lines, *, final: bool = False) -> None:
        """Lines of a template that does not start with `perf` have no marker, and so no repair."""
        marked = []
        for line, raw in lines:
            text = clean(raw).strip()
            if (template := _TEMPLATE.search(text)) and not template[1].startswith("perf,%engine%"):
                self._columns, self._own_template = _own_template(template[1])
                if self._own_template is None:
                    self.builder.not_understood(line)
            elif self._own_template and (found := self._own_template.fullmatch(text)):
                self.take(
                    line, _Result(dict(zip(self._columns, found.groups(), strict=True)), text)
                )
            else:
                self._own_template = None if template else self._own_template
                marked.append((line, raw))
        super().feed(marked, final=final)

    def take(self, number: int, record: _Result | None) -> None:
        if record is not None:
            self.builder.add_row(number, _kernel(record), _time_ms(record.fields), 1)

    def take_damaged(self, number: int, damaged: DamagedRecord) -> None:
        if damaged.text.startswith("perf,"):
            super().take_damaged(number, damaged)
        else:
            self.builder.not_understood(number)

    def _parse(self, text: str) -> _Result | None:
        if text.startswith("perf,"):
            values = [value.strip() for value in text.split(",")[1:]]
            return _Result(_fields(values, self._columns or _default_columns(values)), text.strip())
        # Set here because a whole batch is parsed before any of its records is taken.
        template = re.fullmatch(r"[\w ]+: ?perf,(%engine%(?:,%[^%,]+%)+)\s*", text)
        columns = template[1].replace("%", "").split(",") if template else []
        if set(_TIMES).isdisjoint(columns):
            raise ValueError("its template is not one that starts with perf and has a time")
        self._columns = columns
        return None


def _own_template(template: str) -> tuple[list[str], re.Pattern[str] | None]:
    """Return a template's columns, and the pattern of its lines if they can be told apart."""
    parts = re.split(r"%([^%]+)%", template[:1000])
    texts, columns = parts[::2], parts[1::2]
    if set(_TIMES).isdisjoint(columns) or not all(texts[1:-1]) or len(columns) < 2:
        return [], None
    pattern = re.escape(texts[0])
    for column, after in zip(columns, texts[1:], strict=True):
        if _IS_FIGURE.fullmatch(column):
            cell = r"[0-9]{1,15}(?:\.[0-9]{1,20})?(?:e[+-][0-9]{2})?"
        elif column == "prb" and columns.count(column) == 1:
            cell = ".{1,4000}"
        else:
            cell = f"[^{re.escape(after[:1] or chr(10))}]*+"
        pattern += f"({cell}){re.escape(after)}"
    return columns, re.compile(pattern)


def _default_columns(values: list[str]) -> list[str]:
    """Tell the columns of a line whose template was not pasted with it."""
    at = next((at for at, value in enumerate(values) if value.startswith("--")), 0)
    start = len(values)
    while start > at + 1 and _NUMBER.fullmatch(values[start - 1]):
        start -= 1
    lead = {1: [], 2: ["name"], 3: ["impl", "name"]}.get(at)
    figures = _DEFAULT_FIGURES.get(len(values) - start)
    if lead is None or figures is None:
        raise ValueError("its columns are not the default ones, and the template line is missing")
    # A line that is cut short has as many figures as an older one, but they don't agree.
    named = dict(zip(figures, map(number, values[start:]), strict=True))
    rate = named.get("Gops", 0) * 1e3 / named["0time"] if named["0time"] else 0
    if abs(rate - named.get("0Gflops", 0)) > 1e-3 * rate or named["-time"] > named["0time"]:
        raise ValueError("it ends before its time")
    return ["engine", *lead, "prb", *figures]


def _fields(values: list[str], columns: list[str]) -> dict[str, str]:
    # A problem can hold commas of its own.
    spare = len(values) - len(columns)
    if spare > 0 and "prb" in columns:
        at = columns.index("prb")
        values = [*values[:at], ",".join(values[at : at + spare + 1]), *values[at + spare + 1 :]]
    fields = dict(zip(columns, values, strict=False))
    figures = (value for column, value in fields.items() if _IS_FIGURE.fullmatch(column))
    if len(values) != len(columns) or not all(map(_NUMBER.fullmatch, figures)):
        raise ValueError("it ends before its time")
    return fields


def _space_between(left: str, right: str) -> bool:
    return right.startswith("--") and left[-1:] not in ", "


def _goes_on(result: _Result | None, following: str, fit: Fit) -> bool:
    if result is None:
        return "%" in following
    return fit is Fit.FULL and bool(NUMBER_TAIL.fullmatch(following.strip()))


def _time_ms(fields: dict[str, str]) -> float:
    return number(next(fields[column] for column in _TIMES if column in fields))


def _kernel(result: _Result) -> Kernel:
    fields = {k: v for k, v in result.fields.items() if not _IS_FIGURE.fullmatch(k)}
    if "prb" in fields:
        fields["prb"] = " ".join(_NOT_OF_THE_PROBLEM.sub("", fields["prb"]).split())
    options = dict(_OPTION.findall(fields.get("prb", "")))
    driver = fields.get("driver") or next((name for name in options if not options[name]), None)
    op = _OPS.get(driver or "", driver) or "problem"
    options |= fields
    shape = fields.get("desc") or _OPTION.sub("", fields.get("prb", "")).strip()
    return Kernel(
        ",".join(fields.values()) or result.text,
        op=op,
        prop_kind=options.get("dir") or options.get("prop") or None,
        shape=_NAMED.sub("", shape) or None,
        impl=fields.get("impl") or None,
        device=fields.get("engine"),
        dtype=_listed(options, "dt", "cfg", "sdt", "ddt"),
        layout=_listed(options, "tag", "stag", "wtag", "dtag"),
        fusion=options.get("attr-post-ops"),
        node=fields.get("name", "").strip('"') or None,
        flops=number(result.fields.get("Gops", "0")) * 1e9 or None,
        role=Role.DATA_MOVEMENT if op == "reorder" else Role.COMPUTE,
        is_reference=is_reference(op, fields.get("impl")),
        line=result.text,
    )


def _listed(options: dict[str, str], *names: str) -> str | None:
    return ":".join(options[name] for name in names if options.get(name)) or None
