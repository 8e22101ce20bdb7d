"""`compare` on logs of many distinct kernels, against `summary` of the same two logs.

python benchmarks/compare_many.py [KERNELS]...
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
            f"{rows}x64:64x64,{ms}\n"
            for rows in range(1, kernels + 1)
        )
    return shlex.quote(str(path))


def main() -> None:
    for kernels in map(int, sys.argv[1:] or (50_000, 200_000)):
        print(f"{kernels:,} distinct kernels", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            old = write_log(Path(folder, "old"), kernels, "brg_matmul:avx2", 1)
            slower = write_log(Path(folder, "slower"), kernels, "brg_matmul:avx2", 2)
            moved = write_log(Path(folder, "moved"), kernels, "gemm:jit", 2)
            commands = {
                "summary": f"{KERNLENS} summary {old} {slower}",
                "compare, same kernels": f"{KERNLENS} compare {old} {slower}",
                "compare, every impl changed": f"{KERNLENS} compare {old} {moved}",
            }
            race(commands, rounds=1)


if __name__ == "__main__":
    main()
