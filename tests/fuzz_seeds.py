"""Seeds for the fuzzer, in the formats of which there is no small fixture."""

import contextlib
import json
import sqlite3
import tempfile
from pathlib import Path

_PROCESS = (1 << 48) + (100 << 24)
_WORK = "start end deviceId streamId correlationId globalPid"
NSYS_TABLES = {
    "StringIds id value": [[1, "void gemm<float>(float*)"], [2, "cudaLaunchKernel_v7000"]],
    f"CUPTI_ACTIVITY_KIND_KERNEL {_WORK} demangledName gridX blockX": [
        [1000, 3000, 0, 7, 5, _PROCESS, 1, 8, 32],
        [9000, 9900, 1, 8, 9, _PROCESS, 1, 8, 32],
    ],
    f"CUPTI_ACTIVITY_KIND_MEMCPY {_WORK} copyKind srcKind dstKind": [
        [3000, 3500, 0, 7, 6, _PROCESS, 1, 0, 2]
    ],
    f"CUPTI_ACTIVITY_KIND_MEMSET {_WORK} memKind": [[3600, 3700, 0, 7, 8, _PROCESS, 2]],
    f"CUPTI_ACTIVITY_KIND_GRAPH_TRACE {_WORK} graphId": [[4000, 6000, 0, 7, 7, _PROCESS, 2]],
    "CUPTI_ACTIVITY_KIND_RUNTIME start end globalTid correlationId nameId": [
        [200, 300, _PROCESS + 1, 5, 2]
    ],
    "NVTX_EVENTS start end eventType text textId globalTid": [
        [100, 900, 59, "aten::mm, seq = 3, sizes = [[2, 3], [3, 4]]", None, _PROCESS + 1]
    ],
    "TARGET_INFO_GPU id name computeMajor": [[2, "NVIDIA L4", 8]],
    "TARGET_INFO_CUDA_DEVICE gpuId cudaId pid": [[2, 0, 100]],
}


