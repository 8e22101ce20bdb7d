"""How long one distinct kernel takes to parse and describe, against splitting it at its commas.

python benchmarks/parse.py [KERNELS]
"""

import sys
import time
from collections.abc import Callable

from kernlens.libraries.onednn.verbose import parse_primitive


def tensors(tag: str, *names: str) -> str:
    return " ".join(f"{name}:f32::blocked:{tag}::f0" for name in names)


BODIES = {
    "matmul": f"cpu,matmul,brg:avx2,undef,{tensors('abc', 'src', 'wei', 'dst')},,,8x#x64:8x64x#",
    "convolution": (
        f"cpu,convolution,jit:avx2,forward_inference,{tensors('acdb', 'src', 'wei', 'dst')},"
        "attr-post-ops:eltwise_relu,alg:convolution_direct,"
        "mb1_ic64oc64_ih56oh56kh3sh1dh0ph1_iw#ow#kw3sw1dw0pw1"
    ),
    "reorder": f"cpu,reorder,jit:uni,undef,{tensors('abc', 'src', 'dst')},,,8x#x64",
    "binary": (
        f"cpu,binary,jit:uni,undef,{tensors('abc', 'src', 'src', 'dst')},,"
        "alg:binary_add,8x#x64:1x1x64"
    ),
}


def describe(body: str) -> object:
    """Ask for all that a kernel shows. A long log pays this only for the kernels that it shows."""
    p = parse_primitive(body)
    return p.shape, p.dtype, p.layout, p.fusion, p.flops or p.bytes_moved


def microseconds(work: Callable[[str], object], bodies: list[str]) -> float:
    started = time.process_time()
    for body in bodies:
        work(body)
    return (time.process_time() - started) / len(bodies) * 1e6


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200_000
    for name, template in BODIES.items():
        bodies = [template.replace("#", str(size)) for size in range(1, count + 1)]
        ours, peer = microseconds(describe, bodies), microseconds(lambda b: b.split(","), bodies)
        print(f"{name:12}{ours:7.1f} us a kernel{ours / peer:7.0f}x the time of str.split")


if __name__ == "__main__":
    main()
