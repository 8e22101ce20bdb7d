"""The process that runs the model. It is started as a script and imports nothing of kernlens.

child.py describe MODEL   prints the inputs as JSON
child.py run FOLDER       follows FOLDER/plan.json, and leaves FOLDER/result.json
child.py loop FOLDER      runs the plan's model until a probe ends it
"""

import json
import signal
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

_STOPS = (signal.SIGINT, signal.SIGTERM)


def describe(model: str) -> None:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    print(json.dumps([(one.name, one.type, one.shape) for one in session.get_inputs()]))


def _set_up(folder: Path) -> tuple[dict[str, Any], dict[str, Any], Any]:
    plan = json.loads((folder / "plan.json").read_bytes())
    feed = {name: np.load(folder / f"{n}.npy") for n, name in enumerate(plan["inputs"])}
    options = ort.SessionOptions()
    options.intra_op_num_threads = plan["threads"]
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, plan["optimization"])
    return plan, feed, options


def _session(plan: dict[str, Any], options: Any) -> Any:
    """ONNX Runtime passes over a provider that it can't load, with only a warning."""
    if plan["runtime"] == "ggml":
        return ort.InferenceSession(plan["model"], options, None, enable_fallback=False)
    available = {
        name.lower().removesuffix("executionprovider"): name
        for name in ort.get_available_providers()
    }
    name = available.get(plan["provider"].lower().removesuffix("executionprovider"))
    if name is None:
        sys.exit(f"It has no provider {plan['provider']}. Choose one of: {', '.join(available)}.")
    session = ort.InferenceSession(plan["model"], options, [name], enable_fallback=False)
    if name not in session.get_providers():
        sys.exit(f"{name} is installed, but could not be loaded.")
    return session


def loop(folder: Path) -> None:
    plan, feed, options = _set_up(folder)
    session = _session(plan, options)
    while True:
        session.run(None, feed)


def run(folder: Path) -> None:
    plan, feed, options = _set_up(folder)
    result: dict[str, Any] = {"version": ort.__version__, "runs_ms": []}
    sampled = plan["runtime"] == "ggml"
    if sampled:
        result["ggml_version"] = _select_ggml(options, plan["threads"])
    else:
        options.enable_profiling = True
        options.profile_file_prefix = str(folder / "profile")

    started = time.perf_counter()
    session = _session(plan, options)
    result["loading_ms"] = 1000 * (time.perf_counter() - started)
    try:
        if sampled:
            result["ops"] = _ops_by_provider(session)
        if not sampled or "ggml" in result["ops"]:
            _measure(session, feed, plan, result)
    finally:  # after Ctrl-C too
        if not sampled:
            result["profile"] = session.end_profiling()
        (folder / "result.json").write_text(json.dumps(result))


def _select_ggml(options: Any, threads: int) -> str:
    import onnxruntime_ggml as ggml

    # The session lists ggml among its providers even when ggml takes no node.
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    ggml.session_options({"device": "cpu", "threads": threads}, base=options)
    return str(ggml.__version__)


def _ops_by_provider(session: Any) -> dict[str, Counter[str]]:
    ops: dict[str, Counter[str]] = {}
    for part in session.get_provider_graph_assignment_info():
        ops.setdefault(part.ep_name, Counter()).update(node.op_type for node in part.get_nodes())
    return ops


def _measure(
    session: Any, feed: dict[str, Any], plan: dict[str, Any], result: dict[str, Any]
) -> None:
    def repeat(count: int) -> None:
        for _ in range(count):
            started = time.perf_counter()
            session.run(None, feed)
            result["runs_ms"].append(1000 * (time.perf_counter() - started))

    repeat(plan["warmup_runs"])
    start = time.time()
    try:
        repeat(plan["iterations"])
    finally:
        result["window"] = [start, time.time()]


def _stop(*_: object) -> None:
    """On Ctrl-C a sampler adds a signal of its own, which must not cut the saving short."""
    for number in _STOPS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


if __name__ == "__main__":
    for number in _STOPS:
        signal.signal(number, _stop)
    ort.disable_telemetry_events()
    try:
        if sys.argv[1] == "describe":
            describe(sys.argv[2])
        else:
            (loop if sys.argv[1] == "loop" else run)(Path(sys.argv[2]))
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:  # the runtime's errors share no base but this
        sys.exit(str(error).strip() or type(error).__name__)
