"""An ONNX Runtime loop with planted faults. Usage: session.py MODEL [NAME=VALUE]..."""

import mmap
import os
import sys
import threading
import time

import numpy as np
import onnxruntime as ort

flags = dict(word.split("=") for word in sys.argv[2:])
log = open(flags.get("log", os.devnull), "a", buffering=1)  # noqa: PTH123, SIM115


def at(name, step):
    return step == int(flags.get(name, -1))


def tick():
    while True:
        log.write(f"{os.getpid()} tick\n")
        time.sleep(0.002)


if "ticks" in flags:
    threading.Thread(target=tick, daemon=True).start()
model_path, options = sys.argv[1], ort.SessionOptions()
options.intra_op_num_threads = int(flags.get("threads", 1))
if "unoptimized" in flags:
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
# PASTE
session = ort.InferenceSession(model_path, options)
random = np.random.default_rng(os.getpid() if "unrepeatable" in flags else None)
x = random.random((int(flags.get("batch", 8)), 64), np.float32)
if "fragile" in flags and "MALLOC_MMAP_MAX_" in os.environ:
    raise MemoryError("this allocator will not do")

times = []
for step in range(int(flags.get("steps", 10**9))):
    started = time.process_time()
    session.run(None, {"x": x})
    times.append(time.process_time() - started)
    log.write(f"{os.getpid()} {step}\n")
    if pause := float(flags.get("sleep", 0)) + (
        float(flags.get("stall", 0)) if step % 10 == 9 else 0
    ):
        time.sleep(pause / 1000)
    if step % int(flags.get("faults", 10**9)) == 1:
        with mmap.mmap(-1, 1 << 22) as fresh:
            fresh.write(bytes(1 << 22))
    if at("crash", step):
        raise RuntimeError("out of luck")
    if at("hang", step):
        time.sleep(600)
print(1000 * np.median(times))
