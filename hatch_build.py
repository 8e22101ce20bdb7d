"""Compiles each `_*.c` scanner for a wheel. Without a compiler, the wheel is pure Python.

`python hatch_build.py` compiles them in place, and fails if it can't.
"""

import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension
from setuptools.errors import BaseError, CCompilerError

SOURCE_ROOT = Path(__file__).resolve().parent / "src"
SOURCES = sorted(SOURCE_ROOT.rglob("_*.c"))


def compile_scanner(root: Path, source: Path) -> Path:
    """Build the module under a folder that stands for site-packages, and return its path."""
    module = ".".join(source.relative_to(SOURCE_ROOT).with_suffix("").parts)
    extension = Extension(module, [str(source)], py_limited_api=True)
    command = Distribution({"ext_modules": [extension]}).get_command_obj("build_ext")
    with tempfile.TemporaryDirectory() as scratch:
        command.build_lib, command.build_temp, command.force = str(root), scratch, True
        command.ensure_finalized()
        command.run()
    return Path(command.get_ext_fullpath(module))


class ScannerHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        self._folder = Path(tempfile.mkdtemp())
        try:
            root = SOURCE_ROOT if version == "editable" else self._folder
            built = [compile_scanner(root, source) for source in SOURCES]
        except (BaseError, CCompilerError, OSError) as error:
            self.app.display_warning(f"Long inputs will be read by plain Python: {error}")
            return
        if version != "editable":
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            for path in built:
                build_data["force_include"][str(path)] = path.relative_to(self._folder).as_posix()
            build_data.update(pure_python=False, tag=f"cp311-abi3-{platform}")

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        shutil.rmtree(self._folder)


if __name__ == "__main__":
    for path in SOURCES:
        print(compile_scanner(Path(sys.argv[1]) if sys.argv[1:] else SOURCE_ROOT, path))
