"""A script for tune.py with at most one fault. Usage: tune_workload.py FAULT [MODEL.onnx]"""

import os
import sys

fault = sys.argv[1]
cpus = len(os.sched_getaffinity(0))

if sys.argv[2:]:
    import numpy as np
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = cpus
    if fault == "unoptimized":
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(sys.argv[2], options)
    feed = {"x": np.random.default_rng(0).random((4, 32, 56, 56), np.float32)}
    while True:
        session.run(None, feed)

import torch  # noqa: E402
from torch import nn  # noqa: E402

torch.manual_seed(0)
torch.set_num_threads(8 * cpus if fault == "threads" else cpus)
if fault.endswith("gradients"):  # many small ops, where recording them shows
    layers = [layer for _ in range(400) for layer in (nn.Linear(16, 16), nn.Tanh())]
    x = torch.randn(4, 16)
else:
    layers = [layer for _ in range(8) for layer in (nn.Conv2d(64, 64, 3, padding=1), nn.Tanh())]
    x = torch.randn(2, 64, 40, 40)
model = nn.Sequential(*layers).eval()
if fault == "float64":
    model, x = model.double(), x.double()
if fault == "denormals":
    for weight in model.parameters():
        weight.data.view(-1)[::2] = 1e-41

with torch.set_grad_enabled(fault == "gradients"):
    while True:
        model(x)
