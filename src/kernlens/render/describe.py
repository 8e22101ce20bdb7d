"""The words for a kernel and for a profile, the same in every table."""

from collections.abc import Iterator

from kernlens.analysis.numbers import amount, counted, percent
from kernlens.analysis.summary import mean_of
from kernlens.profile import CREATE_TIME, Kernel, Profile
from kernlens.render.document import Paragraph, Span

_SHORT_PROP_KINDS = {
    "forward_training": "fwd_train",
    "forward_inference": "fwd_infer",
    "backward_data": "bwd_data",
    "backward_weights": "bwd_weights",
}


def prop_kind(kind: str | None, *, short: bool = False) -> str:
    if kind in (None, "undef"):
        return ""
    return _SHORT_PROP_KINDS.get(kind, kind) if short else kind


def kernel_details(kernel: Kernel) -> list[str]:
    """Return the lines that tell a kernel from the others of its op."""
    device = None if kernel.device in ("cpu", "CPUExecutionProvider") else kernel.device
    what = (kernel.node, kernel.shape)
    how = (prop_kind(kernel.prop_kind), device, kernel.impl, kernel.dtype, kernel.layout)
    fusion = f"+ {kernel.fusion}" if kernel.fusion else None
    lines = ["  ".join(filter(None, parts)) for parts in (what, (*how, fusion))]
    joined = "  ".join(filter(None, lines))
    return [line for line in ([joined] if len(joined) <= 76 else lines) if line]


def timed_profile(profile: Profile) -> Paragraph:
    """Return the opening lines for a profile of timed kernels."""
    total = f"{counted(profile.calls or 0, 'call')}, {amount(profile.total_ms)} ms"
    if len(profile.launches) > 1:
        total += f" (mean of {len(profile.launches)} launches)"
    title = Span(f"{profile.label} ({profile.format}): {total}", "bold")
    return Paragraph([title, *(Span(line, "dim") for line in _about(profile))])


def _about(profile: Profile) -> Iterator[str]:
    launch = profile.launches[0]
    library = {"onednn": "oneDNN ", "mkl": "MKL ", "zendnn": "ZenDNN "}.get(profile.format, "")
    setup = [
        launch.version and library + launch.version,
        launch.isa,
        counted(launch.threads, "thread") if launch.threads else None,
        counted(launch.processes, "process", "processes") if launch.processes > 1 else None,
    ]
    if any(setup):
        yield ", ".join(filter(None, setup))
    yield from (f"{name}: {value}" for name, value in launch.facts.items())
    if CREATE_TIME in profile.metrics:
        count = sum(cost.count for cost in profile.pooled(CREATE_TIME).values())
        yield (
            f"Creation, not in the total: {counted(profile.per_launch(count), 'time')}, "
            f"{amount(profile.total(CREATE_TIME))} ms"
        )
    if wall_ms := mean_of(profile, "wall_ms"):
        share = (profile.total_ms or 0) / wall_ms
        overlap = " (calls overlap)" if share > 1 else ""
        yield f"The calls explain {percent(share)} of {amount(wall_ms)} ms of wall time{overlap}"
