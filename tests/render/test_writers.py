"""Text from an input stays text, in each way of writing a result."""

import csv
import io

from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len

from kernlens.render.document import Bar, Code, Column, Heading, Paragraph, Row, Span, Table
from kernlens.render.writers import data, markdown, terminal

COLUMNS = [Column("name", "text"), Column("ms", "number"), Column("", "bar")]
printable = (
    st.text(st.sampled_from("ab1_*`[]()<>&|#!\\:@~$-+=./ "), min_size=1).map(str.strip).filter(bool)
)


def everywhere(text):
    table = Table(COLUMNS, [Row([text, "1.5", Bar(0.5)], [text])])
    return [Heading(text), Paragraph([Span(text, "bad")], "- "), table]


@given(st.text(max_size=300), st.integers(40, 120))
def test_the_terminal_gets_no_control_character_and_no_line_too_wide(text, width):
    for line in terminal.lines(everywhere(text), terminal.Screen(width)):
        assert not any(ord(c) < 32 or 127 <= ord(c) < 160 for c in line)
        assert cell_len(line) <= width


@given(printable.map(lambda text: text * 30))
def test_folding_loses_nothing_but_spaces(text):
    folded = "".join(terminal.lines([Paragraph([text])], terminal.Screen(40)))

    assert folded.replace(" ", "") == text.replace(" ", "")


def test_colour_and_block_characters_are_only_for_a_terminal_that_has_them():
    blocks = everywhere("[bold]x")

    assert (
        list(terminal.lines(blocks, terminal.Screen(colour=True)))[1] == "- \x1b[31m[bold]x\x1b[0m"
    )
    assert (
        list(terminal.lines(blocks, terminal.Screen(unicode=False)))[-2]
        == "[bold]x  1.5  ##########"
    )


@given(printable)
def test_markdown_shows_the_text_as_it_is(text):
    source = "\n".join(markdown.lines([Table(COLUMNS, [Row([text, "1.5", Bar(0.5)])])]))

    cells = [
        token
        for token in MarkdownIt("gfm-like", {"linkify": False}).parse(source)
        if token.type == "inline"
    ]

    shown = [
        [(part.type, part.content.replace("\u200b", "")) for part in cell.children]
        for cell in cells
    ]
    assert shown[2:] == [[("text", text)], [("text", "1.5")]]


def test_a_fence_is_longer_than_any_inside_it():
    assert list(markdown.lines([Code(["```"])])) == ["````", "```", "````"]


def test_csv_cells_never_become_formulas():
    out = io.StringIO()

    data.write_csv(
        [{"op": text, "ms": -1.5} for text in ("=1+1", " +x", "-x", "@x", "\t=x", "a,b")], out
    )

    assert list(csv.reader(io.StringIO(out.getvalue())))[1:] == [
        [text, "-1.5"] for text in ("'=1+1", "' +x", "'-x", "'@x", "\\t=x", "a,b")
    ]
