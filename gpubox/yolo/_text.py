"""The numbers in label files. Many files are parsed at once; only untidy ones go line by line."""

import re
import reprlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data import AnnotationError
from ..data._text import NAME_THE_ENCODING

MAX_BYTES = 16 * 2**20

ROW = re.compile(rb"\W*\d+(?:\.0*)?(?:[ \t,;]+[-+\d.eE]+){4}")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+(?:,[0-9]+)?(?:[eE][-+]?[0-9]+)?")


class Lines(NamedTuple):
    """The lines that hold numbers, and those numbers end to end."""

    files: NDArray[np.intp]
    numbers: NDArray[np.intp]  # in their files, from 1
    starts: NDArray[np.intp]  # into `values`
    counts: NDArray[np.intp]
    values: NDArray[np.float64]


def has_boxes(head: bytes) -> bool:
    """Whether a file has a line that could be a box in any format, or what damage left of one."""
    for line in head.decode("latin-1").splitlines():
        words = re.findall(r"[\w./\\:+-]+", line, re.ASCII)
        numbers = list(filter(_NUMBER.fullmatch, words))
        if 2 * len(numbers) > len(words) and (len(numbers) > 3 or "." in "".join(numbers[1:])):
            return True
    return bool(re.search(rb"[\1-\7]", head))


def is_prose(head: bytes) -> bool:
    """Whether a file is evidently something else, such as a note or a list of names or images."""
    return bool(head.strip()) and not head.strip().isdigit() and not has_boxes(head)


def parse(contents: list[bytes]) -> Lines:
    """Plain numbers between spaces or tabs. Anything else is a `ValueError`."""
    text = b"\n".join([b"", *contents, b"\n"])
    if text.replace(b"\r\n", b"\n").translate(None, b"0123456789.eE+- \t\n"):
        raise ValueError("not plain numbers")
    characters = np.frombuffer(text, np.uint8)
    in_word = characters > ord(" ")
    (words,) = (in_word[1:] & ~in_word[:-1]).nonzero()  # Each is the place before a word.
    (breaks,) = (characters == ord("\n")).nonzero()
    file_starts = np.cumsum([0, *map(len, contents)]) + np.arange(len(contents) + 1)

    starts = words.searchsorted(breaks)
    counts = np.diff(starts)
    (lines,) = counts.nonzero()
    first_lines = breaks.searchsorted(file_starts)
    files = np.repeat(np.arange(len(contents)), np.diff(first_lines))[lines]
    values = np.fromiter(_numbers(text, words), float, len(words))
    return Lines(files, lines - first_lines[files] + 1, starts[lines], counts[lines], values)


def _numbers(text: bytes, before_words: NDArray[np.intp]) -> Iterable[float]:
    """As a JSON list they are read three times as fast, but JSON lacks `.5`, `+1` and `01`."""
    import msgspec

    listed = np.frombuffer(bytearray(b"[%b]" % text), np.uint8)
    listed[before_words[1:] + 1] = ord(",")
    try:
        return msgspec.json.decode(listed.data, type=list[float])
    except msgspec.DecodeError:
        return map(float, text.split())


def tidied(content: bytes, encoding: str | None) -> bytes:
    """A file as `parse` takes it, with its lines in their places."""
    try:
        text = content.decode(encoding or "utf-8").replace("\ufeff", "")
    except UnicodeError as error:
        raise AnnotationError(f"cannot decode the text ({error})", NAME_THE_ENCODING) from None
    lines = []
    for number, line in enumerate(text.splitlines(), 1):
        words = _words(line.partition("#")[0])
        for word in words:
            if not _NUMBER.fullmatch(word):
                problem = f"{reprlib.repr(word)} is not a number, in the row {line[:80]!r}"
                raise AnnotationError(f"line {number}: {problem}")
        lines.append(" ".join(words))
    return "\n".join(lines).encode()


def _words(line: str) -> list[str]:
    """Commas are decimal marks if the values are told apart without them."""
    words = line.replace(";", " ").split()
    if len(words) >= 5 and all(map(_DECIMAL_COMMA.fullmatch, words)):
        return [word.replace(",", ".") for word in words]
    return " ".join(words).replace(",", " ").split()
