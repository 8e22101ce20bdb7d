"""The device page, in both browsers, on traces as PyTorch writes them."""

import json

import pytest
from render.html.browsers import cut_off, number, one_browser

from kernlens.model.profile import Detail
from kernlens.readers.load import load
from kernlens.readers.request import Request

NAME = "<b>gemm</b>"


def trace(rank, compute_us):
    """Ten steps of 1 ms: a product, an all-reduce on another stream until 0.8 ms, then nothing."""
    events = []

    def add(category, name, start, length, pid, tid, **args):
        where = {"pid": pid, "tid": tid, "ts": 1e6 + start, "dur": length}
        events.append({"ph": "X", "cat": category, "name": name, "args": args} | where)

    for step in range(10):
        work = [("aten::mm", NAME, 0, compute_us, 7)]
        work.append(("nccl:all_reduce", "ncclKernel_AllReduce", compute_us, 800 - compute_us, 20))
        for at, (op, kernel, offset, length, stream) in enumerate(work):
            start, link = 1000 * step + offset, {"correlation": 2 * step + at + 1}
            add("cpu_op", op, start - 8, 7, 99, 1)
            add("cuda_runtime", "cudaLaunchKernel", start - 6, 4, 99, 1, **link)
            add("kernel", kernel, start, length, 0, stream, device=0, stream=stream, **link)
    add("cuda_runtime", "cudaDeviceSynchronize", 10_000, 900, 99, 1)
    info = {"rank": rank, "world_size": 2, "backend": "nccl"}
    devices = [{"id": 0, "name": "NVIDIA A100"}]
    return {"schemaVersion": 1, "deviceProperties": devices, "distributedInfo": info, "traceEvents": events}  # fmt: skip


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    for rank, compute_us in enumerate((300, 700)):
        (folder / f"rank-{rank}.json").write_text(json.dumps(trace(rank, compute_us)))
    return load([str(folder)], "job", Request(detail=Detail.ALL))


def test_ranks_stand_side_by_side_and_add_up_to_their_span(open_report, job):
    page = open_report(job, width=721)

    assert page.texts(".split") == ["rank 0 9.80 ms", "rank 1 (straggler) 9.80 ms"]
    assert page.each(".split:last-child .piece", "e.ariaLabel") == [
        "compute: 7.00 ms, 71.4%",
        "exposed communication: 1.00 ms, 10.2%",
        "idle: host launch: 1.80 ms, 18.4%",
    ]
    assert not any(cut_off(page))


@one_browser
def test_the_device_leads_and_the_hosts_waiting_is_not_ranked(open_report, job):
    page = open_report(job)

    assert page.text(".input .total") == "9.80 ms"
    assert "On the 2 devices, summed: 16.0 ms" in page.text(".input")
    assert "aten::mm 20 10.0 62.5%" in page.texts(".device-tables tr")
    page.click("#sites .switch button", "job (host)")
    assert page.text("#sites .waiting").startswith("Waiting takes 1.80 ms")
    assert page.texts("#sites .row .title")[-1].endswith("waiting")
    assert "Synchronize" not in page.text("#breakdown .steps")


def test_a_run_that_only_waits_longer_opens_with_its_span(run_kernlens, tmp_path):
    for name, pace in (("old.json", 1), ("new.json", 2)):
        made = trace(0, 300)
        for event in made["traceEvents"]:
            event["ts"] += (pace - 1) * 1000 * ((event["ts"] - 1e6 + 10) // 1000)
        (tmp_path / name).write_text(json.dumps(made))

    run = run_kernlens("report", "old.json", "new.json", "-o", "page.html", cwd=tmp_path)

    assert run.exit_code == 0, run.stderr
    assert ">1.92x<" in (tmp_path / "page.html").read_text()


def test_the_timeline_zooms_tells_and_opens_a_kernel(open_report, job):
    page = open_report(job)
    lanes = page.texts(".lanes p")
    (box,) = page.boxes("canvas")
    down = (22 + 26 * (lanes.index("rank 1 (straggler)") + 1.5)) / box["height"]

    page.hover("canvas", None, 2.3 / 9.8, down)
    assert page.texts("#tip p") == [NAME, "0.700 ms, from 2 ms", "aten::mm"]
    page.drag("canvas", (2 / 9.8, 0.5), (3 / 9.8, 0.5))
    assert number(page.text("#timeline output")) == pytest.approx(1, abs=0.03)
    row = f"e.getContext('2d').getImageData(0, {down} * e.height - 8, e.width, 1).data"
    (painted,) = page.each("canvas", f"{row}.filter((v, i) => i % 4 == 3 && v > 200).length")
    assert painted / box["width"] == pytest.approx(0.7, abs=0.04)
    page.press("+")
    assert number(page.text("#timeline output")) == pytest.approx(0.4, abs=0.02)
    page.click("canvas", None, 0.1, down)
    assert page.text("#sites .row").startswith(NAME)
    page.click("#timeline button", "Reset zoom")
    assert page.text("#timeline output") == "9.80 ms of 9.80 ms"
