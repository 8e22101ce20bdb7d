import pytest
from made_up import kernel

from kernlens.model.costs import EXEC_TIME
from kernlens.model.origins import Origin
from kernlens.model.profile import Profile, Run
from kernlens.model.steps import Steps


@pytest.fixture
def stepped():
    """Each launch maps a layer, or an (origin, kernel), to its ms in a step, or to (ms, calls)."""

    def make(label, *launches, pairs=False, **steps):
        runs = []
        for number, costs in enumerate(launches):
            run = Run()
            for where, cost in costs.items():
                if isinstance(where, str):
                    where = Origin(where, "Linear", "model.py", 7), kernel("8x8", op="aten::mm")
                ms, calls = cost if isinstance(cost, tuple) else (cost, 1)
                run.cost_from(*where).add_bulk(ms, calls)
                run.cost(EXEC_TIME, where[1]).add_bulk(ms, calls)
            total = run.total(EXEC_TIME)
            pair = f"pair {number}" if pairs else None
            run.steps = Steps(20, 2, total, p95_ms=1.2 * total, pair=pair, **steps)
            runs.append(run)
        return Profile(label, "torch-probe", [EXEC_TIME], runs)

    return make
