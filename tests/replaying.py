"""What the tests of replay and repro share."""

from pathlib import Path

DATA = Path(__file__).parent / "libraries" / "onednn" / "data"
KINDS = DATA / "kinds.log"
"""Printed by oneDNN 3.12 on AVX2, for benchdnn and PyTorch: each kind, direction and attribute."""

AS_LOGGED = ("--repeat", 1, "--threads", 1, "--isa", "avx2")
START = "onednn_verbose,v1,primitive,exec,cpu,"
RELU = f"{START}eltwise,jit:avx2,forward_inference,data:f32::blocked:ab::f0,,alg:eltwise_relu alpha:0 beta:0,7x33,0.5"
COPY = f"{START}reorder,jit:uni,undef,src:f32::blocked:ab::f0 dst:s8::blocked:ba::f0,,,7x33,0.25"
OVERFLOW = f"{START}matmul,brg_matmul:avx2,undef,src:f32::blocked:ab::f0 wei:f32::blocked:ba::f0 dst:f32::blocked:ab::f0,attr-post-ops:sum,,1x3808:3808x246,1"
"""oneDNN 3.11 and 3.12 write past its scratchpad."""


def executions(text):
    """Return the execution lines without their times."""
    return [line.rpartition(",")[0] for line in text.splitlines() if ",exec," in line]


def results(run):
    """Return the first library's result for each row."""
    return [row["results"][0] for row in run.json["rows"]]
