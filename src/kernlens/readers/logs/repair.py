"""Undoes, line by line, what terminals, launchers and comment boxes do to a log."""

import functools
import re

_SUSPECT = re.compile(r"[^ -%'-)+-;=-\[\]-_a-~]")
_ESCAPE_CODES = re.compile(
    # The escape character itself, or as JSON, `cat -v`, `less` and CI pages spell it.
    r"(?:\x1b|\\u001[bB]|\\x1[bB]|\\033|\^\[|ESC|␛|\ufffd)\[[0-9;?]{0,40}[A-Za-z]"
    r"|\x1b\][^\x07\x1b]{0,2000}(?:\x07|\x1b\\)|\x1b[()][A-Z0-9]"
)
_MARKUP = re.compile(
    r"\*\*(?!\*)|`|\\(?=[_*+\[\]()#>.-])|</?(?:b|i|em|strong|code|pre|p|br|span|div|mark)\b[^<>]{0,200}>"
)
_ENTITIES = {"&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'", "&nbsp;": " ", "&amp;": "&"}
_ENTITY = re.compile("|".join(_ENTITIES))
_CHARACTERS = str.maketrans(
    {
        # Layout tags that GitHub and Slack take for the names of emoji.
        "\U0001f18e": ":ab:",
        "\U0001f524": ":abc:",
        "\U0001f521": ":abcd:",
        "\U0001f170": ":a:",
        "\U0001f171": ":b:",
        "\U0001f4bf": ":cd:",
        "\u2b55": ":o:",
        "\u274c": ":x:",
        "\U0001f4af": ":100:",
        # What word processors put in place of plain characters.
        "\u00a0": " ",
        "\u00d7": "x",
        "\u2018": "'",
        "\u2019": "'",
        **dict.fromkeys("\x00\x07\x08\u00ad\u200b\u200c\u200d\u2060\ufe0f\ufeff"),
    }
)
_QUOTE = re.compile(r"\s*(?:>\s?)+")
_QUOTES_AT_THE_ENDS = re.compile(r"^[\s>]+|(?<=[\s:])(?:>\s?)+$")
_OTHER_SEPARATOR = re.compile(r'_verbose(\t|;|, |",")(?=v\d|\d|exec|create|info|primitive|graph)')
_PROGRESS_BAR = re.compile(
    r"(?:\d+/\d+|\dit) \[[\d:]+[<,][^\]]*\]"  # tqdm
    r"|\d+/\d+ \[[=>.]+\]"  # Keras, then its times and metrics
    r"(?: - (?:\w+: )?(?:\d+s(?: \d+[mu]?s/step)?|\d+(?:[.,:]\d+)*(?:e-\d\d)?))*"
)
_LONGEST_PREFIX = 300


def clean(line: str) -> str:
    """Remove colours, emphasis and invisible characters. A lone CR stays: it ends a record."""
    if not _SUSPECT.search(line):
        return line
    line = _MARKUP.sub("", _ESCAPE_CODES.sub("", line))
    return _ENTITY.sub(lambda found: _ENTITIES[found[0]], line).translate(_CHARACTERS).strip("\r")


def with_commas(line: str) -> str:
    """Give a oneDNN line its separators back, after a spreadsheet or an editor changed them."""
    if not (found := _OTHER_SEPARATOR.search(line)):
        return line
    return line[: found.start()] + line[found.start() :].replace(found[1], ",")


def without_progress(line: str) -> str:
    """Remove a progress bar that is glued before a row. It would pass for part of its name."""
    line = line.rpartition("\r")[2]
    bar = _PROGRESS_BAR.search(line, 0, _LONGEST_PREFIX) if "/" in line else None
    return line[bar.end() :] if bar else line


class Prefix:
    """What a launcher, CI system or mail client puts before every line, learnt from one line."""

    def __init__(self, example: str) -> None:
        self._indent = len(example) - len(example.lstrip(" \t"))
        example = _QUOTES_AT_THE_ENDS.sub("", example) if len(example) <= _LONGEST_PREFIX else ""
        # A prefix ends in a separator. Text that doesn't is the program's own, or a record's end.
        usable = example.strip() and not example[-1].isalnum()
        self._pattern = _like(re.sub(r"\d+", "0", example)) if usable else None

    def strip(self, line: str) -> str:
        """Return the line without this prefix or, failing that, without quote marks or indent."""
        if found := (self._pattern and self._pattern.match(line)) or _QUOTE.match(line):
            return line[found.end() :]
        return line[: self._indent].lstrip() + line[self._indent :]


@functools.lru_cache(maxsize=256)
def _like(example: str) -> re.Pattern[str]:
    """Match the example with other numbers in it, other padding, and other quote marks."""
    words = [re.escape(word).replace("0", r"\d+") for word in example.split()]
    end = r"(?:\s|$)" if example[-1].isspace() else ""
    return re.compile(r"[\s>]*" + r"\s+".join(words) + end + r"(?:>\s?)*")
