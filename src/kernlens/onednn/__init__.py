"""What a oneDNN verbose line means, in every dialect from MKL-DNN 0.x on."""

from kernlens.onednn.attributes import Attributes, Quantization
from kernlens.onednn.grammar import RUNTIME, Dims, Incomplete, MalformedLine
from kernlens.onednn.meaning import Difference, differences, problem_key
from kernlens.onednn.modern import Modernized, modernize
from kernlens.onednn.parse import parse_primitive
from kernlens.onednn.post_ops import PostOp
from kernlens.onednn.primitive import Primitive
from kernlens.onednn.problems import Problem, RnnSizes, Window
from kernlens.onednn.tensors import TYPE_BITS, Tensor

__all__ = [
    "RUNTIME",
    "TYPE_BITS",
    "Attributes",
    "Difference",
    "Dims",
    "Incomplete",
    "MalformedLine",
    "Modernized",
    "PostOp",
    "Primitive",
    "Problem",
    "Quantization",
    "RnnSizes",
    "Tensor",
    "Window",
    "differences",
    "modernize",
    "parse_primitive",
    "problem_key",
]
