"""What a release has promised: commands, flags, JSON and CSV fields, kernel ids and the API.

`public_surface.json` only grows. At a release, UPDATE_SURFACE=1 adds what is new to it.
"""

import inspect
import json
import os
from pathlib import Path

import click
import pytest

import kernlens
from kernlens.cli.main import cli

FROZEN = Path(__file__).with_name("public_surface.json")
FIXTURES = Path(__file__).with_name("fixtures")
LAUNCHES = "-f old:onednn/base_a.log -f old:onednn/base_b.log -f new:onednn/sse41.log -f new:onednn/busy_a.log"
COMMANDS = [
    "summary onednn/train.log --by kernel",
    "summary onednn/sse41.log --top 1",
    "summary cases/onednn3-graph-wraps-primitives.log",
    "summary traces/torch_resnet.json --by kernel",
    "summary traces/ort_minilm.json.gz --by kernel",
    "summary cases/mkl-mixed-units.log --by kernel",
    "summary cases/openvino-pc-milliseconds.log --by kernel",
    "summary cases/ggml-vulkan-new.log --by kernel",
    "summary cases/torch-profiler-table.log --by kernel",
    "summary cases/zendnn-prof.log --by kernel",
    "summary perf/resnet_jit.txt.gz perf/resnet_jit.onednn.log",
    "summary cachegrind/v3.27_sim.out perf/cnn.txt",
    "stat onednn/base_a.log --top 3",
    "compare onednn/base_a.log onednn/sse41.log --fail-on 500",
    f"compare {LAUNCHES} --fail-on 5000",
    "compare cachegrind/v3.27_sim.out cachegrind/v3.27_sim_row_order.out",
    "annotate cachegrind/v3.27_sim.out perf/cnn.txt --source-dir workloads",
    "benchdnn onednn/base_a.log",
    "replay onednn/base_a.log --op reorder --top 1 --lib 3.12.1 --repeat 1 --check-bounds",
    "doctor",
]
WITH_CSV = [COMMANDS[0], COMMANDS[11], COMMANDS[12], COMMANDS[13], COMMANDS[16]]


def require_kept(name, present):
    frozen = json.loads(FROZEN.read_text())
    if os.environ.get("UPDATE_SURFACE"):
        frozen[name] = sorted({*frozen.get(name, []), *present})
        FROZEN.write_text(json.dumps(frozen, indent=0, sort_keys=True) + "\n")
    assert frozen[name]
    assert sorted(set(frozen[name]) - set(present)) == []


def fields(value, path=""):
    """Yield the path of every field, and each kernel's id."""
    if isinstance(value, list):
        for item in value:
            yield from fields(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key == "id" and path == ".profiles[].rows[]" and value.get("calls"):
                yield f"id {item}"
            if key != "facts":  # text for people
                yield from fields(item, f"{path}.{key}")


def test_commands_flags_and_their_choices():
    context, present = click.Context(cli), []
    for name in cli.list_commands(context):
        for option in cli.get_command(context, name).params:
            if isinstance(option, click.Option):
                for flag in (*option.opts, *option.secondary_opts):
                    present.append(f"{name} {flag}")
                    present += [f"{name} {flag} {c}" for c in getattr(option.type, "choices", ())]

    require_kept("flags", present)


def test_the_api():
    present = list(kernlens.__all__)
    for function in (kernlens.load, kernlens.summarize, kernlens.compare):
        for place, given in enumerate(inspect.signature(function).parameters.values()):
            present.append(f"{function.__name__} {place} {given.replace(annotation=given.empty)}")
    profile = kernlens.load(FIXTURES / "onednn/base_a.log")
    present += [
        f"Profile.{n}" for n in ("label", "format", "calls", "total_ms") if getattr(profile, n)
    ]
    for name, result in (
        ("summarize", kernlens.summarize(profile)),
        ("compare", kernlens.compare(profile, profile)),
    ):
        present += [*fields(result.rows, f"{name}.rows"), *fields(result.to_dict(), name)]

    require_kept("api", present)


@pytest.mark.parametrize("command", COMMANDS)
def test_json_fields_and_kernel_ids(command, run_kernlens):
    result = run_kernlens(*command.split(), "--format", "json", cwd=FIXTURES)

    require_kept(command, list(fields(result.json)))


@pytest.mark.parametrize("command", WITH_CSV)
def test_csv_columns(command, run_kernlens):
    result = run_kernlens(*command.split(), "--format", "csv", cwd=FIXTURES)

    require_kept(f"{command} --format csv", result.stdout.partition("\n")[0].split(","))
