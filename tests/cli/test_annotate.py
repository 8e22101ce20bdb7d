import os
import shutil
import sys

import pytest

from kernlens.analysis.annotate.build import AnnotateOptions, annotate
from kernlens.analysis.annotate.sources import SourceSearch
from kernlens.errors import KernlensError
from kernlens.model.costs import CPU_TIME
from kernlens.model.profile import Detail, Profile, Run, SourceLine
from kernlens.model.sites import Function
from kernlens.readers.load import load
from kernlens.readers.request import Request
from kernlens.render.views.annotate import terminal_lines
from kernlens.render.writers.terminal import Screen


@pytest.fixture
def project(tmp_path, fixtures):
    """A profile made elsewhere, and its source under src/."""
    (tmp_path / "src").mkdir()
    shutil.copy(fixtures / "workloads/cnn.c", tmp_path / "src")
    shutil.copy(fixtures / "cachegrind/v3.27_sim.out", tmp_path / "sim.out")
    return tmp_path


def read(path):
    return load([str(path)], path.name, Request(detail=Detail.LINES))


def profile_naming(folder, file, line=1):
    (folder / "out").write_text(f"cmd: a\nevents: Ir\nfl={file}\nfn=f\n{line} 5\nsummary: 5\n")
    return read(folder / "out")


def source_of(profile, **search):
    annotation = annotate([profile], AnnotateOptions(SourceSearch(**search)))
    return annotation.functions[0].listings[0].source


def test_output_matches_golden(run_kernlens, project, golden):
    arguments = ["sim.out", "--source-dir", "src", "--top", "2", "--sort", "D1mr"]

    result = run_kernlens("annotate", *arguments, cwd=project)

    assert (result.exit_code, result.stderr) == (0, "")
    golden("annotate_cnn.txt", result.stdout)


@pytest.mark.parametrize(
    "where", [["src/cnn.c"], ["--source-dir", "src"], ["--path-map", "/home/user/w/=src"]]
)
def test_sources_built_elsewhere_are_found(run_kernlens, project, where):
    arguments = ["--function", "matvec", "--context", "0", "--format", "json"]

    result = run_kernlens("annotate", "sim.out", *where, *arguments, cwd=project)

    (function,) = result.json["functions"]
    (file,) = function["files"]
    assert (file["path"], file["status"]) == ("src/cnn.c", "ok")
    assert [line["line"] for line in file["lines"]] == [49, 50, 55, 56, 57, 58, 61]
    assert file["lines"][4]["text"].endswith("sum += weight[n][col] * pooled[n];")
    assert sum(line["totals"]["D1mr"] for line in file["lines"]) == 5_571_195


def test_every_count_is_in_exactly_one_row(project):
    profile = read(project / "sim.out")

    rows = annotate([profile], AnnotateOptions(threshold=0)).rows

    for metric in profile.metrics:
        assert sum(row[metric.name] for row in rows) == profile.total(metric)


def test_a_missing_source_is_said_and_its_counts_still_shown(run_kernlens, project):
    result = run_kernlens("annotate", project / "sim.out", "--function", "matvec")

    assert "/home/user/w/cnn.c was not found" in result.stdout
    assert "36,700,480 10.0% 5,570,875 79.0%   57" in result.stdout


def test_a_source_that_changed_is_said(tmp_path):
    source = tmp_path / "a.c"
    source.write_text("one\ntwo\n")
    profile = profile_naming(tmp_path, source, line=2)
    assert source_of(profile).status == "ok"

    os.utime(source, (0, profile.runs[0].written_at + 5))
    assert source_of(profile).status == "newer"

    source.write_text("one\n")
    assert "has changed since the run: it has 1 lines" in source_of(profile).note


def test_lines_are_numbered_as_a_compiler_does(tmp_path):
    (tmp_path / "a.c").write_bytes(b"\xef\xbb\xbfone\r\n\x0c\r\ncaf\xe9\r\n")

    source = source_of(profile_naming(tmp_path, tmp_path / "a.c"))

    assert [source.text(number) for number in (1, 2, 3, 4)] == ["one", "", "caf\ufffd", None]


@pytest.mark.skipif(sys.platform == "win32", reason="needs pipes and links")
@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("pipe.c", "not a plain file"),
        ("folder.c", "not a plain file"),
        ("huge.c", "larger than"),
        ("binary.c", "not text"),
        ("notes", "not that of source code"),
        ("link.c", "not that of source code"),
        ("nul\0.c", "not found"),
        ("x" * 5000 + ".c", "not found"),
    ],
    ids=lambda text: ascii(text[:10]),
)
def test_a_profile_cannot_make_us_show_what_is_not_source(tmp_path, name, reason):
    os.mkfifo(tmp_path / "pipe.c")
    (tmp_path / "folder.c").mkdir()
    (tmp_path / "huge.c").touch()
    os.truncate(tmp_path / "huge.c", 1 << 31)
    (tmp_path / "binary.c").write_bytes(b"\0\1")
    (tmp_path / "notes").write_text("private\n")
    (tmp_path / "link.c").symlink_to(tmp_path / "notes")

    source = source_of(profile_naming(tmp_path, f"{tmp_path}/{name}"))

    assert (source.status, list(source.lines)) == ("missing", [])
    assert reason in source.note


