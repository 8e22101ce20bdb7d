"""Each way to use ONNX Runtime. Usage: sessions.py MODEL WAY"""

import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime as ort

FEED = {"x": np.ones((16, 64), np.float32)}


class Library:
    """It makes its session out of the script's sight, as fastembed and optimum do."""

    def __init__(self, model, options=None):
        self.session = ort.InferenceSession(model, sess_options=options)

    def embed(self, x):
        return self.session.run(None, {"x": x})[0]


def repeat(library, steps=25):
    for _ in range(steps):
        result = library.embed(FEED["x"])
    return result


def plain(model, steps=25):
    print(repeat(Library(model), int(steps)).sum())


def own_options(model):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    repeat(Library(Path(model).read_bytes(), options))
    print("profiling:", options.enable_profiling)


def own_profiler(model):
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, "theirs"
    library = Library(model, options)
    repeat(library)
    print(library.session.end_profiling())


def two_sessions(model):
    first, second = Library(model), Library(model)
    for _ in range(25):
        second.embed(first.embed(FEED["x"]))


def answers(model, *lengths):
    """An encoder runs once for each answer, and a decoder for each of its tokens."""
    encoder, decoder = Library(model), Library(model)
    for length in map(int, lengths):
        encoder.embed(np.ones((20_000, 64), np.float32))
        repeat(decoder, length)


def bad_feed(model):
    library = Library(model)
    repeat(library, 2)
    try:
        library.embed(np.ones(3))
    except Exception:
        print("refused")
    repeat(library)


def slow_loop(model):
    library = Library(model)
    for _ in range(30):
        library.embed(FEED["x"])
        time.sleep(0.02)


def forever(model):
    repeat(Library(model), 10**9)


def nothing(model):
    Library(model)


def main():
    globals()[sys.argv[2]](sys.argv[1], *sys.argv[3:])


if __name__ == "__main__":
    main()
