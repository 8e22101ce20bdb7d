"""Small PyTorch traces of a GPU, written event by event. Times are in microseconds."""

import json

import kernlens

ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)"
A100 = {"id": 0, "name": "NVIDIA A100-SXM4-40GB", "computeMajor": 8, "warpSize": 32}


class Trace:
    def __init__(self, rank=None, card=A100):
        self.events, self.launches = [], 0
        self.header = {"schemaVersion": 1, "deviceProperties": [card]}
        if rank is not None:
            self.header["distributedInfo"] = {"rank": rank, "world_size": 64}

    def add(self, category, name, ts, dur, pid=9, tid=9, **args):
        args = {key.replace("_", " "): value for key, value in args.items()}
        event = {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid}
        self.events.append(event | {"ts": ts, "dur": dur, "args": args})
        return self

    def op(self, name, ts, dur, **more):
        return self.add("cpu_op", name, ts, dur, **more)

    def frame(self, name, ts, dur, **more):
        return self.add("python_function", name, ts, dur, **more)

    def call(self, name, ts, dur, **more):
        return self.add("cuda_runtime", name, ts, dur, **more)

    def kernel(self, name, ts, dur, at=None, stream=7, device=0, tid=9, call=None, **args):
        """`at` is when it was launched, or (when, for how long); None for no launch."""
        self.launches += 1
        copy = name.startswith("Mem")
        if at is not None:
            call = call or ("cudaMemcpyAsync" if copy else "cudaLaunchKernel")
            when = at if isinstance(at, tuple) else (at, 2)
            self.call(call, *when, tid=tid, correlation=self.launches)
        category = "gpu_memcpy" if copy else "kernel"
        return self.add(category, name, ts, dur, device, stream, correlation=self.launches, **args)

    def write(self, path):
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(self.header | {"traceEvents": self.events}))
        return path


def summary(path, by=("op", "prop_kind")):
    """Return the JSON of the host's profile, then of the device's."""
    return kernlens.summarize(kernlens.load(path), by=by).to_dict()["profiles"]


def device_ms(path, by):
    return {row[by]: round(row["device_ms"], 9) for row in summary(path, by)[-1]["rows"]}


def findings(path):
    return {found["id"]: found for profile in summary(path) for found in profile["findings"]}


def job(folder, compute_us):
    """Write one rank for each compute time. They meet in an all-reduce of 100 us, six times."""
    step = max(compute_us) + 100
    for rank, us in enumerate(compute_us):
        trace, clock = Trace(rank), 1_000_000 * rank  # each machine has its own
        for start in range(clock + 100, clock + 100 + 6 * step, step):
            launched = clock + trace.launches * 5
            trace.op("aten::mm", launched, 4).kernel("gemm", start, us, at=launched + 1)
            trace.kernel(ALL_REDUCE, start + us, step - us, at=launched + 5, stream=20)
        trace.write(folder / f"rank-{rank}.json")
    return folder
