import pytest

from kernlens.machine import Peak

PEAK = Peak({"f32": 100.0}, [(8 << 20, 80.0), (1 << 30, 10.0)], 15.0, 2)


@pytest.mark.parametrize(("among", "gb_per_s"), [(0, 160), (10 << 20, 160), (300 << 20, 15)])
def test_weights_that_other_ops_evict_come_from_memory(among, gb_per_s):
    least = PEAK.roofline(2e6, 4e6, "f32", None, among)

    assert least == (pytest.approx(4 / gb_per_s), "memory")
