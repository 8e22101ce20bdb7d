import pytest
from verbose_lines import DIALECTS, KINDS, body, conv, matmul, md

from kernlens.libraries.onednn.verbose import parse_primitive


@pytest.mark.parametrize(
    ("text", "flops"),
    [
        (conv(), 2 * 3 * 10 * 7 * 7 * 6 * 3 * 3),
        (DIALECTS["0.x convolution"][0], 2 * 3 * 10 * 7 * 7 * 6 * 3 * 3),
        (conv("attr-post-ops:dw:k3s2p1"), 2 * 3 * 10 * (7 * 7 * 6 * 9 + 4 * 4 * 9)),
        (KINDS["deconvolution"][0], 2 * 3 * 6 * 5 * (10 // 2) * 3),
        (KINDS["inner_product"][0], 2 * 3 * 60 * 10),
        (KINDS["matmul"][0], 2 * 3 * 5 * 12 * 7),
        (matmul(problem="1x5x12:4x12x7", tag="abc"), 2 * 4 * 5 * 12 * 7),
        (matmul().replace("matmul,ref:any", "gemm_api,"), 2 * 5 * 12 * 7),
        (matmul(problem="*x12:12x7"), None),
        (matmul().replace("blocked:ab", "sparse:csr", 1), None),
        (KINDS["softmax"][0], None),
    ],
)
def test_flops(text, flops):
    assert parse_primitive(text).flops == flops


@pytest.mark.parametrize(
    ("text", "size"),
    [
        (KINDS["reorder"][0], 3 * 6 * 81 * (4 + 1)),
        (KINDS["reorder"][0].replace("s8", "u4"), 3 * 6 * 81 * 4.5),
        (KINDS["eltwise"][0], 2 * 60 * 4),
        (KINDS["batch_normalization"][0], 3 * (3 * 6 * 81) * 4),
        (KINDS["pooling"][0], 3 * 6 * (81 + 49) * 4),
        (KINDS["binary"][0], (60 + 12 + 60) * 4),
        (KINDS["concat"][0], 2 * 75 * 4),
        (KINDS["prelu"][0], (2 * 60 + 12) * 4),
        (matmul(), (60 + 84 + 35) * 4),
        (DIALECTS["0.x pooling"][0], None),
        (DIALECTS["0.x sum"][0], None),
        (KINDS["eltwise"][0].replace("f32", "f6_e3m2"), None),
    ],
)
def test_bytes_moved(text, size):
    assert parse_primitive(text).bytes_moved == size


def test_a_broadcast_source_is_read_once():
    tensors = [md("src", "ab", end="0x1:f0"), md("dst", "ab")]

    assert parse_primitive(body("reorder", "undef", tensors, "", "6x9")).bytes_moved == 4 * (9 + 54)
