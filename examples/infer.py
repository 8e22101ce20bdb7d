"""Embed sentences of 128 tokens with MiniLM. Try: kernlens profile -- python examples/infer.py"""

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
session = onnxruntime.InferenceSession(path)
random = np.random.default_rng(0)

for _ in range(60):
    ids = random.integers(1000, 20000, (1, 128), dtype=np.int64)
    feed = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    (tokens,) = session.run(None, feed)
    embedding = tokens.mean(axis=1)

print(f"Each embedding has {embedding.size} numbers.")
