"""Nsight Systems, rocprof and trtexec, in the layouts that their versions write."""

import contextlib
import gzip
import json
import sqlite3

import pytest
from gpu_traces import device_ms, summary

import kernlens
from kernlens import KernlensError


def by_op(profile):
    totals = {}
    for site, cost in profile.pooled().items():
        totals[site.op] = round(totals.get(site.op, 0) + cost.total, 9)
    return totals


def database(path, tables):
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        for heading, rows in tables.items():
            db.execute(f"create table {heading}")
            marks = ",".join("?" * (heading.count(",") + 1))
            db.executemany(f"insert into {heading.partition('(')[0]} values ({marks})", rows)
    return path


@pytest.fixture
def export(tmp_path):
    """Two processes, which number their launches alike and each call their GPU 0."""
    first, second = ((1 << 48) + (process << 24) for process in (100, 101))
    work = "start, end, deviceId, streamId, correlationId, globalPid"
    strings = ["void gemm<float>(float*)", "cudaLaunchKernel_v7000", "my range"]
    strings += ["cudaGraphLaunch_v10000", "cudaMemcpyAsync_v3020"]
    tables = {
        "StringIds(id, value)": list(enumerate(strings, 1)),
        f"CUPTI_ACTIVITY_KIND_KERNEL({work}, demangledName)": [
            (10**6, 3 * 10**6, 0, 7, 5, first, 1),
            (10**6, 2 * 10**6, 0, 7, 5, second, 1),
        ],
        f"CUPTI_ACTIVITY_KIND_MEMCPY({work}, copyKind, srcKind, dstKind)": [
            (3 * 10**6, 3_500_000, 0, 7, 6, first, 1, 0, 2)
        ],
        f"CUPTI_ACTIVITY_KIND_GRAPH_TRACE({work}, graphId)": [
            (2 * 10**6, 6 * 10**6, 0, 7, 7, second, 2)
        ],
        "CUPTI_ACTIVITY_KIND_RUNTIME(start, end, globalTid, correlationId, nameId)": [
            (200, 300, first + 1, 5, 2),
            (200, 300, second + 1, 5, 2),
            (2000, 2100, first + 1, 6, 5),
            (2000, 2100, second + 1, 7, 4),
        ],
        "NVTX_EVENTS(start, end, eventType, text, textId, globalTid)": [
            (
                100,
                900,
                59,
                "aten::mm, seq = 3, op_id = 9, sizes = [[2, 3], [3, 4]]",
                None,
                first + 1,
            ),
            (100, 900, 59, None, 3, second + 1),
            (150, None, 34, "a mark", None, second + 1),
        ],
        "TARGET_INFO_GPU(id, name, computeMajor)": [(2, "NVIDIA L4", 8), (3, "NVIDIA L4", 8)],
        "TARGET_INFO_CUDA_DEVICE(gpuId, cudaId, pid)": [(2, 0, 100), (3, 0, 101)],
        "META_DATA_CAPTURE(name, value)": [("ENVIRONMENT_VARIABLE", "TOKEN=hunter2")],
    }
    return database(tmp_path / "odd name?.sqlite", tables)


def test_an_nsight_export_joins_on_the_process_too(export):
    host, gpu = summary(export)

    assert device_ms(export, "host_op") == {
        "aten::mm": 2,
        "my range": 1,
        "(graph launch)": 4,
        "(launched outside any op) (copies)": 0.5,
    }
    devices = [(one["name"], one["index"], one["busy_ms"]) for one in host["devices"]]
    assert devices == [("NVIDIA L4", "2", 2.5), ("NVIDIA L4", "3", 5)]
    assert "Memcpy HtoD (Pageable -> Device)" in {row["op"] for row in gpu["rows"]}
    assert "cudaLaunchKernel" in {row["op"] for row in host["rows"]}
    assert "--cuda-graph-trace=node" in host["warnings"][0]
    assert "hunter2" not in json.dumps([host, gpu])


