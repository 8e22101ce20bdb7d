"""AMD ZenDNN's profiling log, 4.1 to 5.1: oneDNN 2.x's fields in another frame."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from kernlens.libraries.onednn.log.kernels import kernel_key, primitive_kernel
from kernlens.libraries.onednn.verbose import MalformedLine
from kernlens.libraries.onednn.verbose.line import split_body
from kernlens.libraries.onednn.verbose.wrapping import space_between
from kernlens.model.sites import Kernel
from kernlens.readers.logs.builder import Account
from kernlens.readers.logs.durations import number
from kernlens.readers.logs.reader import RecordReader
from kernlens.readers.logs.records import DamagedRecord, Grammar
from kernlens.readers.request import Request

_MARKER = re.compile(r"zendnn_(?:(?:primitive|custom_op)_execute|primitive_create)")
_RECORD = re.compile(
    rf"({_MARKER.pattern}),(?:,?[0-9.]+,?)?(?:(\w*cache\w*),)?"
    r"([a-z]+(?::\d+)?,)(?:plugin_op:([^,]*),)?+([a-z]\w*[,:].{0,8000}?\d),ms"
)
# Without the usual fields to count, a decimal comma is known by the digits on both sides of it.
_LAST_NUMBER = re.compile(r"(.*?),([0-9]{1,12}(?:[.,][0-9]{1,20})?(?:e[+-][0-9]{2})?)")


class _Record(NamedTuple):
    account: Account
    engine: str
    fields: str
    """From the primitive kind through the time."""
    node: str | None
    text: str


class Reader(RecordReader[_Record]):
    format = "zendnn"

    def __init__(self, source: str, request: Request) -> None:
        super().__init__(source, request, Grammar(_MARKER, _parse, space_between))

    def take(self, number: int, record: _Record) -> None:
        body, time_ms, kernel = _read(record)
        key = f"{record.node},{body}" if record.node else body
        slot = self.builder.slot(
            number, record.account, key, lambda: replace(kernel(), key=key, node=record.node)
        )
        self.builder.add_call(number, slot, time_ms)

    def take_damaged(self, number: int, damaged: DamagedRecord) -> None:
        if not damaged.text.startswith("zendnn_primitive_create"):
            super().take_damaged(number, damaged)
        else:
            self.builder.lose_uncounted(number)


def _parse(text: str) -> _Record:
    found = _RECORD.match(text)
    if found is None or not _LAST_NUMBER.fullmatch(found[5]):
        raise ValueError("it ends before its time")
    marker, cache, engine, node, fields = found.groups()
    creation = Account.CACHE_MISS if cache == "cache_miss" else Account.CREATE
    account = Account.EXEC if "execute" in marker else creation
    return _Record(account, engine, fields, node or None, found[0])


def _read(record: _Record) -> tuple[str, float, Callable[[], Kernel]]:
    try:
        body, time, primitive = split_body(record.engine + record.fields)
    except MalformedLine:
        return _read_own_kind(record)
    key = kernel_key(body)
    return key, number(time), lambda: primitive_kernel(key, primitive, record.text)


def _read_own_kind(record: _Record) -> tuple[str, float, Callable[[], Kernel]]:
    """Read a primitive that only ZenDNN has, such as `embedding_bag`. Its fields are free."""
    fields, _, time = record.fields.rpartition(",")
    # A field that is only digits, before a time with no point, is that time's whole part.
    if "." not in time and (split := _LAST_NUMBER.fullmatch(record.fields)):
        fields, time = split.groups()
    key = kernel_key(record.engine + fields)
    op, _, rest = fields.partition(",")
    impl, _, shape = rest.partition(",")
    if record.text.startswith("zendnn_custom_op"):  # it has no name but its plug-in's
        op = (record.node or "").rpartition("::")[2] or "custom_op"
        shape, _, impl = fields.partition(",alg:")
    device = record.engine.rstrip(",")
    return (
        key,
        number(time),
        lambda: Kernel(
            key, op=op, impl=impl or None, shape=shape or None, device=device, line=record.text
        ),
    )
