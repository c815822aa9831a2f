"""A COCO file as typed records. The parser steps over the rest, such as the outlines."""

import re
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from ..data import AnnotationError
from ..data._text import NAME_THE_ENCODING, require_size

MAX_BYTES = 8 * 2**30
_END_BYTES = 2**20

Id = int | str


class Image(Struct, gc=False):
    id: Id
    file_name: str | None = None
    width: float | None = None
    height: float | None = None
    coco_url: str | None = None  # LVIS has it in place of a file name


class Attributes(Struct, gc=False):
    rotation: Any = None


class Annotation(Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float | None, ...] | dict[str, float | None] | None = None
    area: float | None = None
    iscrowd: bool | float | None = None
    attributes: Attributes | list[Any] | str | None = None


class Category(Struct):
    id: Id | None = None
    name: Id | None = None


class Catalogue(Struct, kw_only=True):
    """A file's categories alone, which are several times quicker to read."""

    categories: list[Category] | dict[str, Category | Id] | None = None


class Document(Catalogue, kw_only=True):
    images: list[Image]
    annotations: list[Annotation] | None = None


Part = TypeVar("Part", bound=Catalogue)

_UP_TO_NON_FINITE = re.compile(
    rb'((?:[^"IN-]++|"(?:[^"\\]++|\\.)*+"|-(?!I))*+)(?:-?Infinity|NaN|(?P<rest>(?s:.*)))'
)


def read_json(path: Path, encoding: str | None, kind: type[Part]) -> Part:
    """Parse a file. An `AnnotationError` names the file and the cause."""
    require_size(path.stat().st_size, MAX_BYTES, path)
    decode = msgspec.json.Decoder(kind, strict=False).decode  # Lax: some tools quote numbers.
    # NumPy asks for huge pages, which halves the time to read a large file.
    content: Any = np.fromfile(path, np.uint8).data
    try:
        content = str(content, encoding).encode() if encoding else content
        content = content[len(BOM_UTF8) :] if content[: len(BOM_UTF8)] == BOM_UTF8 else content
        try:
            return decode(content)
        except msgspec.DecodeError:
            if not re.search(b"Infinity|NaN", content):
                raise
        # Python's `json` writes these two, although JSON has neither.
        content = _UP_TO_NON_FINITE.sub(_with_null, content)
        return decode(content)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _explained(error, path, bytes(content[:1024]).lstrip()) from None


def read_catalogue(path: Path, encoding: str | None) -> Catalogue:
    """A file's categories, or if it lists none, the annotations that use them."""
    for part in () if encoding else _ends(path):
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            if (catalogue := msgspec.json.decode(part, type=Catalogue, strict=False)).categories:
                return catalogue
    catalogue = read_json(path, encoding, Catalogue)
    return catalogue if catalogue.categories else read_json(path, encoding, Document)


def _ends(path: Path) -> tuple[bytes, bytes]:
    """Where categories mostly stand. Each is valid JSON only if it is cut at the top level."""
    with path.open("rb") as file:
        head = file.read(_END_BYTES).removeprefix(BOM_UTF8)
        file.seek(max(path.stat().st_size - _END_BYTES, 0))
        tail = file.read()
    return (
        b"{" + b"".join(tail.rpartition(b'"categories"')[1:]),
        re.split(rb',\s*"(?:images|annotations)"', head, maxsplit=1)[0] + b"}",
    )


def _with_null(match: re.Match[bytes]) -> bytes:
    return match[1] + b"null" if match["rest"] is None else match[0]


def _explained(error: Exception, path: Path, start: bytes) -> AnnotationError:
    file = repr(str(path))
    if isinstance(error, RecursionError):
        return AnnotationError(f"{file} is nested deeper than Python's recursion limit")
    if isinstance(error, UnicodeError) or b"\0" in start:
        return AnnotationError(f"cannot decode {file} ({error})", NAME_THE_ENCODING)
    if start.startswith(b"["):
        return AnnotationError(f"{file} is a list, such as of results, and no COCO dataset")
    if isinstance(error, msgspec.ValidationError):
        return AnnotationError(f"{file} is no COCO dataset: {error}")
    return AnnotationError(f"cannot read {file}: {error if start else 'the file is empty'}")
