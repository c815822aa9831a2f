"""Text for the terminal."""

import ast
import csv
import io
import re
import shlex
import sys
import unicodedata
from collections.abc import Sequence

from ..voc._report import printable

# The library's advice names keyword arguments; here it must name options.
_ADVICE = {
    "pass origin=0": "pass --origin 0",
    "with encoding=": "with --encoding",
    "with on_error='skip'": "with --on-error skip",
}
_CLASSES_ADVICE = re.compile(r"pass classes=(\[.*\])$")


def say(text: str = "") -> None:
    """Print a result."""
    print(_for_terminal(text))


def complain(text: str) -> None:
    """Print an error or a warning."""
    text = _CLASSES_ADVICE.sub(_classes_option, text)
    print(f"gpubox: {_for_terminal(text)}", file=sys.stderr)


def table(rows: Sequence[Sequence[str]]) -> str:
    """Rows as aligned columns: the first to the left, the others to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        numbers = (gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True))
        lines.append("  ".join([row[0] + gaps[0], *numbers]).rstrip())
    return "\n".join(lines)


def _width(text: str) -> int:
    """Terminal cells: two for a Chinese character, none for a combining accent."""
    spacing = (c for c in text if not unicodedata.combining(c))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in spacing)


def _for_terminal(text: str) -> str:
    for keyword, option in _ADVICE.items():
        text = text.replace(keyword, option)
    return "\n".join(map(printable, text.split("\n")))


def _classes_option(advice: re.Match[str]) -> str:
    names = io.StringIO()
    csv.writer(names, lineterminator="").writerow(ast.literal_eval(advice[1]))
    return f"pass --classes {shlex.quote(names.getvalue())}"
