"""The Action's script: check out the base, run `kernlens ab`, and write the job summary."""

import os
import shlex
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

NAMES = ("COMMAND", "SETUP", "BASE", "FAIL_ON", "STRICT", "MAX_TIME", "ARGS")
# Taken out, so that names this common don't reach the user's program.
INPUTS = {name: os.environ.pop(name, "").strip() for name in NAMES}
COULD_NOT = 2


class Failure(Exception):
    pass


def git(*words: str) -> str:
    done = subprocess.run(["git", *words], capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"git {shlex.join(words)} failed:\n{done.stderr}")
    return done.stdout.strip()


def base_commit() -> str:
    if not INPUTS["BASE"]:
        raise Failure("This event has no pull request. Name a commit in the input `base`.")
    try:
        return git("rev-parse", "--verify", "--end-of-options", f"{INPUTS['BASE']}^{{commit}}")
    except Failure:  # actions/checkout fetches only one commit
        shallow = git("rev-parse", "--is-shallow-repository") == "true"
        git("fetch", *(["--depth=1"] if shallow else []), "--", "origin", INPUTS["BASE"])
        return git("rev-parse", "FETCH_HEAD^{commit}")


def command_in(tree: Path) -> str:
    """The tree's own code comes first, or both sides would import the installed copy."""
    paths = [str(path) for path in (tree, tree / "src") if path.is_dir()]
    search = os.pathsep.join(filter(None, (*paths, os.environ.get("PYTHONPATH"))))
    script = f"cd {shlex.quote(str(tree))}\n{INPUTS['COMMAND']}"
    return shlex.join([f"PYTHONPATH={search}", "bash", "-ec", script])


def compare(trees: list[Path], recordings: Path) -> tuple[int, str]:
    for tree in trees if INPUTS["SETUP"] else ():
        if status := subprocess.run(["bash", "-ec", INPUTS["SETUP"]], cwd=tree).returncode:
            raise Failure(f"The setup command exited with status {status} in {tree}.")
    words = ["ab", "--with", "auto", *map(command_in, trees), "-o", str(recordings)]
    words += ["--format", "markdown", "--max-time", INPUTS["MAX_TIME"]]
    words += ["--fail-on", INPUTS["FAIL_ON"]] if INPUTS["FAIL_ON"] else []
    words += ["--strict"] if INPUTS["STRICT"].lower() == "true" else []
    command = [sys.executable, "-P", "-m", "kernlens", *words, *shlex.split(INPUTS["ARGS"])]
    last: list[str] = []
    with tempfile.TemporaryFile("w+", encoding="utf-8") as result:
        with subprocess.Popen(command, stdout=result, stderr=subprocess.PIPE) as child:
            for raw in child.stderr:
                line = raw.decode(errors="replace")
                print(line, end="", file=sys.stderr, flush=True)
                last = [line] if line.lower().startswith("error: ") else [*last[-30:], line]
        result.seek(0)
        if child.returncode not in (0, 1):
            raise Failure("".join(last))
        return child.returncode, result.read()


def append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(f"{text}\n")


def main() -> int:
    folder = Path(tempfile.mkdtemp(prefix="kernlens-", dir=os.environ["RUNNER_TEMP"]))
    base, recordings = folder / "base", folder / "recordings"
    try:
        if not INPUTS["COMMAND"]:  # the runner does not enforce `required`
            raise Failure("The input `command` is empty. Give one, such as: python infer.py")
        commit = base_commit()
        git("worktree", "add", "--detach", str(base), commit)
        try:
            if (base / ".gitmodules").exists():
                git("-C", str(base), "submodule", "update", "--init", "--recursive")
            status, result = compare([base, Path.cwd()], recordings)
        finally:
            git("worktree", "remove", "--force", str(base))
        title = f"against {commit[:7]}{': the gate failed' if status else ''}"
        append("GITHUB_OUTPUT", f"recordings={recordings}")
    except Failure as failure:
        title, status = "could not compare", COULD_NOT
        result = textwrap.indent(str(failure), "    ")  # a code block, whatever it holds
    append("GITHUB_STEP_SUMMARY", f"## kernlens {title}\n\n{result}")
    print(result)
    return status


if __name__ == "__main__":
    sys.exit(main())
