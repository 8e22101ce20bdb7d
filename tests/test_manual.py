"""Runs the manual's commands, and checks the output that it shows for stored inputs."""

import gzip
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```\n", re.MULTILINE | re.DOTALL)
REPEATABLE = re.compile(
    r"kernlens (summary|stat|compare|benchdnn) [^\n]*(examples/|tests/|\.json|_verbose)[^\n]*\n"
)
TOOLS = {"sampling.md": ["cc", "perf"], "valgrind.md": ["gcc", "valgrind"], "repro.md": ["g++"]}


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


def lay_out(page, folder, fixtures):
    """Give the page the project's files, and those that it calls the reader's own."""
    for name in ("examples", "tests"):
        (folder / name).symlink_to(ROOT / name)
    (folder / "infer.py").write_text(
        f"print('END OF WARMUP'); print(open({str(ROOT / 'examples/resnet-old.log')!r}).read())"
    )
    shutil.copy(fixtures / "traces/torch_resnet.json", folder / "trace.json")
    (folder / "profile.json").write_bytes(
        gzip.decompress((fixtures / "traces/ort_minilm.json.gz").read_bytes())
    )
    if page.name == "onnx.md":
        from huggingface_hub import hf_hub_download

        try:
            (folder / "model.onnx").symlink_to(
                hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
            )
        except OSError as error:
            pytest.skip(f"can't download the model: {error}")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(blocks(page))], ids=lambda page: page.name
)
def test_the_commands_run(page, tmp_path, fixtures):
    if missing := [tool for tool in TOOLS.get(page.name, []) if not shutil.which(tool)]:
        pytest.skip(f"needs {', '.join(missing)}")
    lay_out(page, tmp_path, fixtures)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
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
