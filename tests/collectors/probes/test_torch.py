import json
import shutil
import socket
import subprocess
import sys

import pytest

from kernlens.model.steps import OUTSIDE

BOTH_LAYERS = {"up": 1, "down": 1}


@pytest.fixture(scope="module")
def cnn(profiled, fixtures):
    return profiled(fixtures / "workloads/models/tiny_cnn.py", "30")


def test_every_op_has_its_layer_and_line(cnn):
    steps = cnn.run.steps

    assert cnn.profile.format == "torch-probe"
    assert steps.count + steps.warmup == 30
    assert (steps.inputs, steps.outputs) == (["f32[4x3x32x32]"], ["f32[4x100]"])
    assert cnn.calls("aten::conv2d") == {"stem": 1} | {f"blocks.{n}.conv": 1 for n in range(3)}
    assert cnn.calls("aten::argmax") == {None: 1}
    assert cnn.sources("aten::add") == {"return torch.relu(x + y)"}
    assert cnn.sources("aten::argmax") == {"labels = model(images).argmax(dim=1)"}


def test_the_first_screen_gives_the_step_then_the_layers(cnn):
    assert " ms a step, " in cnn.stdout.splitlines()[0]
    assert cnn.stdout.index("Sequential") < cnn.stdout.index("4x32x32x32, 32x32x3x3")
    assert cnn.stderr.splitlines()[1] == "Saved in run."  # after the script's one line


def test_an_op_has_all_that_running_it_again_takes(cnn):
    (conv,) = (s for s in cnn.run.inclusive if s.op == "aten::conv2d" and s.shape[:4] == "4x3x")

    image, weights, _, stride, padding, *_ = conv.problem.inputs

    assert (image.type, image.dims, image.strides) == ("f32", (4, 3, 32, 32), (3072, 1024, 32, 1))
    assert (weights.dims, stride.value, padding.value) == ((32, 3, 3, 3), "[1, 1]", "[1, 1]")
    assert (cnn.run.threads, cnn.run.interpreter) == (1, sys.executable)


def test_library_calls_stand_under_their_op(cnn):
    asked = {
        (part.format, site.op, origin.host_op, origin.layer)
        for part in cnn.profile.companions
        for origin, site, _ in part.runs[0].by_origin(part.metric)
    }

    assert ("onednn", "convolution", "aten::mkldnn_convolution", "blocks.1.conv") in asked
    assert {layer for *_, layer in asked if layer == "head"} == {"head"}
    assert "verbose" not in cnn.stderr.lower()


def test_training_is_seen_whole_and_gives_the_same_result(profiled):
    run = profiled("train.py")
    bare = subprocess.run([sys.executable, "train.py"], cwd=run.folder.parent, capture_output=True)

    assert run.stderr.splitlines()[0] == bare.stdout.decode().strip()
    assert (run.run.steps.name, run.run.conditions.trains) == ("AdamW.step", True)
    assert run.calls("aten::addmm") == BOTH_LAYERS
    assert run.calls("aten::mm") == {"up": 1, "down": 2}  # the input needs no gradient
    assert run.calls("aten::addcdiv_") == {"(optimizer)": 4}
    assert run.calls("aten::_log_softmax") == {"(CrossEntropyLoss)": 1}
    loading = [origin for origin in run.run.origins if origin.layer_type == "DataLoader"]
    assert "time.sleep(0.002)" in run.sources(OUTSIDE)
    assert loading
    assert "other-loops" not in run.kinds


def test_generate_has_a_step_for_each_token_and_shows_a_usual_one(profiled):
    run = profiled("generate.py")

    assert run.run.steps.count + run.run.steps.warmup == 28
    assert run.calls("aten::mm") == {"lm_head": 1}
    products = [site.shape for site in run.run.inclusive if site.op == "aten::addmm"]
    assert products
    assert not any("17x" in shape for shape in products)  # the prompt's length
    (head,) = (o for o, sites in run.run.origins.items() for s in sites if s.op == "aten::mm")
    assert head.line.startswith("modeling_gpt2.py:")
    assert (head.caller[0].rpartition("/")[2], head.caller[1]) == ("generate.py", 9)


def test_compiled_code_is_compiled_once_and_unbroken(profiled):
    run = profiled("compiled.py")

    assert "graphs: 2, breaks: 0" in run.stderr
    assert run.calls("aten::addmm") == {"Net_compiled": 2, "scores": 1}
    assert run.run.conditions.recompilations == []


