"""Which layers, ops and source lines of two programs are the same one, under another name."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeAlias

from kernlens.model.origins import Origin
from kernlens.model.sites import Role, Site

Layers: TypeAlias = Mapping[str, str | None]
"""Each layer's type, in the order in which they first ran."""
Renaming: TypeAlias = dict[str, str]
"""For each name that is not its row's, the name of its row."""

# torch.compile and the data-parallel wrappers put these into every path.
_WRAPPERS = re.compile(r"(?:^|(?<=\.))(?:_orig_mod|_fsdp_wrapped_module)(?:\.|$)|^module(?:\.|$)")
_BOUNDARY = re.compile(r"[_/ +]")
_WORD = re.compile(r"[A-Za-z\d]+")
_WORDS_OF_AN_OP = range(3, 12)
_MOST_FUSED = 12
_LONGEST_NAME = 1000


def pair_nodes(old: Layers, new: Layers) -> tuple[Renaming, Renaming]:
    """Pair a graph's nodes across quantisation and fusion. Rows take the baseline's names."""
    rows_old, rows_new = ({name: name for name in old if name in new} for _ in range(2))
    rewritten = set()
    for mine, rows, other, other_rows in (
        (new, rows_new, old, rows_old),
        (old, rows_old, new, rows_new),
    ):
        for name in mine:
            if name not in rows and (stem := _stem(name, other)):
                rows[name] = other_rows.setdefault(stem, stem if other is old else name)
                if stem not in mine:
                    rewritten.add(rows[name])
    # A bias that was fused into a module's one rewritten node belongs to that node's row.
    in_scope = defaultdict(set)
    for name, row in (*rows_old.items(), *rows_new.items()):
        in_scope[_scope(name)].add(row)
    gaps = _gaps(old, rows_old), _gaps(new, rows_new)
    for side, rows in ((old, rows_old), (new, rows_new)):
        for name in side:
            found = in_scope.get(scope := _scope(name), set())
            if name not in rows and scope and len(found) == 1 and found <= rewritten:
                (rows[name],) = found
    # A runtime names what it fuses as it likes, but runs it where the parts ran.
    for anchor in gaps[0].keys() & gaps[1].keys():
        before = [name for name in gaps[0][anchor] if name not in rows_old]
        after = [name for name in gaps[1][anchor] if name not in rows_new]
        if [old[name] for name in before] == [new[name] for name in after]:
            rows_new.update(zip(after, before, strict=True))
        elif before and after and max(len(before), len(after)) <= _MOST_FUSED:
            rows_old.update(dict.fromkeys(before, before[0]))
            rows_new.update(dict.fromkeys(after, before[0]))
    return _changed(rows_old), _changed(rows_new)


def pair_modules(old: Layers, new: Layers) -> tuple[Renaming, Renaming]:
    """Pair modules that were wrapped or renamed. Rows take the candidate's names."""
    plain = {_unwrapped(name): name for name in new}
    rows_old = {name: name for name in old if name in new}
    for name in old:
        if name not in new and _unwrapped(name) in plain:
            rows_old[name] = plain[_unwrapped(name)]
    rows_new = {name: name for name in rows_old.values()}
    gaps = _gaps(old, rows_old), _gaps(new, rows_new)
    for anchor in gaps[0].keys() & gaps[1].keys():
        before, after = gaps[0][anchor], gaps[1][anchor]
        if len(before) == len(after):
            pairs = list(zip(before, after, strict=True))
            # A block whose class was replaced keeps the types of most layers in it.
            if 2 * sum(old[a] == new[b] for a, b in pairs) >= len(pairs):
                rows_old.update(pairs)
                rows_new.update({name: name for name in after})
    # A compiled or scripted model hides its layers, so the other side's are counted as it is.
    for side, rows, other, other_rows in (
        (old, rows_old, new, rows_new),
        (new, rows_new, old, rows_old),
    ):
        if len(other_rows) == len(other) and 2 * len(rows) < len(side):
            rows.update({name: _holder(name, rows) for name in side if name not in rows})
    return _changed(rows_old), _changed(rows_new)


