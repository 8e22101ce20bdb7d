import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernlens.errors import KernlensError
from kernlens.process import Command


@pytest.mark.parametrize(
    ("text", "argv", "env"),
    [
        ("python 'my model.py' -n=1", ("python", "my model.py", "-n=1"), {}),
        ("A=1 B='x y' run C=2", ("run", "C=2"), {"A": "1", "B": "x y"}),
        ("env A=1 run", ("run",), {"A": "1"}),
        ("env -i run", ("env", "-i", "run"), {}),
        ("run $WORDS \"$WORDS\" '$WORDS' \\$WORDS", ("run", "a", "b;", "a b;", "$WORDS", "$WORDS"), {}),
        ("LIB=~/lib:${HOME} ~/run a~ '~'", ("/home/me/run", "a~", "~"), {"LIB": "/home/me/lib:/home/me"}),
        ("python -c 'a; b > c'", ("python", "-c", "a; b > c"), {}),
        ('run "\\$HOME" "it\'s $HOME"', ("run", "$HOME", "it's /home/me"), {}),
    ],
)  # fmt: skip
def test_splits_as_a_shell_would(monkeypatch, text, argv, env):
    monkeypatch.setenv("WORDS", "a b;")
    monkeypatch.setenv("HOME", "/home/me")

    assert Command.parse(text) == Command(argv, env)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no program"),
        ("A=1", "names no program"),
        ("run 'open", "Cannot split"),
        ("run > log", "without a shell"),
        ("cd x && run", "sh -c 'cd x && run'"),
    ],
)
def test_refuses_what_it_cannot_run(text, message):
    with pytest.raises(KernlensError, match=message):
        Command.parse(text)


@given(st.lists(st.text("a '\"\\$~;|\n=é#"), max_size=4), st.text("a '\"$~"))
def test_a_printed_command_parses_back(arguments, value):
    command = Command(("run", *arguments), {"NAME": value})

    assert Command.parse(str(command)) == command


def test_says_why_a_program_is_not_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plain.py").touch()
    (tmp_path / "local").touch(0o755)

    for name, cause in {"absent": "no such", "plain.py": "interpreter", "local": "./local"}.items():
        with pytest.raises(KernlensError, match=cause):
            Command((name,)).program()
