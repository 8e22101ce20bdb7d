"""The compiled scanner, the Python one and reading line by line must agree."""

import pickle
import random
from dataclasses import asdict, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scanning import WAYS, outcome, reading

import kernlens
from kernlens.libraries.onednn.log.kernels import ResizedKernel
from kernlens.readers.logs import scanner

TENSORS = "src:f32::blocked:ab::f0 wei:f32::blocked:ab::f0 dst:f32::blocked:ab::f0"
BODIES = [
    f"cpu,matmul,brg:avx2,undef,{TENSORS},,,#x64:64x32",
    f"cpu,matmul,ref:any,undef,{TENSORS},attr-scratchpad:user ,,m#n8k8",
    f"cpu,convolution,jit:avx2,forward_training,{TENSORS},,alg:convolution_direct,g#mb1_ic8oc8_iw5ow5kw1sw1dw0pw0",
    "cpu,reorder,jit:uni,undef,src:f32::blocked:ab::f0 dst:s8::blocked:ba::f0,,,#x#",
]
ODD_TIMES = ["1e3", "1E3", "00012", "1e-400", "1e+05", "2.", ".5", "0", "-1", "nan", "1,5", "0.1234567890123456789", "1" * 13, ""]  # fmt: skip

records = st.builds(
    lambda prefix, opening, stamp, operation, body, size, time: (
        f"{prefix}{opening}{stamp}{operation},{body.replace('#', str(size))},{time}"
    ),
    st.sampled_from(["", "", "", "[rank0]: "]),
    st.sampled_from(["onednn_verbose,v1,"] * 4 + ["dnnl_verbose,", "onednn_verbose,"]),
    st.sampled_from(["", "", "1690451200123.456055,", "1.69045e+12,"]),
    st.sampled_from(["primitive,exec"] * 3 + ["exec", "create:cache_miss", "create_nested:x"]),
    st.sampled_from(BODIES),
    st.sampled_from([0, 1, 2, 3, 10, 17, 23, 100]),
    st.floats(1e-7, 1e7).map("{:g}".format) | st.sampled_from(ODD_TIMES),
)
others = st.sampled_from(["", "step 3, loss 0.25", "onednn_verbose,v1,what,is this", "é"])


def test_the_scanner_is_compiled_here():
    assert scanner.IS_COMPILED, "run `python hatch_build.py`"


@given(st.lists(records | records | others, max_size=40), st.sampled_from(["\n", "\r\n"]))
def test_every_way_of_reading_gives_the_same_profile(tmp_path, lines, ending):
    (tmp_path / "run.log").write_bytes("".join(line + ending for line in lines).encode())

    first, *rest = (outcome(tmp_path / "run.log", way) for way in WAYS)

    assert rest == [first, first]


@pytest.mark.parametrize(
    ("time", "read"), [("1e3", 1000), ("1e+03", 1000), ("00012", None), ("1e-400", None)]
)
def test_an_odd_number_reads_the_same_on_every_path(time, read, load_text, either_path):
    line = f"onednn_verbose,exec,{BODIES[0].replace('#', '8')},"

    profile = load_text(f"{line}1\n" * 20 + f"{line}{time}\n" + f"{line}1\n" * 20)

    assert (profile.total_ms, profile.losses.count) == (40 + (read or 0), read is None)


def test_times_are_converted_as_float_converts_them():
    draw = random.Random(1)
    times = [f"{draw.lognormvariate(0, 5):.{draw.randint(1, 17)}g}" for _ in range(5000)]
    block = "".join(f"x,key,{time}\n" for time in times).encode()

    compiled, plain = (
        kind(True).scan(block, 1, b"x,", b"x,", lambda *_: 0)
        for kind in (scanner.Scanner, scanner.PythonScanner)
    )

    assert compiled == plain
    assert len(compiled[0]) < 50


def test_a_kernel_that_is_parsed_late_is_like_any_other(tmp_path):
    lines = (f"onednn_verbose,exec,{BODIES[1].replace('#', str(m))},1.5\n" for m in range(11, 20))
    (tmp_path / "run.log").write_text("".join(lines))
    with reading("compiled scanner"):
        late = list(kernlens.load(tmp_path / "run.log").pooled())[3]
    plain = list(kernlens.load(tmp_path / "run.log").pooled())[3]

    assert isinstance(late, ResizedKernel)
    assert late == plain and plain == late and hash(late) == hash(plain)
    assert asdict(pickle.loads(pickle.dumps(late))) == asdict(plain)
    assert asdict(replace(late, node="fc")) == asdict(replace(plain, node="fc"))


def test_an_error_in_the_classifier_passes_through_the_scanner():
    table = scanner.Scanner(False)

    with pytest.raises(ZeroDivisionError):
        table.scan(b"x,a,1\n", 1, b"x,", b"x,", lambda *_: 1 / 0)
    assert table.scan(b"x,a,1\n" * 2, 1, b"x,", b"x,", lambda *_: 0)[1] == 2
