"""The shape of the code, beyond what import-linter holds."""

from collections import Counter
from graphlib import TopologicalSorter

import grimp
import pytest

from kernlens import registry


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("kernlens", cache_dir=None)


def test_no_modules_import_each_other(graph):
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}

    assert set(TopologicalSorter(imports).static_order()) == graph.modules


def test_no_folder_has_many_flat_modules(graph):
    flat = (name for name in graph.modules if not graph.find_children(name))
    sizes = Counter(name.rpartition(".")[0] for name in flat)

    assert {folder: size for folder, size in sizes.items() if size > 22} == {}


def test_each_row_of_the_registry_names_a_reader_and_a_known_library():
    for row in registry.FORMATS:
        reader = registry.module(row.reader)

        assert hasattr(reader, "Reader" if row.is_log else "read"), row.name
        assert row.library is None or registry.library_named(row.library), row.name
    assert len(set(registry.FORMAT_NAMES)) == len(registry.FORMATS)
