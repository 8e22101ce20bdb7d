"""What a oneDNN verbose line means, in every dialect from MKL-DNN 0.x on."""

from kernlens.libraries.onednn.verbose.attributes import Attributes, Quantization
from kernlens.libraries.onednn.verbose.grammar import RUNTIME, Dims, Incomplete, MalformedLine
from kernlens.libraries.onednn.verbose.meaning import Difference, differences, problem_key
from kernlens.libraries.onednn.verbose.modern import Modernized, modernize
from kernlens.libraries.onednn.verbose.parse import parse_primitive
from kernlens.libraries.onednn.verbose.post_ops import PostOp
from kernlens.libraries.onednn.verbose.primitive import Primitive
from kernlens.libraries.onednn.verbose.problems import Problem, RnnSizes, Window
from kernlens.libraries.onednn.verbose.tensors import TYPE_BITS, Tensor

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
