"""Where to get the releases between two versions."""

from kernlens.libraries.versions import Version

# PyPI's packages are numbered by year.
_ON_PYPI = {
    Version(3, 0, 0): "onednn-cpu-gomp==2023.0.0",
    Version(3, 1, 0): "onednn-cpu-gomp==2023.1.0",
    Version(3, 2, 0): "onednn-cpu-gomp==2023.2.0",
    Version(3, 3, 0): "onednn==2024.0.0",
    Version(3, 4, 1): "onednn==2024.1.1",
    Version(3, 5, 0): "onednn==2024.2.1",
    Version(3, 6, 1): "onednn==2025.0.1",
    Version(3, 7, 3): "onednn==2025.1.1",
    Version(3, 8, 1): "onednn==2025.2.0",
    Version(3, 9, 1): "onednn==2025.3.0",
}
_FIRST_ON_CONDA_FORGE = Version(3, 11, 1)


def between(older: Version, newer: Version) -> str:
    ways = []
    if inside := [version for version in _ON_PYPI if older < version < newer]:
        middle = inside[len(inside) // 2]
        ways.append(
            f"PyPI has {', '.join(map(str, inside))}: for {middle}, run `pip install "
            f"{_ON_PYPI[middle]}` in a new environment, and pass that folder to --lib."
        )
    if newer > _FIRST_ON_CONDA_FORGE:
        ways.append("--lib VERSION fetches those that conda-forge has.")
    return " ".join((*ways, "Any other is built from its tag, such as v3.10, in oneDNN's source."))
