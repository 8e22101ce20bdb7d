"""Compiles the log scanner for a wheel. Without a compiler, the wheel is pure Python.

`python hatch_build.py` compiles it in place, and fails if it can't.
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
MODULE = "kernlens.readers.logs._scanner"


def compile_scanner(root: Path) -> Path:
    """Build the module under a folder that stands for site-packages, and return its path."""
    source = SOURCE_ROOT.joinpath(*MODULE.split(".")).with_suffix(".c")
    extension = Extension(MODULE, [str(source)], py_limited_api=True)
    command = Distribution({"ext_modules": [extension]}).get_command_obj("build_ext")
    with tempfile.TemporaryDirectory() as scratch:
        command.build_lib, command.build_temp, command.force = str(root), scratch, True
        command.ensure_finalized()
        command.run()
    return Path(command.get_ext_fullpath(MODULE))


class ScannerHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        self._folder = Path(tempfile.mkdtemp())
        try:
            built = compile_scanner(SOURCE_ROOT if version == "editable" else self._folder)
        except (BaseError, CCompilerError, OSError) as error:
            self.app.display_warning(f"Long logs will be read by plain Python: {error}")
            return
        if version != "editable":
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data["force_include"][str(built)] = built.relative_to(self._folder).as_posix()
            build_data.update(pure_python=False, tag=f"cp311-abi3-{platform}")

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        shutil.rmtree(self._folder)


if __name__ == "__main__":
    print(compile_scanner(Path(sys.argv[1]) if sys.argv[1:] else SOURCE_ROOT))
