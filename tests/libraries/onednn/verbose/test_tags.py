import csv

import pytest

from kernlens.libraries.onednn.verbose import parse_primitive
from kernlens.libraries.onednn.verbose.tags import essence


def v0_tensor(name):
    return parse_primitive(f"reorder,jit:uni,undef,in:s8_{name} out:s8_x,num:1,4").tensors[0]


@pytest.mark.parametrize(
    ("name", "tag"),
    [
        ("nhwc", "acdb"),
        ("nCdhw16c", "aBcde16b"),
        ("gOIhw8i8o", "aBCde8c8b"),
        ("ldgoi", "abdec"),
        ("zzz", None),
    ],
)
def test_0x_names_become_tags(name, tag):
    assert v0_tensor(name).tag == tag


def test_every_0x_name_agrees_with_the_later_headers(shared):
    with (shared / "onednn/v0-format-map.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))

    assert len(rows) == 160
    for row in rows:
        tensor = v0_tensor(row["v0_format"])
        assert tensor.tag == (None if row["tag"] in ("-", "any") else row["tag"]), row
        assert tensor.flags == ("s8s8" in row["note"]), row


@pytest.mark.parametrize(
    ("first", "second", "dims", "same"),
    [
        ("acdb", "abcd", (2, 8, 1, 1), True),
        ("acdb", "acbd", (2, 1, 4, 1), True),
        ("acdb", "abcd", (2, 8, 4, 1), False),
        ("aBcd8b", "acdB8b", (2, 8, 4, 4), True),
        ("aBcd8b", "acdB8b", (2, 16, 4, 4), False),
        ("aBcd8b", "abcd", (2, 1, 4, 4), False),
    ],
)
def test_the_place_of_a_dimension_with_one_step_makes_no_difference(first, second, dims, same):
    assert (essence(first, dims) == essence(second, dims)) == same
