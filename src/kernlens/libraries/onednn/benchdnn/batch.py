"""Batch files. A process of benchdnn has one driver and one engine, so each pair gets a file."""

import shlex
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

from kernlens.errors import KernlensError
from kernlens.files import require_not_input, whole_folder
from kernlens.libraries.onednn.benchdnn.drivers import DRIVERS
from kernlens.libraries.onednn.benchdnn.script import Script
from kernlens.libraries.onednn.benchdnn.translation import Translation
from kernlens.model.sites import Kernel

_Case = tuple[Kernel, Translation]


def write_batches(script: Script, folder: Path, *, force: bool = False) -> list[str]:
    """Write the files, and return the command that runs each."""
    groups: dict[tuple[str, str], list[_Case]] = defaultdict(list)
    for kernel, translation, _ in script.entries:
        if translation:
            groups[translation.driver, translation.engine].append((kernel, translation))
    several_engines = len({engine for _, engine in groups}) > 1
    commands = {}
    with whole_folder(folder, force=force) as draft:
        for (driver, engine), cases in groups.items():
            name = f"{driver}-{engine.replace(':', '')}.txt" if several_engines else f"{driver}.txt"
            with (draft / name).open("w", encoding="utf-8") as file:
                file.writelines(f"{line}\n" for line in _lines(cases))
            words = ["benchdnn", f"--{driver}"]
            words += [f"--mode={script.mode}"] if script.mode else []
            words += [f"--engine={engine}"] if engine != "cpu" else []
            commands[name] = script.as_logged(shlex.join([*words, f"--batch={folder / name}"]))
    remove_stale(folder, commands)
    return list(commands.values())


def remove_stale(folder: Path, fresh: Container[str]) -> None:
    """Remove the batch files that an earlier run wrote, known by their names and their text."""
    drivers = {driver for driver, _ in DRIVERS.values()}
    for path in folder.glob("*.txt"):
        if path.stem.partition("-")[0] in drivers and path.name not in fresh:
            with suppress(OSError, KernlensError):
                require_not_input(path)
                lines = path.read_bytes().splitlines()
                if lines and all(line.startswith((b"# ", b"--reset ")) for line in lines):
                    path.unlink()


def _lines(cases: list[_Case]) -> Iterator[str]:
    written: dict[Kernel, str] = {}
    for kernel, translation in cases:
        if kernel not in written:
            yield from translation.comments
            # Flags persist from one problem to the next. No shell reads this, so nothing is quoted.
            written[kernel] = " ".join(("--reset", *translation.arguments))
        yield written[kernel]