def test_a_file_that_the_user_names_is_shown_whatever_its_name(tmp_path):
    (tmp_path / "kernel").write_text("x\n")

    source = source_of(profile_naming(tmp_path, "/built/kernel"), files=(tmp_path / "kernel",))

    assert source.lines == ["x"]


def test_colour_marks_heat_and_syntax_and_source_cannot_drive_the_terminal(tmp_path):
    (tmp_path / "a.c").write_text("return 1; /* \x1b[2J */\n")
    annotation = annotate([profile_naming(tmp_path, tmp_path / "a.c")])

    line = list(terminal_lines(annotation, Screen(colour=True)))[-1]

    assert "\x1b[31m100.0% " in line
    assert "\x1b[1mreturn\x1b[0m" in line
    assert "/* \\x1b[2J */" in line


def test_sampled_time_stands_beside_counts_though_built_elsewhere(project):
    launch, matvec = Run(), Function("matvec", "cnn")
    launch.cost(CPU_TIME, matvec).add_bulk(40.0, 40)
    launch.lines[SourceLine(matvec, "/other/cnn.c", 57)] = {CPU_TIME: 30.0}
    sampled = Profile("real", "perf", [CPU_TIME], [launch])

    annotation = annotate([sampled, read(project / "sim.out")])

    rows = [row for row in annotation.rows if row["cpu_ms"]]
    assert [(row["line"], row["Ir"], row["cpu_ms"]) for row in rows] == [
        (57, 36_700_480, 30.0),
        (None, 0, 10.0),
    ]
    assert [entry.function.name for entry in annotation.functions[:2]] == ["matvec", "conv_forward"]


def test_a_second_argument_can_be_an_input_or_a_source(run_kernlens, project, fixtures):
    result = run_kernlens(
        "annotate", "sim.out", fixtures / "perf/cnn.txt", "src/cnn.c", cwd=project
    )

    assert "36,704,555 Ir (10.0%), 5,571,195 D1mr (79.0%), 286.4 ms (17.3%)" in result.stdout
    assert "matvec has 10% of the instructions but 17% of the time" in result.stdout
    assert "memset" not in result.stdout


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (["onednn/base_a.log"], {}, "has no source lines"),
        (["perf/cnn.txt"], {}, "no source lines in cnn.txt"),
        (["cachegrind/callgrind.out"] * 2, {}, "kernlens compare"),
        (["cachegrind/callgrind.out"], {"show": ("Bcm",)}, "--branch-sim=yes"),
        (["cachegrind/callgrind.out"], {"functions": ("nope",)}, "No function that ran"),
    ],
)
def test_refusals(fixtures, inputs, options, message):
    with pytest.raises(KernlensError, match=message):
        annotate([read(fixtures / name) for name in inputs], AnnotateOptions(**options))


def test_a_source_alone_is_not_read_as_a_profile(run_kernlens, project):
    result = run_kernlens("annotate", project / "src/cnn.c")

    assert result.exit_code == 2
    assert "cnn.c is a source file" in result.stderr


def test_a_source_that_fits_two_files_is_not_guessed(tmp_path):
    (tmp_path / "out").write_text("events: Ir\nfl=/p/u.c\nfn=f\n1 1\nfl=/q/u.c\nfn=g\n1 1\n")

    with pytest.raises(KernlensError, match="could be"):
        source_of(read(tmp_path / "out"), files=(tmp_path / "u.c",))


def test_a_source_dir_does_not_show_one_file_as_another_of_its_name(tmp_path):
    (tmp_path / "p").mkdir()
    (tmp_path / "p/u.c").write_text("x\n")
    (tmp_path / "out").write_text("events: Ir\nfl=/b/p/u.c\nfn=f\n1 2\nfl=/b/q/u.c\nfn=g\n1 1\n")
    options = AnnotateOptions(SourceSearch(folders=(tmp_path / "p",)))

    functions = annotate([read(tmp_path / "out")], options).functions

    assert [entry.listings[0].source.path for entry in functions] == [tmp_path / "p/u.c", None]


def test_the_cost_in_files_that_were_not_named_is_said(tmp_path):
    (tmp_path / "a.c").write_text("x\n")
    (tmp_path / "out").write_text("events: Ir\nfl=/b/a.c\nfn=f\n1 2\nfl=/b/a.h\nfn=f\n1 7\n")
    options = AnnotateOptions(SourceSearch(files=(tmp_path / "a.c",)))

    lines = terminal_lines(annotate([read(tmp_path / "out")], options), Screen())

    assert "In other files: 7 Ir" in lines


def test_a_terminal_gets_long_lines_folded_beside_the_counts(project):
    options = AnnotateOptions(SourceSearch(folders=(project / "src",)), functions=("matvec",))
    annotation = annotate([read(project / "sim.out")], options)

    whole = list(terminal_lines(annotation, Screen()))
    folded = list(terminal_lines(annotation, Screen(), fold=True))

    assert max(map(len, folded)) <= 80 < max(map(len, whole))
    assert " ".join(folded).split() == " ".join(whole).split()


def test_only_the_disagreements_of_what_was_asked_for_are_listed(project, fixtures):
    profiles = [read(project / "sim.out"), read(fixtures / "perf/cnn.txt")]

    found = annotate(profiles, AnnotateOptions(functions=("matvec",))).to_dict()["disagreements"]

    assert [entry["function"] for entry in found] == ["matvec"]
