"""The flags in force for one problem, as the parts of a verbose line."""

import re
from dataclasses import dataclass, field

from kernlens.libraries.onednn.plan.constants import ALGORITHM
from kernlens.libraries.onednn.verbose.tags import LETTERS, tag_of_v0_name

# These change how benchdnn runs or reports a problem, and not the problem.
_IGNORED = re.compile(
    r"mode(-modifier)?|verbose|max-ms-per-prb|fix-times-per-prb|repeats-per-prb|perf-template"
    r"|allow-enum-tags-only|fast-ref(-gpu)?|cold-cache|inplace|match|(global-)?(skip-)?impl|canonical"
    r"|mem-check|memory-kind|start|summary|ctx-(init|exe)|scales|trivial-strides|check-ref-impl"
    r"|stream-kind|num-streams|execution-mode|attr-same-pd-check|check-alg|debug-check-ws"
)
_DIRECTIONS = {
    "FWD_B": "forward_training", "FWD_D": "forward_training", "FWD_I": "forward_inference",
    "BWD_D": "backward_data", "BWD_W": "backward_weights", "BWD_WB": "backward_weights",
    "BWD_DW": "backward",
}  # fmt: skip
_NAMED_TAGS = {"x": "a", "tn": "ab", "nt": "ba"}
_POLICIES = {
    "common": 0, "host_scalar": 0, "per_dim_0": 1, "per_oc": 2, "per_dim_1": 2, "per_dim_01": 3,
    "per_ocic": 3, "per_dim_2": 4, "per_dim_3": 8,
}  # fmt: skip
_OPTIONS = ("attr-scratchpad", "attr-fpmath", "attr-acc-mode", "attr-rounding-mode")
_USUAL_OPTIONS = ("library", "strict")
_ALIASES = {
    "avg_p": "avg_include_padding", "avg_np": "avg_exclude_padding", "softmax": "accurate",
    "logsoftmax": "log", "across": "across_channels", "within": "within_channel",
    "wino": "winograd",
}  # fmt: skip


class Unreadable(ValueError):
    """The message is a clause that says why."""


@dataclass
class Settings:
    driver: str
    flags: dict[str, str]
    rank: int = 0
    """Of the destination."""
    has_groups: bool = False
    _read: set[str] = field(default_factory=set)

    def get(self, name: str, usual: str = "") -> str:
        self._read.add(name)
        return self.flags.get(name) or usual

    def each(self, name: str, *usual: str) -> list[str]:
        """Return a flag's value for each tensor. A lone value stands for all."""
        given = self.get(name).split(":")
        given = given * len(usual) if len(given) == 1 else given
        if len(given) != len(usual):
            raise Unreadable(f"--{name} takes {len(usual)} values")
        return [value or default for value, default in zip(given, usual, strict=True)]

    def require_all_read(self) -> None:
        for name, value in self.flags.items():
            if value and name not in self._read and not _IGNORED.fullmatch(name):
                raise Unreadable(f"kernlens does not know --{name} for this driver")

    def direction(self, usual: str = "FWD_D", flag: str = "dir") -> str:
        if (name := self.get(flag, usual).upper()) not in _DIRECTIONS:
            raise Unreadable(f"--{flag}={name} is unknown")
        return _DIRECTIONS[name]

    def algorithm(self, family: str, usual: str = "") -> str:
        return _algorithm(family, self.get("alg", usual))

    def tensor(self, name: str, dtype: str, tag: str, rank: int = 0, strides: str = "") -> str:
        if strides:
            steps = list(map(int, strides.split("x")))
            order = sorted(range(len(steps)), key=lambda axis: -steps[axis])
            return (
                f"{name}:{dtype}::blocked:{''.join(LETTERS[axis] for axis in order)}:{strides}:f0"
            )
        if tag in ("any", "undef"):
            return f"{name}:{dtype}:a:any:any::f0"
        return f"{name}:{dtype}::blocked:{_spelled(tag, rank or self.rank)}::f0"

    def attributes(self) -> str:
        words = [
            f"{name}:{x}" for name in _OPTIONS if (x := self.get(name)) and x not in _USUAL_OPTIONS
        ]
        if self.get("attr-deterministic") == "true":
            words.append("attr-deterministic:1")
        lists = {
            "attr-scales": lambda text: self._quantization(text, "f32"),
            "attr-zero-points": lambda text: self._quantization(text, "s32"),
            "attr-post-ops": self._post_op,
        }
        for name, spell in lists.items():
            if given := self.get(name):
                words.append(f"{name}:{'+'.join(map(spell, given.split('+')))}")
        return " ".join(words)

    def _quantization(self, text: str, dtype: str) -> str:
        arg, policy, *rest = text.replace("*", "").split(":")
        mask = self._mask(policy)
        if self.driver == "matmul" and policy in ("per_oc", "per_dim_1", "per_ocic"):
            mask = (3 if policy == "per_ocic" else 2) << (self.rank - 2)
        elif arg == "wei" and policy == "per_oc":
            mask = 3 if self.has_groups else 1
        rest = [
            part for part in rest if not re.fullmatch("[-0-9.e]+", part)
        ]  # a value is not logged
        extras = ["host_scalar"] if policy == "host_scalar" else []
        return ":".join(("src0" if arg == "src" else arg, str(mask), *(rest or [dtype]), *extras))

    def _post_op(self, text: str) -> str:
        name, *rest = text.split(":")
        if name == "sum":
            return text
        if name.startswith("dw"):
            raise Unreadable("kernlens cannot read a fused depthwise convolution")
        if name == "prelu":
            return f"prelu:{self._mask(rest[0] if rest else 'common')}"
        if f"binary_{name.removeprefix('binary_')}" not in ALGORITHM.values:
            return ":".join((_algorithm("eltwise", name), *rest))
        dtype, policy, *tag = [*rest, "common"] if len(rest) == 1 else rest
        is_last = self.driver == "lnorm" and policy == "per_oc"
        mask = 1 << (self.rank - 1) if is_last else self._mask(policy)
        layout = "any" if tag[:1] in ([], ["any"]) else _spelled(tag[0], self.rank)
        return ":".join((_algorithm("binary", name), dtype, str(mask), layout, *tag[1:]))

    def _mask(self, policy: str) -> int:
        if policy == "per_tensor":
            return (1 << self.rank) - 1
        if not (policy.isdigit() or policy in _POLICIES):
            raise Unreadable(f"kernlens does not know the policy {policy}")
        return _POLICIES[policy] if policy in _POLICIES else int(policy)


def _algorithm(family: str, given: str) -> str:
    name = given.lower().removeprefix(f"{family}_")
    name = f"{family}_{re.sub('_dst$', '_use_dst_for_bwd', _ALIASES.get(name, name))}"
    if name not in ALGORITHM.values:
        raise Unreadable(f"{given or 'no --alg'} is no algorithm of {family}")
    return name


def _spelled(tag: str, rank: int) -> str:
    """`x` stands for the dimensions that are not named, and `abx` fits one dimension too."""
    if not set(tag.lower()) & set("ab"):  # such as nChw8c
        tag = _NAMED_TAGS.get(tag) or tag_of_v0_name(tag) or tag
    if "x" not in tag:
        return tag
    tag = "".join(c for c in tag if not (c.islower() and c != "x" and c not in LETTERS[:rank]))
    return tag.replace("x", "".join(c for c in LETTERS[:rank] if c not in tag.lower()))
