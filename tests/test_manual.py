"""Runs the manual's commands, and checks the output that it shows for stored inputs."""

import gzip
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from huggingface_hub import hf_hub_download

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```\n", re.MULTILINE | re.DOTALL)
REPEATABLE = re.compile(
    r"kernlens (summary|stat|compare|benchdnn) [^\n]*(examples/|tests/|\.json|_verbose)[^\n]*\n"
)
TOOLS = {"sampling.md": ["cc", "perf"], "valgrind.md": ["gcc", "valgrind"], "repro.md": ["g++"]}
LOGS = f"print('END OF WARMUP'); print(open({str(ROOT / 'examples/resnet-old.log')!r}).read())"
INFERS = """
import numpy, onnxruntime
session = onnxruntime.InferenceSession("sine.onnx")
for _ in range(200):
    session.run(None, {"input_ids": numpy.ones((64, 128), "float32")})
"""
# Experiments take minutes, so each gets the least that it can do with. That may not pass a gate.
SHORTENED = f"""#!/bin/sh
command=$1; shift
case "$command $*" in
  tune*) set -- --only denormals --max-time 60 "$@" ;;
  ab* | *.onnx*.onnx* | *--optimization*--optimization*) set -- --launches 2 "$@" ;;
esac
[ "$command" != ab ] || set -- --steps 6 "$@"
"{sys.executable}" -m kernlens "$command" "$@"
status=$?
case "$status $*" in 1*--fail-on*) exit 0 ;; *) exit $status ;; esac
"""


def blocks(page):
    """Yield each block's language and code, and the output shown right under it."""
    text = page.read_text()
    fences = list(FENCE.finditer(text))
    for fence, following in zip(fences, [*fences[1:], None], strict=False):
        shown = (
            following
            and following[1] in ("", "text")
            and not text[fence.end() : following.start()].strip()
        )
        if fence[1] == "sh" or (fence[1] == "python" and "import kernlens" in fence[2]):
            yield fence[1], fence[2], following[2] if shown else ""


def save_model(path, name, rank):
    shape = [f"d{n}" for n in range(rank)]
    x, y = (onnx.helper.make_tensor_value_info(one, 1, shape) for one in (name, "y"))
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Sin", [name], ["y"], "sine")], "g", [x], [y]
    )
    path.parent.mkdir(exist_ok=True)
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), path)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def lay_out(page, folder, fixtures):
    """Give the page the project's files, and those that it calls the reader's own."""
    for name in ("examples", "tests"):
        (folder / name).symlink_to(ROOT / name)
    shutil.copy(fixtures / "traces/torch_resnet.json", folder / "trace.json")
    (folder / "profile.json").write_bytes(
        gzip.decompress((fixtures / "traces/ort_minilm.json.gz").read_bytes())
    )
    save_model(folder / "sine.onnx", "input_ids", 2)
    save_model(folder / "onnx-models/adv_inception_v3_Opset17.onnx", "x", 4)
    if page.name == "recordings.md":
        write(folder / "infer.py", LOGS)
    else:
        for name in ("infer", "old", "new", "old/infer", "new/infer", "base/infer"):
            write(folder / f"{name}.py", INFERS)
    for name in ("venv-old/bin/python", "venv-new/bin/python"):
        write(folder / name, f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    for name in ("llama-bench", "Rscript"):
        write(folder / "bin" / name, f"#!{sys.executable}\nsum(range(10**7))\n")
    write(folder / "bin/kernlens", SHORTENED)
    if page.name != "onnx.md":
        (folder / "model.onnx").symlink_to("sine.onnx")
        return
    try:
        for name in ("model.onnx", "model_quantized.onnx"):
            (folder / name).symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}"))
    except OSError as error:
        pytest.skip(f"can't download the model: {error}")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(blocks(page))], ids=lambda page: page.name
)
def test_the_commands_run(page, tmp_path, fixtures):
    if missing := [tool for tool in TOOLS.get(page.name, []) if not shutil.which(tool)]:
        pytest.skip(f"needs {', '.join(missing)}")
    lay_out(page, tmp_path, fixtures)
    path = os.pathsep.join(
        [str(tmp_path / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    env = os.environ | {"PATH": path, "COLUMNS": "80"}

    for language, code, shown in blocks(page):
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, input=""
        )

        assert done.returncode == 0, code + done.stdout + done.stderr
        if REPEATABLE.fullmatch(code):
            printed = (done.stdout + done.stderr).splitlines()
            stale = [
                line for line in shown.splitlines() if line.strip() != "..." and line not in printed
            ]
            assert not stale, code + done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_is_in_a_block_that_runs(page):
    others = [code for language, code in FENCE.findall(page.read_text()) if language != "sh"]

    assert not re.findall(r"^(?:\$ )?kernlens [a-z]+ .*", "".join(others), re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text())
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ]
