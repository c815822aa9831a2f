"""The numbers in label files. Many files are parsed at once; only untidy ones go line by line."""

import os
import re
import reprlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data import AnnotationError
from ..data._text import NAME_THE_ENCODING, require_size

MAX_BYTES = 16 * 2**20

_FIRST_READ = 2**15
_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+(?:,[0-9]+)?(?:[eE][-+]?[0-9]+)?")


class Lines(NamedTuple):
    """The lines that hold numbers, and those numbers end to end."""

    files: NDArray[np.intp]
    numbers: NDArray[np.intp]  # in their files, from 1
    starts: NDArray[np.intp]  # into `values`
    counts: NDArray[np.intp]
    values: NDArray[np.float64]


def read_bytes(path: str) -> bytes:
    """A file's content, in a third of the time of `Path.read_bytes` if it is small."""
    descriptor = os.open(path, _READING)
    try:
        content = os.read(descriptor, _FIRST_READ)
        if len(content) < _FIRST_READ:
            return content
        require_size(os.fstat(descriptor).st_size, MAX_BYTES)
        with open(descriptor, "rb", closefd=False) as rest:
            return content + rest.read(MAX_BYTES)
    finally:
        os.close(descriptor)


def parse(contents: list[bytes]) -> Lines:
    """Plain numbers between spaces or tabs. Anything else is a `ValueError`."""
    text = b"\n".join([b"", *contents, b"\n"])
    if text.translate(None, b"0123456789.eE+- \t\r\n"):
        raise ValueError("not plain numbers")
    characters = np.frombuffer(text, np.uint8)
    in_word = characters > ord(" ")
    (words,) = (in_word[1:] & ~in_word[:-1]).nonzero()  # Each is the place before a word.
    (breaks,) = (characters == ord("\n")).nonzero()
    file_starts = np.cumsum([0, *map(len, contents)]) + np.arange(len(contents) + 1)
    if b"\r" in text:
        (returns,) = (characters == ord("\r")).nonzero()
        lone = returns[(characters[returns + 1] != ord("\n")) & (characters[returns + 1] != 13)]
        breaks = np.sort(np.concatenate([breaks, lone]))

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
                raise AnnotationError(f"line {number}: {reprlib.repr(word)} is not a number")
        lines.append(" ".join(words))
    return "\n".join(lines).encode()


def _words(line: str) -> list[str]:
    """Commas are decimal marks if the values are told apart without them."""
    words = line.replace(";", " ").split()
    if len(words) >= 5 and all(map(_DECIMAL_COMMA.fullmatch, words)):
        return [word.replace(",", ".") for word in words]
    return " ".join(words).replace(",", " ").split()