@pytest.mark.parametrize("way", ["scripted", "forward", "worker"])
def test_each_way_to_call_a_model_gives_its_layers(profiled, way):
    run = profiled("ways.py", way)

    assert run.run.steps.count + run.run.steps.warmup == 25
    assert run.calls("aten::addmm") == BOTH_LAYERS
    assert run.calls("aten::tanh") == {"": 1}
    assert "ERROR" not in run.stderr


def test_a_step_is_the_whole_cycle_of_several_models(profiled):
    run = profiled("-m", "ways", "two_models")

    assert run.calls("aten::addmm") == {"Net.up": 1, "Net.down": 1, "Head.score": 3}
    assert "other-loops" not in run.kinds


def test_a_step_ends_with_the_last_optimizer_so_each_model_has_its_backward(profiled):
    run = profiled("ways.py", "two_optimizers")

    assert run.calls("aten::mm") == {"Net.up": 1, "Net.down": 2, "Head.score": 3}
    assert "other-loops" not in run.kinds


@pytest.mark.slow
def test_a_backward_op_whose_forward_was_in_another_step_blames_no_layer(profiled):
    run = profiled("ways.py", "two_optimizers", options=("--step", "learn"))

    assert run.calls("aten::mm") == {"(backward)": 3, "Head.score": 3}


def test_one_call_is_one_cold_step(profiled):
    run = profiled("ways.py", "once", options=("--format", "json"))

    steps = json.loads(run.stdout)["profiles"][0]["steps"]

    assert (steps["count"], steps["warmup"], steps["cold"]) == (1, 0, True)
    assert run.calls("aten::addmm") == BOTH_LAYERS


def test_a_function_can_be_the_step(profiled):
    run = profiled("ways.py", "functions", options=("--step", "product"))

    assert run.run.steps.count + run.run.steps.warmup == 25
    assert run.sources("aten::mm") == {"return (x @ x.T).relu()"}


def test_a_layer_can_start_the_step(profiled):
    run = profiled("ways.py", "two_models", options=("--step", "down", "--steps", "10"))

    assert run.run.steps.name == "down"
    assert 10 <= run.run.steps.count < 20
    assert run.calls("aten::addmm") == {"Net.up": 1, "Net.down": 1, "Head.score": 3}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
@pytest.mark.parametrize(("way", "options"), [("two_models", ("--step", "down")), ("epochs", ())])
def test_a_range_across_steps_writes_into_no_freed_trace(profiled, tmp_path, way, options):
    log = tmp_path / "memcheck.log"
    words = ("--undef-value-errors=no", f"--log-file={log}", sys.executable, "ways.py", way)

    run = profiled(*words, python="valgrind", options=(*options, "--steps", "10"))

    assert run.calls("aten::addmm")
    assert "ERROR SUMMARY" in log.read_text()
    assert "Invalid write" not in log.read_text()


def test_an_error_in_a_traced_layer_stays_the_scripts_own(profiled):
    run = profiled("ways.py", "crashes", exit_code=2)

    assert run.stderr.count("Traceback") == run.stderr.count("error:") == 1
    assert "shapes cannot be multiplied" in run.stderr
    assert run.calls("aten::addmm") == BOTH_LAYERS


def test_the_scripts_own_profiler_comes_first(profiled):
    run = profiled("ways.py", "own_profiler")

    assert "products: 10" in run.stderr
    assert "own-profiler" in run.kinds
    assert run.calls("aten::addmm") == BOTH_LAYERS


def test_a_killed_script_keeps_its_steps(profiled):
    run = profiled("ways.py", "killed", exit_code=2)

    assert run.stderr.count("error:") == 1
    assert "What it recorded is kept in run." in run.stderr
    assert run.calls("aten::addmm") == BOTH_LAYERS
    assert run.profile.incomplete


def test_ranks_are_averaged_and_ended_together(profiled):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = ("-m", "torch.distributed.run", "--nproc-per-node", "2")
    address = ("--master-addr", "127.0.0.1", "--master-port", port)

    run = profiled(*launcher, *address, "ranks.py", options=("--steps", "12"))

    assert run.run.processes == 2
    assert run.calls("aten::addmm") == {"module.up": 1, "module.down": 1}
    assert sum(run.calls("c10d::allreduce_").values()) == 1
    assert "Traceback" not in run.stderr
