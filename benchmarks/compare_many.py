"""`compare` on two logs of many distinct kernels, against another checkout of kernlens.

python benchmarks/compare_many.py PEER_PYTHON [KERNELS]...

PEER_PYTHON is the command for a Python that has the other kernlens, such as the last release.
"""

import shlex
import sys
import tempfile
from pathlib import Path

from harness import KERNLENS, race


def write_log(path: Path, kernels: int, impl: str, ms: float) -> str:
    tensors = "src:f32::blocked:ab::f0 wei:f32::blocked:ab::f0 dst:f32::blocked:ab::f0"
    with path.open("w") as file:
        file.writelines(
            f"onednn_verbose,v1,primitive,exec,cpu,matmul,{impl},undef,{tensors},,,"
            f"{rows}x64:64x64,{ms * (1 + rows % 97 / 100):.4g}\n"
            for rows in range(1, kernels + 1)
        )
    return shlex.quote(str(path))


def main() -> None:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    peer = f"{sys.argv[1]} -m kernlens"
    for kernels in map(int, sys.argv[2:] or [200_000]):
        with tempfile.TemporaryDirectory() as folder:
            old = write_log(Path(folder, "old"), kernels, "brg_matmul:avx2", 1)
            for title, impl in (("slower", "brg_matmul:avx2"), ("on other code", "gemm:jit")):
                print(f"{kernels:,} distinct kernels, all {title}", flush=True)
                words = f"compare {old} {write_log(Path(folder, 'new'), kernels, impl, 2)}"
                before, now = race(
                    {"peer": f"{peer} {words}", "kernlens": f"{KERNLENS} {words}"}, rounds=1
                ).values()
                speed, memory = before.seconds / now.seconds, now.megabytes / before.megabytes
                print(f"{speed:.1f}x as fast, in {memory:.0%} of the memory\n")


if __name__ == "__main__":
    main()
