"""The causes of slowness that ONNX Runtime's nodes show."""

from functools import partial

from kernlens.analysis.findings import steps, tensors
from kernlens.analysis.findings.run_costs import Rule
from kernlens.analysis.findings.tensors import Advice, Copy

_FLOAT64 = Advice("Export the model in float32, and give it float32 inputs.")
_WEIGHTS = Advice(
    "Store them in the type that the node computes in, or quantise so that the runtime can fuse "
    "the conversion into the node (MatMulInteger, MatMulNBits)."
)
_COPIES = {
    Copy.CAST: Advice(
        "Export the model in one type. The runtime itself adds casts around nodes that have no "
        "float16 kernel on the CPU."
    ),
    Copy.LAYOUT: Advice("Export the model in the layout that its ops take, which is NCHW."),
    Copy.JOIN: Advice("Join fewer or smaller tensors. For a cache, use one buffer of full size."),
    Copy.PLAIN: Advice("Keep neighbouring nodes on one execution provider."),
}

RULES: dict[str, Rule] = steps.RULES | {
    "float64": partial(tensors.float64, advice=_FLOAT64),
    "weight-conversion": partial(tensors.weight_conversion, advice=_WEIGHTS),
    "copy-overhead": partial(tensors.copy_overhead, advice=_COPIES),
}
