"""Text for the terminal."""

import csv
import io
import shlex
import sys
import unicodedata
from collections.abc import Sequence

from ..data._messages import printable


def say(text: str = "") -> None:
    """Print a result."""
    print(_for_terminal(text))


def complain(text: str) -> None:
    """Print an error or a warning."""
    print(f"gpubox: {_for_terminal(text)}", file=sys.stderr)


def as_option(option: str, value: object) -> str:
    """The option of a `Hint` as it is typed in a shell: `--on-error skip`."""
    flag = f"--{option.replace('_', '-')}"
    if isinstance(value, list):
        row = io.StringIO()
        csv.writer(row, lineterminator="").writerow(value)
        value = row.getvalue()
    return flag if value is None else f"{flag} {shlex.quote(str(value))}"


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
    return "\n".join(map(printable, text.split("\n")))
