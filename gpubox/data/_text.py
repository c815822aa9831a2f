"""What the readers of all formats ask of a text file: its size and its encoding."""

import os
from pathlib import Path

from ._messages import AnnotationError, Hint

MAX_LIST_BYTES = 2**28
FORMATS_READ = "gpubox reads Pascal VOC XML, COCO JSON, and YOLO rows of `class cx cy w h`"
NAME_THE_ENCODING = Hint("If it is not UTF-8, name its encoding with {}", "encoding")


def read_bytes(path: str | Path, limit: int, name: str = "the file") -> bytes:
    """A file's content. The caller names the file in an error."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path each is far slower
        if os.fstat(file.fileno()).st_size > limit:
            amount = f"{limit >> 30} GiB" if limit >> 30 else f"{limit >> 20} MiB"
            raise AnnotationError(f"{name} is larger than the limit of {amount}")
        return file.readall()


def read_named(path: Path, limit: int) -> bytes:
    """Likewise, but any error is an `AnnotationError` that names the file."""
    try:
        return read_bytes(path, limit, repr(str(path)))
    except OSError as error:
        raise AnnotationError(f"cannot read {str(path)!r}: {error.strerror}") from None


def check_encoding(encoding: str | None) -> None:
    """Refuse a wrong option once, before it is blamed on every file."""
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"unknown text encoding {encoding!r}") from None


def read_lines(path: Path, encoding: str | None) -> list[str]:
    """The lines of a text file, without their outer spaces."""
    try:
        text = read_named(path, MAX_LIST_BYTES).decode(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError as error:
        raise AnnotationError(f"cannot decode {str(path)!r} ({error})", NAME_THE_ENCODING) from None
    return [line.strip() for line in text.splitlines()]
