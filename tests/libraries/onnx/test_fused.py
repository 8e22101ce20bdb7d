import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

from kernlens.libraries.onnx.fused import outputs_of
from kernlens.libraries.reproducing.jobs import Unsupported

RANDOM = np.random.default_rng(0)


def floats(*dims):
    return RANDOM.uniform(-1, 1, dims).astype("f")


def whole(dtype, *dims):
    return np.array(RANDOM.integers(0, 60, dims), dtype)


CASES = [
    ("Gelu", [floats(3, 8)], {}),
    ("BiasGelu", [floats(3, 8), floats(8)], {}),
    ("FastGelu", [floats(3, 8), floats(8)], {}),
    ("QuickGelu", [floats(3, 8)], {"alpha": 1.0}),
    ("FusedMatMul", [floats(2, 3, 8), floats(2, 5, 8)], {"alpha": 0.25, "transB": 1}),
    ("FusedMatMul", [floats(8, 2, 3), floats(2, 8, 5)], {"transBatchA": 1, "transA": 1}),
    ("FusedGemm", [floats(3, 8), floats(5, 8), floats(5)], {"activation": "Tanh", "transB": 1}),
    ("FusedConv", [floats(1, 2, 5, 5), floats(3, 2, 3, 3), floats(3), floats(1, 3, 3, 3)], {"activation": "Relu"}),
    ("SkipLayerNormalization", [floats(1, 3, 8), floats(1, 3, 8), floats(8), None, floats(8)], {}),
    ("DynamicQuantizeMatMul", [floats(40, 300), whole("b", 300, 5), floats(5) / 99, whole("b", 5), floats(5)], {}),
    ("MatMulIntegerToFloat", [whole("B", 3, 8), whole("b", 8, 5), floats(1), floats(5) / 99, whole("B")], {}),
]  # fmt: skip


@pytest.mark.parametrize(("op", "inputs", "settings"), CASES, ids=[case[0] for case in CASES])
def test_the_reference_agrees_with_the_runtime(op, inputs, settings):
    names = ["" if x is None else f"x{place}" for place, x in enumerate(inputs)]
    given = {name: x for name, x in zip(names, inputs, strict=True) if name}
    node = helper.make_node(op, names, ["y"], domain="com.microsoft", **settings)
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in given.items()
    ]
    result = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "test", declared, [result])
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)

    (actual,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, given)

    np.testing.assert_allclose(actual, outputs_of(node, given)[0], atol=2e-5)


def test_another_op_has_no_reference():
    with pytest.raises(Unsupported, match="no reference"):
        outputs_of(helper.make_node("Conv", [], [], domain="com.microsoft.nchwc"), {})
