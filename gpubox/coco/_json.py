"""A COCO file as typed records. The parser steps over the rest, such as the outlines."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from ..data import AnnotationError
from ..data._table import Id
from ..data._text import FORMATS_READ, NAME_THE_ENCODING, read_named

MAX_BYTES = 8 * 2**30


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
    ignore: bool | float | None = None
    attributes: Attributes | list[Any] | str | None = None


class Category(Struct):
    id: Id | None = None
    name: Id | None = None


class Catalogue(Struct, kw_only=True):
    """A file's categories alone, which are several times quicker to read."""

    categories: list[Category] | dict[str, Any] | None = None


class Document(Catalogue, kw_only=True):
    images: list[Image]
    annotations: list[Annotation] | None = None


class _Undecoded(Catalogue, kw_only=True):
    images: list[msgspec.Raw]
    annotations: list[msgspec.Raw] | None = None


class NotCocoError(AnnotationError):
    """Sound JSON of another shape."""


Part = TypeVar("Part")
Problems = list[tuple[Id, str]]  # for each record that makes no sense: its image, and why

_UP_TO_NON_FINITE = re.compile(
    rb'((?:[^"IN-]++|"(?:[^"\\]++|\\.)*+"|-(?!I))*+)(?:-?Infinity|NaN|(?P<rest>(?s:.*)))'
)


def read_json(path: Path, encoding: str | None, decode: Callable[[bytes], Part]) -> Part:
    """Parse a file. An `AnnotationError` names the file and the cause."""
    content = read_named(path, MAX_BYTES)
    try:
        content = content.decode(encoding).encode() if encoding else content
        content = content.removeprefix(BOM_UTF8)
        try:
            return decode(content)
        except msgspec.DecodeError:
            if not re.search(b"Infinity|NaN", content):
                raise
        # Python's `json` writes these two, although JSON has neither.
        return decode(_UP_TO_NON_FINITE.sub(_with_null, content))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise _explained(error, path, content) from None


def decoded(content: bytes, kind: type[Part]) -> Part:
    return msgspec.json.decode(content, type=kind, strict=False)  # Lax: some tools quote numbers.


def as_catalogue(content: bytes) -> Catalogue:
    """The categories, or if none are listed, the annotations that use them."""
    catalogue = decoded(content, Catalogue)
    return catalogue if catalogue.categories else as_document(content)[0]


def as_document(content: bytes) -> tuple[Document, Problems]:
    """The file's records. Only if some are bad are they decoded one by one."""
    try:
        return decoded(content, Document), []
    except msgspec.ValidationError as error:
        whole, first_error = decoded(content, _Undecoded), error
    problems: Problems = []

    def record(raw: Any, kind: Any, key: str, place: str, *rest: Any) -> Any:
        try:
            return decoded(raw, kind)
        except msgspec.ValidationError as error:
            fields = decoded(raw, dict) if bytes(raw).startswith(b"{") else {}
            own_id = fields[key] if isinstance(fields.get(key), Id) else f"?{len(problems)}"
            problems.append((own_id, f"{place}: {error}"))
            return kind(own_id, *rest)

    listed = enumerate(whole.annotations or (), 1)
    annotations = [record(raw, Annotation, "image_id", f"annotation {k}", "") for k, raw in listed]
    if annotations and len(problems) == len(annotations):
        raise first_error
    images = [record(raw, Image, "id", f"image {k}") for k, raw in enumerate(whole.images, 1)]
    return Document(categories=whole.categories, images=images, annotations=annotations), problems


def _with_null(match: re.Match[bytes]) -> bytes:
    return match[1] + b"null" if match["rest"] is None else match[0]


def _explained(error: Exception, path: Path, content: bytes) -> AnnotationError:
    file, start = repr(str(path)), content[:4096].lstrip()
    if isinstance(error, RecursionError):
        return AnnotationError(f"{file} is nested deeper than Python's recursion limit")
    if isinstance(error, UnicodeError) or b"\0" in start:
        return AnnotationError(f"cannot decode {file} ({error})", NAME_THE_ENCODING)
    if start.startswith(b"["):
        return NotCocoError(f"{file} is a list, such as of results. {FORMATS_READ}")
    if isinstance(error, msgspec.ValidationError):
        keys = dict.fromkeys(re.findall(r'"(\w+)"\s*:', start.decode(errors="replace")))
        problem = f"{file} is no COCO dataset ({error}); its first keys are {list(keys)[:8]}"
        return NotCocoError(f"{problem}. {FORMATS_READ}")
    return AnnotationError(f"cannot read {file}: {error if start else 'the file is empty'}")
