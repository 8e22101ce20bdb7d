"""Profiles and logs with chosen times, for the tests of `compare` and `ab`."""

from kernlens.model.costs import CPU_TIME, EXEC_TIME
from kernlens.model.profile import Profile, Run
from kernlens.model.sites import Function, Kernel


def kernel(shape, op="convolution", **fields):
    return Kernel(f"{op} {shape} {sorted(fields.items())}", op, shape=shape, **fields)


def launch(times, **facts):
    """`times` maps each kernel to the times of its calls."""
    made = Run(**facts)
    for site, calls in times.items():
        for value in calls:
            made.cost(EXEC_TIME, site).add_call(value)
    return made


def timed(label, *launches, format="onednn", **facts):
    return Profile(label, format, [EXEC_TIME], [launch(times, **facts) for times in launches])


def sampled(label, *launches):
    """Each launch maps a function, or its name, to its samples of 10 ms."""
    made = [Run() for _ in launches]
    for one, samples in zip(made, launches, strict=True):
        for site, count in samples.items():
            function = Function(site) if isinstance(site, str) else site
            one.cost(CPU_TIME, function).add_bulk(10.0 * count, count)
    return Profile(label, "perf", [CPU_TIME], made)


def conv_line(
    ms, channels=16, impl="jit:avx2", prop_kind="forward_training", dtype="f32", attrs=""
):
    tensors = (
        f"src:{dtype}::blocked:aBcd8b::f0 wei:{dtype}::blocked:ABcd8b8a::f0 "
        f"bia:undef::undef::: dst:{dtype}::blocked:aBcd8b::f0"
    )
    shape = f"mb2_ic{channels}oc16_ih7oh7kh3sh1dh0ph1_iw7ow7kw3sw1dw0pw1"
    return (
        f"onednn_verbose,v1,primitive,exec,cpu,convolution,{impl},{prop_kind},{tensors},{attrs},"
        f"alg:convolution_direct,{shape},{ms}\n"
    )


def reorder_line(ms, shape="2x16x7x7"):
    return (
        "onednn_verbose,v1,primitive,exec,cpu,reorder,jit:uni,undef,"
        f"src:f32::blocked:abcd::f0 dst:f32::blocked:aBcd8b::f0,,,{shape},{ms}\n"
    )