def database(text: str | bytes) -> bytes:
    """Make a database of JSON like NSYS_TABLES. Changes to a database's bytes mostly break it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "export.sqlite")
        with (
            contextlib.closing(sqlite3.connect(path)) as db,
            contextlib.suppress(ValueError, TypeError, AttributeError, OverflowError),
            contextlib.suppress(RecursionError, sqlite3.Error),
        ):
            db.executescript("pragma page_size = 512; pragma synchronous = off; begin")
            for heading, rows in json.loads(text).items():
                name, *columns = (f'"{word}"' for word in heading.replace('"', "").split())
                db.execute(f"create table {name}({','.join(columns)})")
                db.executemany(f"insert into {name} values ({','.join('?' * len(columns))})", rows)
            db.commit()
        return path.read_bytes()


_SIZE = {"x": 1, "y": 1, "z": 1}
_DISPATCH = {"agent_id": {"handle": 7}, "queue_id": {"handle": 1}, "kernel_id": 1}
_DISPATCH |= {"grid_size": _SIZE, "workgroup_size": _SIZE}
_ROCPROF = {
    "kernel_symbols": [{"kernel_id": 1, "formatted_kernel_name": "add(float*)"}],
    "buffer_records": {
        "kernel_dispatch": [{"start_timestamp": 5, "end_timestamp": 90, "dispatch_info": _DISPATCH}]
    },
    "agents": [{"id": {"handle": 7}, "logical_node_id": 2}],
}
_BEST = {"ids": ["a"], "ratio": 0.5, "interval": [0.4, 0.6], "max_error": 0, "launches": 4}
_BEST |= {"environment": {"A": "1"}, "code": "x = 1", "one_off_s": 2, "repaid_after_steps": 9}
_TRIALS = [{"id": "a", "ratio": 0.5, "interval": [0.4, 0.6], "verdict": "better", "max_error": 0}]
_TRIALS += [{"id": "b", "status": "failed", "reason": "no"}]


def _event(category: str, name: str, start: int, length: int, **args) -> dict:
    place = {"pid": 0, "tid": 7} if "device" in args else {"pid": 9, "tid": 9}
    return (
        {"ph": "X", "cat": category, "name": name, "ts": start, "dur": length}
        | place
        | {"args": args}
    )


_OP = {"Input Dims": [[2, 3], [3, 4]], "Input type": ["float"] * 2, "Sequence number": 1}
_DEVICE = {"device": 0, "stream": 7, "correlation": 5, "grid": [1, 1, 1], "block": [8, 1, 1]}
_EVENTS = [
    _event("user_annotation", "ProfilerStep#1", 0, 900),
    _event("python_function", "nn.Module: Linear_0", 5, 200),
    _event("python_function", "net.py(3): forward", 6, 190),
    _event("cpu_op", "aten::mm", 10, 90, **_OP, **{"External id": 1}),
    _event("cuda_runtime", "cudaLaunchKernel", 20, 5, correlation=5),
    _event("cuda_runtime", "cudaStreamSynchronize", 110, 50, correlation=6),
    _event("kernel", "void gemm<float>(float*)", 40, 99, **_DEVICE),
    _event("kernel", "ncclDevKernel_AllReduce", 120, 99, **_DEVICE | {"stream": 8}),
    _event("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 300, 9, **_DEVICE),
    _event("cpu_op", "autograd::engine::evaluate_function: MmBackward0", 400, 90, **_OP),
    _event("cpu_op", "aten::add", 600, 0) | {"ph": "B"},
    _event("cpu_op", "aten::add", 650, 0) | {"ph": "E"},
]
_TRACE = {"schemaVersion": 1, "deviceProperties": [{"id": 0, "name": "L4"}], "traceEvents": _EVENTS}

WRITTEN = {
    "torch-trace": [json.dumps(_TRACE), json.dumps(_TRACE, indent=1)],
    "nsys-tables": [json.dumps(NSYS_TABLES)],
    "rocprof": [
        "Index,KernelName,gpu-id,queue-id,grd,wgr,DispatchNs,BeginNs,EndNs\n"
        '0,"scale(float*, int) [clone .kd]",2,0,256,64,1,1000,5000\n'
        '1,"Cijk_Ailk_Bljk_HHS_BH_MT64x64x32",2,1,256,64,1,4000,9000\n',
        '"Kind","Agent_Id","Queue_Id","Kernel_Name","Start_Timestamp","End_Timestamp","Grid_Size_X"'
        '\n"KERNEL_DISPATCH","Agent 2",0,"ncclDevKernel_Generic",1000,2000,256\n',
        '"Name","Calls","TotalDurationNs","AverageNs"\n"scale(float*, int)",4,2000000,500000\n',
        json.dumps({"rocprofiler-sdk-tool": [_ROCPROF]}),
    ],
    "trtexec": [
        '[\n{ "count" : 200 }\n'
        ', { "name" : "/a/Conv + PWN(Sigmoid_3, Mul_4)", "timeMs" : 3, "averageMs" : 0.015 }\n'
        ', { "name" : "{ForeignNode[/b/Add.../c/Mul]}", "timeMs" : 1e-1, "averageMs" : 0 }\n]\n',
        "[I] === Profile (20 iterations ) ===\n[I] Time(ms) Avg.(ms) Median(ms) Time(%) Layer\n"
        "[I] 5.00 0.2500 0.1 9.0 Reformatting CopyNode for Input Tensor 0 to /stem/Conv\n"
        "[I] 5.00 0.2500 0.1 100.0 Total\n",
    ],
    "perf-map": ["7f3a10 2c0 jit_avx2_conv_fwd_kernel_f32\n7f3d00 80 jit_uni_reorder\n"],
    "onnx-registry": [
        '[[model]]\nname = "net"\nfile = "net.onnx"\nshapes = { x = "1x3x8x8", y = [1, 2] }\n'
    ],
    "tuning": [json.dumps({"command": "a", "baseline_ms": 3, "trials": _TRIALS, "best": _BEST})],
}
