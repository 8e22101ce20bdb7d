"""Writes PyTorch traces of a made-up training job on GPUs, of any size, as the profiler would."""

import json
from collections.abc import Iterator
from pathlib import Path

BLOCKS = 24
_GEMM = (
    "void cutlass::Kernel2<cutlass_80_tensorop_bf16_s16816gemm_bf16_256x128_64x3_tn_align8>"
    "(cutlass_80_tensorop_bf16_s16816gemm_bf16_256x128_64x3_tn_align8::Params)"
)
_ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_bf16_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
_START_US, _LAYER_US = 1.4e12, 100.0


def _event(category: str, name: str, place: tuple, ts: float, dur: float, args: dict) -> dict:
    times = {"ts": round(ts, 3), "dur": dur}
    return {"ph": "X", "cat": category, "name": name, "pid": place[0], "tid": place[1]} | {
        **times,
        "args": args,
    }


def _launch(name: str, thread: int, ts: float, number: int, us: float) -> Iterator[dict]:
    link = {"External id": number, "correlation": number}
    yield _event("cuda_runtime", "cudaLaunchKernel", (9, thread), ts, 5.0, link | {"cbid": 211})
    sizes = {"registers per thread": 128, "grid": [32, 4, 1], "block": [256, 1, 1]}
    where = {"queued": 0, "device": 0, "context": 1, "stream": 7}
    yield _event("kernel", name, (0, 7), ts + 10, us, link | where | sizes)
    flow = {"id": number, "cat": "ac2g", "name": "ac2g"}
    yield {"ph": "s", "pid": 9, "tid": thread, "ts": round(ts, 3)} | flow
    yield {"ph": "f", "pid": 0, "tid": 7, "ts": round(ts + 10, 3), "bp": "e"} | flow


def _op(name: str, thread: int, ts: float, dur: float, number: int, **more: int) -> dict:
    width = 1024 * (1 + number % 4)
    args = {
        "External id": number,
        "Record function id": 0,
        "Concrete Inputs": ["", ""],
        "Input type": ["c10::BFloat16", "c10::BFloat16"],
        "Input Strides": [[width, 1], [1, width]],
        "Input Dims": [[512, width], [width, 1024]],
        "Ev Idx": number,
    }
    named = {key.replace("_", " "): value for key, value in more.items()}
    return _event("cpu_op", name, (9, thread), ts, dur, args | named)


def _frame(name: str, ts: float, dur: float, number: int) -> dict:
    args = {"Python parent id": number - 1, "Python id": number, "Ev Idx": number}
    return _event("python_function", name, (9, 9), ts, dur, args)


def step(count: int, waits_us: float = 0.0) -> Iterator[dict]:
    """A forward pass with its Python frames, a backward pass on another thread, an all-reduce."""
    length = (2 * BLOCKS + 4) * _LAYER_US
    start, first = _START_US + count * length, 1 + count * (2 * BLOCKS + 1)
    yield _event("user_annotation", f"ProfilerStep#{count}", (9, 9), start, length - 1, {})
    yield _frame("nn.Module: Model_0", start + 1, BLOCKS * _LAYER_US, first)
    for block in range(BLOCKS):
        ts, number = start + 2 + block * _LAYER_US, first + block
        frames = (
            f"nn.Module: Block_{block}",
            "torch/nn/modules/module.py(1743): _call_impl",
            "model.py(31): forward",
            f"nn.Module: Linear_{block}",
            "torch/nn/modules/linear.py(124): forward",
        )
        for depth, name in enumerate(frames):
            yield _frame(name, ts + depth, 90.0 - 2 * depth, number)
        yield _op("aten::linear", 9, ts + 10, 60.0, number)
        yield _op("aten::t", 9, ts + 11, 5.0, number)
        yield _op("aten::mm", 9, ts + 20, 40.0, number, Sequence_number=number, Fwd_thread_id=0)
        yield from _launch(_GEMM, 9, ts + 30, number, 70.0)
        back = start + (2 * BLOCKS - block) * _LAYER_US
        name = "autograd::engine::evaluate_function: MmBackward0"
        yield _op(name, 10, back, 80.0, number, Sequence_number=number, Fwd_thread_id=1)
        yield _op("aten::mm", 10, back + 10, 40.0, number)
        yield from _launch(_GEMM, 10, back + 20, number + BLOCKS, 70.0)
    ts = start + (2 * BLOCKS + 1) * _LAYER_US
    yield _op("record_param_comms", 9, ts, 30.0, first)
    yield from _launch(_ALL_REDUCE, 9, ts + 5, first + 2 * BLOCKS, 50.0 + waits_us)


def write(path: Path, size: int, rank: int = 0, ranks: int = 1) -> int:
    """Write about `size` bytes, and return the number of events."""
    job = {"backend": "nccl", "rank": rank, "world_size": ranks}
    cards = [{"id": 0, "name": "NVIDIA H100 80GB HBM3", "computeMajor": 9, "warpSize": 32}]
    head = {"schemaVersion": 1, "deviceProperties": cards, "distributedInfo": job}
    steps = events = 0
    with path.open("w") as file:
        file.write(json.dumps(head)[:-1] + ', "traceEvents": [\n')
        while file.tell() < size:
            lines = [json.dumps(event) for event in step(steps, 200.0 if rank else 0.0)]
            file.write((",\n" if steps else "") + ",\n".join(lines))
            steps, events = steps + 1, events + len(lines)
        file.write("\n]}\n")
    return events
