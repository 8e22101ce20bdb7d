"""One node as a model of its own, and the `repro.py` that runs it."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from kernlens.libraries.onnx.feeds import DTYPES, Feed, feeds_of
from kernlens.libraries.onnx.graphs import Found
from kernlens.libraries.reproducing.jobs import Unsupported
from kernlens.libraries.reproducing.programs import Program, template
from kernlens.model.ops import Argument

CPU = "CPUExecutionProvider"
_LONGEST_SETTING = 16
"""Whole numbers up to this many are a shape, axes or bounds, and no weights."""
_LARGEST_MODEL = (2 << 30) - (1 << 20)
# The runtime puts these into ONNX's own domain, whatever the model's version of it.
_STANDARD_SINCE = {
    "LayerNormalization": ("LayerNormalization", 17),
    "SimplifiedLayerNormalization": ("RMSNormalization", 23),
}
_NOT_REPEATABLE = ("Random", "Dropout", "Bernoulli", "Multinomial", "TopK")


@dataclass(frozen=True)
class NodeProgram(Program):
    feeds: tuple[Feed, ...]
    outputs: tuple[Argument, ...]
    signature: str
    """Its op, its attributes and the shapes of its constants."""
    real_weights: bool
    found: Found = field(compare=False, repr=False)

    def write(self, folder: Path, *, check: bool, suffix: str = "") -> None:
        constants = self._constants()
        if check:
            np.savez(folder / "expected.npz", **self._expected(constants))
        onnx.save(self.model(constants), folder / f"node{suffix}.onnx")
        verdict = '    found = check(provider, THREADS)\n    print("accuracy:", found)\n'
        text = template(
            __package__,
            "repro.py.in",
            MODEL=f"node{suffix}.onnx",
            PROVIDER=ascii(self.device),
            THREADS=self.threads,
            INPUTS="\n".join(f"        {feed.name!a}: {feed.source}," for feed in self.feeds),
            CHECK=template(__package__, "check.py.in") if check else "",
            VERDICT=verdict if check else "",
            EXIT='    sys.exit(not found["passed"])' if check else "",
        )
        (folder / f"repro{suffix}.py").write_text(f"{text.rstrip()}\n", encoding="utf-8")

    def model(self, constants: dict[str, NDArray[Any]]) -> Any:
        whole, node = self.found.graph.model, onnx.NodeProto()
        node.CopyFrom(self.found.node)
        for private in ("doc_string", "metadata_props"):  # exporters leave paths and source there
            node.ClearField(private)
        versions = {opset.domain: opset.version for opset in whole.opset_import}
        version = versions.get(node.domain, 1)
        if not node.domain and node.op_type in _STANDARD_SINCE:
            node.op_type, since = _STANDARD_SINCE[node.op_type]
            version = max(version, since)
        results = zip(filter(None, node.output), self.outputs, strict=True)
        graph = onnx.helper.make_graph(
            [node],
            "one node",
            [_declared(feed.name, feed.dtype, feed.dims) for feed in self.feeds],
            [
                _declared(name, DTYPES[x.type or ""], [None] * len(x.dims or ()))
                for name, x in results
            ],
            [onnx.numpy_helper.from_array(values, name) for name, values in constants.items()],
        )
        opsets = {"": versions.get("", 17), node.domain: version}
        imports = [onnx.helper.make_opsetid(*pair) for pair in opsets.items()]
        return onnx.helper.make_model(
            graph, opset_imports=imports, ir_version=max(whole.ir_version, 4)
        )

    def _constants(self) -> dict[str, NDArray[Any]]:
        graph, node, random = self.found.graph, self.found.node, np.random.default_rng(0)
        real = {name: graph.values(name) for name in node.input if name in graph.constants}
        if self.real_weights or node.op_type in ("Resize", "Upsample"):
            return real
        return {name: _disguised(values, random) for name, values in real.items()}

    def _expected(self, constants: dict[str, NDArray[Any]]) -> dict[str, Any]:
        from onnx.reference import ReferenceEvaluator

        from kernlens.libraries.onnx import fused

        node, random = self.found.node, np.random.RandomState(0)
        if node.op_type.startswith(_NOT_REPEATABLE):
            raise Unsupported("it has no one right result")
        given = {feed.name: feed.values(random) for feed in self.feeds}
        fed, stored = ({n: _wide(v) for n, v in part.items()} for part in (given, constants))
        try:
            if node.domain:
                results: Any = fused.outputs_of(node, fed | stored)
            else:
                results = ReferenceEvaluator(self.model(stored)).run(None, fed)
        except Unsupported:
            raise
        except Exception as error:  # it raises whatever NumPy does
            raise Unsupported(f"the reference cannot run it ({type(error).__name__})") from error
        saved = {f"input{number}": values for number, values in enumerate(given.values())}
        used = [*given.values(), *constants.values()]
        for number, (result, output) in enumerate(zip(results, self.outputs, strict=False)):
            saved[f"output{number}"] = np.asarray(result, np.float64)
            tolerance = _tolerance(saved[f"output{number}"], DTYPES[output.type or ""], used)
            saved[f"tolerance{number}"] = np.array(tolerance)
        return saved


def program_of(
    found: Found,
    outputs: tuple[Argument, ...],
    provider: str,
    threads: int | None,
    *,
    real_weights: bool,
    assumptions: list[str],
) -> NodeProgram:
    node, graph = found.node, found.graph
    if any(attribute.HasField("g") for attribute in node.attribute):
        raise Unsupported("it holds a graph, whose nodes have rows of their own")
    if not outputs or any(output.type not in DTYPES or output.dims is None for output in outputs):
        raise Unsupported("the profile shows no output of it that NumPy can hold")
    feeds = feeds_of(found, outputs)
    constants = [graph.constants[name] for name in node.input if name in graph.constants]
    stored = sum(
        math.prod(x.dims) * onnx.helper.tensor_dtype_to_np_dtype(x.data_type).itemsize
        for x in constants
    )
    if stored > _LARGEST_MODEL:
        raise Unsupported("its weights are over the 2 GB that one ONNX file can hold")
    if not real_weights and any(math.prod(x.dims) > _LONGEST_SETTING for x in constants):
        assumptions = [*assumptions, "random weights (see --real-weights)"]
    attributes = sorted(attribute.SerializeToString() for attribute in node.attribute)
    return NodeProgram(
        provider,
        provider != CPU,
        threads,
        stored + 4 * sum(map(math.prod, [x.dims for x in feeds] + [x.dims or () for x in outputs])),
        tuple(assumptions),
        feeds,
        outputs,
        repr((node.domain, node.op_type, attributes, [(x.data_type, *x.dims) for x in constants])),
        real_weights,
        found,
    )


def _declared(name: str, dtype: str, dims: Any) -> Any:
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return onnx.helper.make_tensor_value_info(name, kind, list(dims))


def _disguised(values: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
    """Keep only the sign, so that scales and variances stay valid. Lone values are settings."""
    is_whole = values.dtype.kind in "iu"
    is_setting = is_whole and values.itemsize >= 4 and values.size <= _LONGEST_SETTING
    if values.size <= 1 or values.dtype.kind in "OSU" or is_setting:
        return values
    if is_whole and values.itemsize == 8:  # indices, which must stay in their range
        return random.integers(values.min(), values.max() + 1, values.shape, values.dtype)
    if values.min() == values.max() == 0:  # such as zero points, which choose a faster kernel
        return values
    if is_whole or "int" in values.dtype.name or values.dtype == bool:
        top = 2 if values.dtype == bool else 8 if "4" in values.dtype.name else 64
        low = 0 if values.min() >= 0 else -top
        return random.integers(low, top, values.shape, np.int8).astype(values.dtype)
    drawn = random.random(values.shape, np.float32)
    return ((drawn + 0.5 if values.min() >= 0 else drawn - 0.5) / 8).astype(values.dtype)


def _wide(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(np.float64) if values.dtype.kind == "f" else values


def _tolerance(result: NDArray[np.float64], dtype: str, used: list[NDArray[Any]]) -> float:
    if "float" not in dtype:  # a value that came from floats may round either way
        return 1.0 if any(values.dtype.kind == "f" for values in used) and dtype != "bool" else 0.5
    rounding = max(
        float(np.finfo(x).eps)
        for x in (dtype, *(v.dtype.name for v in used if v.dtype.kind == "f"))
    )
    summed = max([1, *(max((*v.shape, v.size / max(result.size, 1))) for v in used)])
    scale = float(np.abs(result[np.isfinite(result)]).max(initial=1.0))
    return float(scale * (4 * rounding + 16 * min(rounding, 2**-23) * summed**0.5))