def pair_lines(old: Iterable[tuple[Origin, Site]], new: Iterable[tuple[Origin, Site]]) -> Renaming:
    """Give the baseline's lines the candidate's names. An edit moves lines, but not their work."""
    before, after = _work_by_line(old), _work_by_line(new)
    askers = defaultdict(list)
    for line, work in after.items():
        for item in work:
            askers[item].append(line)
    places = [{line: at for at, line in enumerate(side)} for side in (before, after)]
    ranked = []
    for line, work in before.items():
        for other, shared in Counter(found for item in work for found in askers[item]).items():
            likeness = shared / (len(work) + len(after[other]) - shared)
            distance = abs(places[0][line] - places[1][other])
            ranked.append((-likeness, line != other, distance, line, other))
    rows: Renaming = {}
    taken = set()
    for *_, line, other in sorted(ranked):
        if line not in rows and other not in taken:
            rows[line] = other
            taken.add(other)
    # Another line has moved into the place of one that is gone.
    rows.update({line: f"{line} (old)" for line in before if line in taken and line not in rows})
    return _changed(rows)


def pair_ops(old: Iterable[str], new: Iterable[str]) -> Renaming:
    """Give the baseline's ops the names of the candidate's that differ in one word.

    Vendors and versions put their own word into an op: cudnn_batch_norm, miopen_batch_norm.
    """
    before, after = dict.fromkeys(old), dict.fromkeys(new)
    added = {form: op for op in after if op not in before for form in _with_a_blank(op)}
    rows: Renaming = {}
    for op in (op for op in before if op not in after):
        found = (added.get(form) for form in _with_a_blank(op))
        if twin := next((name for name in found if name and name not in rows.values()), None):
            rows[op] = twin
    return rows


def _with_a_blank(op: str) -> list[tuple[str, ...]]:
    words = _WORD.findall(op)
    places = range(len(words)) if len(words) in _WORDS_OF_AN_OP else ()
    return [(*words[:at], "", *words[at + 1 :]) for at in places]


def _work_by_line(parts: Iterable[tuple[Origin, Site]]) -> dict[str, set[Hashable]]:
    ops: dict[str, set[Hashable]] = defaultdict(set)
    overhead: dict[str, set[Hashable]] = defaultdict(set)
    for origin, site in parts:
        if line := origin.line:
            found = overhead if getattr(site, "role", None) is Role.OVERHEAD else ops
            found[line].add((origin.layer, origin.host_op or site.op))
            ops.setdefault(line, set())
    return {line: work or overhead[line] for line, work in ops.items()}


def _stem(name: str, others: Layers) -> str | None:
    """Return the longest name that this one extends, as `X/MatMul_quant` does `X/MatMul`."""
    if name[-1:].isdigit():  # `Add_1` is another node than `Add`
        return None
    ends = [found.start() for found in _BOUNDARY.finditer(name, 1, _LONGEST_NAME)]
    return next((name[:end] for end in reversed(ends) if name[:end] in others), None)


def _scope(name: str) -> str:
    return name.rpartition("/")[0]


def _gaps(names: Layers, rows: Renaming) -> dict[str | None, list[str]]:
    """Return the layers that have no partner, by the row of the last one before them that has."""
    gaps: dict[str | None, list[str]] = {}
    anchor = None
    for name in names:
        if name in rows:
            anchor = rows[name]
        else:
            gaps.setdefault(anchor, []).append(name)
    return gaps


def _unwrapped(name: str) -> str:
    return _WRAPPERS.sub("", name).rstrip(".")


def _holder(name: str, rows: Renaming) -> str:
    path = name
    while path and path not in rows:
        path = path[: max(path.rfind("."), path.rfind("/"), 0)]
    return rows.get(path, name)


def _changed(rows: Renaming) -> Renaming:
    return {name: row for name, row in rows.items() if name != row}
