import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernlens import KernlensError
from kernlens.collectors.onnx.inputs import prepare
from kernlens.collectors.onnx.shapes import parse_flags, resolve
from kernlens.collectors.onnx.signature import Input

TEXT = [Input("ids", "int64", ("batch", "length"), 50), Input("mask", "int64", ("batch", "length"))]


@pytest.mark.parametrize(
    ("flags", "registered", "shape"),
    [
        (["ids=2x16"], {}, (2, 16)),
        (["batch=2", "length=16"], {}, (2, 16)),
        ([], {"ids": (1, 128)}, (1, 128)),
        (["ids=2,16"], {"ids": (1, 128), "mask": (1, 128)}, (2, 16)),
        (["batch=8"], {"ids": (1, 128)}, (8, 128)),
    ],
)
def test_a_named_dimension_has_one_value_in_all_inputs(flags, registered, shape):
    assert resolve(TEXT, parse_flags(flags), registered) == {"ids": shape, "mask": shape}


@pytest.mark.parametrize(
    ("inputs", "flags", "message"),
    [
        (TEXT, ["batch=1"], r"(?s)ids \[1, length\]: length.*Pass --shape ids=1xN,"),
        ([Input("a", "float", ("", 3)), Input("b", "float", ("", 3))], ["a=2x3"], "axis 0 of b"),
        ([Input("a", "float", None)], [], "every dimension"),
        ([*TEXT, Input("c", "float", ("length",))], ["ids=1x4", "mask=1x5"], "--shape c=N"),
        (TEXT, ["idz=1x4"], r"no input 'idz'. Its inputs: ids \[batch, length\], mask"),
        (TEXT, ["ids=4"], "can't be 4"),
        ([Input("a", "float", (1, 3))], ["a=2x3"], "the model takes 1x3"),
        (TEXT, ["batch=1x2"], "is a dimension"),
        (TEXT, ["1x4"], "write it as NAME="),
        (TEXT, ["ids=1x-4"], "write it as NAME="),
        (TEXT, ["ids=1x4", "ids=1x5"], "two different shapes"),
        (TEXT, ["ids=999999x999999"], "Pass a smaller --shape"),
        ([Input("s", "sequence", None)], [], "can't feed"),
    ],
)
def test_a_shape_is_never_guessed(inputs, flags, message):
    with pytest.raises(KernlensError, match=message):
        prepare(inputs, parse_flags(flags), {}, None, 0)


@given(
    st.sampled_from(["x", "attention_mask", "position_ids", "token_type_ids"]),
    st.sampled_from(["float", "float16", "double", "int8", "uint8", "int32", "uint64", "bool"]),
    st.lists(st.integers(0, 5), max_size=3).map(tuple),
    st.none() | st.integers(1, 1000),
    st.integers(0, 99),
)
def test_values_fit_their_type_shape_and_table_and_follow_the_seed(name, kind, shape, rows, seed):
    one = Input(name, kind, shape, rows)

    first, again = (prepare([one], {}, {}, None, seed).tensors[name] for _ in range(2))

    assert (first.shape, first.dtype) == (shape, np.dtype("float32" if kind == "float" else kind))
    assert np.array_equal(first, again)
    if rows and kind != "bool":
        assert ((first >= 0) & (first < rows)).all()


def test_text_inputs_get_tokens_a_full_mask_and_another_seed_gets_others():
    first, second = (prepare(TEXT, {"ids": (1, 64)}, {}, None, seed) for seed in (0, 1))

    assert len(np.unique(first.tensors["ids"])) > 20
    assert not np.array_equal(first.tensors["ids"], second.tensors["ids"])
    assert first.tensors["mask"].all()
    assert (first.description, first.warnings) == ("ids 1x64, mask 1x64 (seed 0)", [])


def test_an_integer_of_unknown_use_is_reported():
    feed = prepare([Input("k", "int64", (1,))], {}, {}, None, 0)

    assert feed.tensors["k"].tolist() == [1]
    assert "Input k (int64) was filled with ones" in feed.warnings[0]


def test_a_file_gives_values_and_shapes_and_the_rest_is_made_up(tmp_path):
    np.savez(tmp_path / "in.npz", ids=np.array([[3, 1, 4]], np.int32))

    feed = prepare(TEXT, {}, {"ids": (1, 128)}, tmp_path / "in.npz", 0)

    assert (feed.tensors["ids"].tolist(), feed.tensors["ids"].dtype) == ([[3, 1, 4]], np.int64)
    assert feed.description == "ids 1x3, mask 1x3 (ids from in.npz; seed 0)"


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": [[1]]}, "holds arr_0, but the model's inputs are ids, mask"),
        ({"ids": [[0.5, 1]]}, "does not fit the model's int64"),
        ({"ids": [[1, 2, 3]]}, "but --shape says 1x2"),
        ({"ids": np.array([{}], object)}, "cannot read its arrays"),
        (None, "not an .npz file"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(tmp_path, arrays, message):
    path = tmp_path / "in.npz"
    np.savez(path, **arrays) if arrays else path.write_text("1,2")

    with pytest.raises(KernlensError, match=message):
        prepare(TEXT, {"ids": (1, 2)}, {}, path, 0)
