import pytest

from kernlens.libraries.reproducing.gaps import explain
from kernlens.libraries.reproducing.jobs import Loaded
from kernlens.libraries.reproducing.result import Result, Row
from kernlens.model.conditions import Conditions
from kernlens.model.profile import Run


@pytest.mark.parametrize(
    ("alone", "queued", "ending"),
    [
        (Result("ok", time_ms=9, disturbed=True), 0, "its threads waited for a core"),
        (Result("ok", time_ms=1, disturbed=True), 0.75, "waited for a core for 75% of its time"),
        (Result("ok", time_ms=1, cold_ms=3.5), 0, "are warm (with cold ones it takes 3.50 ms)"),
        (Result("ok", time_ms=1, cold_ms=9, disturbed=True), 0, "the machine's load may differ"),
        (Result("ok", time_ms=9), 0.75, "the machine's load may differ"),
    ],
)
def test_a_reason_is_given_only_for_the_direction_that_it_explains(alone, queued, ending):
    logged = Run(conditions=Conditions(run_queue_share=queued))

    assert explain(Row(None, 4, (), [alone]), logged, Loaded("2")).endswith(ending)


def test_close_times_need_no_reason():
    assert explain(Row(None, 4, (), [Result("ok", time_ms=3.2)]), Run(), Loaded("2")) is None