def test_an_nsight_export_can_be_compressed_but_not_cut(export, load_text):
    whole = export.read_bytes()

    assert load_text(gzip.compress(whole)).companions[0].total_ms == 7.5
    with pytest.raises(KernlensError, match="its database is damaged"):
        load_text(whole[: len(whole) // 2])


def test_other_files_of_these_tools_get_the_command_that_converts_them(tmp_path, load_text):
    with pytest.raises(KernlensError, match=r"`nsys export --type sqlite \S+run.log`"):
        load_text(b"NVIDIA Tegra Profiler Report 2025@1@1\n\0\1")
    with pytest.raises(KernlensError, match="rocpd convert"):
        kernlens.load(database(tmp_path / "results.db", {"rocpd_string(id)": []}))
    with pytest.raises(KernlensError, match="no export of Nsight Systems"):
        kernlens.load(database(tmp_path / "shop.db", {"orders(id)": []}))


EPOCH = 1_700_000_000 * 10**9
KERNELS = [("scale(float*, int)", 0, 1_000_001), ("add(float*)", 1_500_000, 2_000_000)]
LAYOUTS = {
    "v1": ("Index,KernelName,gpu-id,queue-id,grd,wgr,DispatchNs,BeginNs,EndNs", '0,"{} [clone .kd]",2,0,256,64,1,{},{}'),
    "v2": ("Dispatch_ID,GPU_ID,Queue_ID,GRD,WGR,Kernel_Name,Start_Timestamp,End_Timestamp", '\n1,2,0,256,64,"{} (.kd)",{},{}'),
    "v3": ('"Kind","Agent_Id","Queue_Id","Kernel_Name","Start_Timestamp","End_Timestamp","Grid_Size_X"', '"KERNEL_DISPATCH","Agent 2",0,"{}",{},{},256'),
    "titled, with semicolons": ("my run\n\nKernel_Name;Agent_Id;Start_Timestamp;End_Timestamp", "{};2;{};{}"),
}  # fmt: skip
SUMS = '"Name","Calls","TotalDurationNs","AverageNs"\n"scale(float*, int)",4,2000000,500000\n'


def table(layout):
    header, row = LAYOUTS[layout]
    rows = (row.format(name, EPOCH + start, EPOCH + end) for name, start, end in KERNELS)
    return "\n".join([header, *rows, ""])


def results_json():
    size, symbols, dispatches = {"x": 1, "y": 1, "z": 1}, [], []
    for number, (name, start, end) in enumerate(KERNELS):
        symbols.append({"kernel_id": number, "formatted_kernel_name": name})
        info = {"agent_id": {"handle": 77}, "queue_id": {"handle": 1}, "kernel_id": number}
        info |= {"grid_size": size, "workgroup_size": size}
        dispatches.append({"start_timestamp": start, "end_timestamp": end, "dispatch_info": info})
    process = {"kernel_symbols": symbols, "buffer_records": {"kernel_dispatch": dispatches}}
    process["agents"] = [{"id": {"handle": 77}, "logical_node_id": 2}]
    return json.dumps({"rocprofiler-sdk-tool": [process]})


@pytest.mark.parametrize("layout", [*LAYOUTS, "json"])
def test_every_rocprof_layout_gives_the_same(load_text, layout):
    profile = load_text(results_json() if layout == "json" else table(layout))

    assert (profile.format, by_op(profile)) == ("rocprof", {"scale": 1.000001, "add": 0.5})
    (device,) = profile.runs[0].devices
    assert (device.name, device.span_ms, list(device.idle)) == ("GPU 2", 2, ["unknown"])
    assert profile.losses.count == 0


def test_rocprof_rows_that_are_damaged_are_counted_and_rounded_times_are_refused(load_text):
    text = table("v3")

    profile = load_text(text + '"KERNEL_DISPATCH","Agent 2",0,"x",9,1,256\n"KERNEL_DISPATCH","Ag')

    assert (profile.calls, [loss.line for loss in profile.losses.examples]) == (2, [4, 5])
    with pytest.raises(KernlensError, match="as a spreadsheet saves it"):
        load_text(text.replace(str(EPOCH), "1.7E+18"))
    with pytest.raises(KernlensError, match="--timestamp on"):
        load_text("Index,KernelName,gpu-id\n0,scale,2\n")


def test_rocprof_s_sums_are_read_but_never_added_to_their_trace(tmp_path):
    (tmp_path / "7_kernel_stats.csv").write_text(f"{SUMS}Total,4,2000000,\n")
    (tmp_path / "7_kernel_trace.csv").write_text(table("v3"))
    (tmp_path / "7_hip_api_stats.csv").write_text(SUMS.replace("scale(float*, int)", "hipMalloc"))

    sums = kernlens.load(tmp_path / "7_kernel_stats.csv")

    assert (sums.calls, by_op(sums)) == (4, {"scale": 2})
    assert kernlens.load(tmp_path).total_ms == pytest.approx(1.500001)


LAYERS = {
    "Reformatting CopyNode for Input Tensor 0 to /stem/Conv + /stem/Relu": 0.25,
    "/stem/Conv + /stem/Relu": 1.5,
    'PWN(Sigmoid_3, Mul_4) "5"': 0.125,
}
STAMP = "[11/18/2023-17:34:03] [I] "


def exported():
    entry = ', {{ "name" : "{}", "timeMs" : {}, "averageMs" : {}, "percentage" : 1 }}\n'
    entries = "".join(entry.format(name, 200 * ms, ms) for name, ms in LAYERS.items())
    return f'[\n  {{ "count" : 200 }}\n{entries}]\n'


def printed(heading, row):
    rows = [row.format(name, 200 * ms, ms) for name, ms in (LAYERS | {"Total": 1.875}).items()]
    lines = ["=== Profile (200 iterations ) ===", heading, *rows, "", "Done 1 2 3 4"]
    return "".join(f"{STAMP}{line}\n" for line in lines)


@pytest.mark.parametrize(
    "text",
    [
        exported(),
        f"fp16 build\n{exported()}",
        printed(
            "Time(ms)  Avg.(ms)  Median(ms)  Time(%)  Layer", " {1:.2f}  {2:.4f}  0.1  9.0  {0}"
        ),
        printed("Layer  Time (ms)  Avg. Time (ms)  Time %", "   {0}  {1:.2f}  {2:.4f}  9.0"),
        printed("Layer (ms) (ms) %", "{0} {1:.2f} {2:.4f} 9.0").replace("g Copy", "g\xa0Copy"),
    ],
    ids=["json", "titled", "name last", "name first", "no-break space"],
)
def test_trtexec_gives_one_mean_iteration(load_text, text):
    profile = load_text(text)

    assert (profile.format, profile.calls, profile.total_ms) == ("trtexec", 3, 1.875)
    assert (profile.warnings, profile.losses.count) == ([], 0)
    assert by_op(profile).items() > {"Reformat": 0.25, "Conv + Relu": 1.5}.items()
    rows = kernlens.summarize(profile, by="layer").rows
    assert {row["layer"]: row["total_ms"] for row in rows} == {
        "/stem/Conv": 1.75,
        "Sigmoid_3": 0.125,
    }


def test_a_cut_trtexec_profile_says_so_and_a_log_without_one_names_the_flag(load_text):
    cut = load_text(exported()[:-50])

    assert (cut.calls, cut.incomplete) == (2, True)
    assert "cut short" in cut.warnings[0]
    with pytest.raises(KernlensError, match="--dumpProfile"):
        load_text(f"&&&& RUNNING TensorRT.trtexec [TensorRT v8601] # trtexec\n{STAMP}Done\n")
