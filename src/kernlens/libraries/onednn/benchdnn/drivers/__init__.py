"""For each kind of primitive: its driver, and what adds that driver's own flags to a flags."""

from collections.abc import Callable

from kernlens.libraries.onednn.benchdnn.drivers import (
    layers,
    normalizations,
    rnn,
    undirected,
    weighted,
)
from kernlens.libraries.onednn.benchdnn.flags import Flags

DRIVERS: dict[str, tuple[str, Callable[[Flags], None]]] = {
    "convolution": ("conv", weighted.add_weighted),
    "deconvolution": ("deconv", weighted.add_weighted),
    "inner_product": ("ip", weighted.add_weighted),
    "matmul": ("matmul", weighted.add_matmul),
    "reorder": ("reorder", undirected.add_reorder),
    "pooling": ("pool", layers.add_pooling),
    "batch_normalization": ("bnorm", normalizations.add_batch_normalization),
    "layer_normalization": ("lnorm", normalizations.add_layer_normalization),
    "group_normalization": ("gnorm", normalizations.add_gnorm),
    "lrn": ("lrn", normalizations.add_lrn),
    "eltwise": ("eltwise", layers.add_eltwise),
    "binary": ("binary", undirected.add_binary),
    "softmax": ("softmax", layers.add_softmax),
    "sum": ("sum", undirected.add_sum),
    "concat": ("concat", undirected.add_concat),
    "shuffle": ("shuffle", layers.add_shuffle),
    "resampling": ("resampling", layers.add_resampling),
    "reduction": ("reduction", undirected.add_reduction),
    "prelu": ("prelu", layers.add_prelu),
    "rnn": ("rnn", rnn.add_rnn),
}
