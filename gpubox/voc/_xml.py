"""An XML file as nested dictionaries, within limits on size and depth."""

import re
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import xmltodict
from lxml import etree

from ..data import AnnotationError
from ..data._text import NAME_THE_ENCODING, read_bytes

MAX_BYTES = 16 * 2**20  # some 40,000 objects
MAX_DEPTH = 256  # libxml2's own limit; VOC needs 5

_PARSERS = {
    forced: etree.XMLParser(encoding=forced, resolve_entities=False, remove_blank_text=True)
    for forced in (None, "utf-8")
}
_BARE_AMPERSAND = re.compile(rb"&(?!(?:amp|lt|gt|quot|apos|#\w+);)")


def read_xml(path: Path, encoding: str | None) -> dict[str, Any]:
    """A file's `<annotation>` under that key, with tags in lower case and no attributes."""
    text = _as_text(path, encoding)
    try:
        return xmltodict.parse(text, xml_attribs=False, postprocessor=_tidy, force_list={"object"})
    except ExpatError as error:
        raise AnnotationError(f"broken XML ({error})") from None


def _as_text(path: Path, encoding: str | None) -> str:
    """xmltodict's expat has no limit on depth, and reads no GBK or Shift-JIS. libxml2 does."""
    content = read_bytes(path, MAX_BYTES).lstrip()
    if not content:
        raise AnnotationError("the file is empty")
    try:
        if encoding:
            content = content.decode(encoding).encode()
        root = etree.fromstring(content, _PARSERS["utf-8" if encoding else None])
    except UnicodeError as error:
        raise AnnotationError(f"cannot decode the text ({error})", NAME_THE_ENCODING) from None
    except etree.XMLSyntaxError as error:
        raise _explained(error, content) from None
    declarations: Any = root.getroottree().docinfo.internalDTD
    if declarations is not None and declarations.entities():
        raise AnnotationError("entity declarations (<!ENTITY ...>) are not allowed")
    if (tag := root.tag.rpartition("}")[2].lower()) != "annotation":
        raise AnnotationError(f"the root element is <{tag}>, but Pascal VOC has <annotation>")
    return etree.tostring(root, encoding=str)


def _tidy(path: list[Any], tag: str, value: Any) -> tuple[str, Any]:
    tag = tag.rpartition(":")[2].lower()
    if tag == "object" and len(path) > 2:
        raise AnnotationError(
            f"has an <object> inside <{path[-2][0]}>, but VOC has each right under <annotation>"
        )
    return tag, value


def _explained(error: etree.XMLSyntaxError, content: bytes) -> AnnotationError:
    cause = " ".join(error.msg.split())
    if "depth" in cause and "Excessive" in cause:
        return AnnotationError(f"tags are nested deeper than the limit of {MAX_DEPTH}")
    if "encoding" in cause.lower():
        return AnnotationError(f"cannot decode the text ({cause})", NAME_THE_ENCODING)
    if "entity" in cause.lower() and b"<!ENTITY" not in content and _BARE_AMPERSAND.search(content):
        return AnnotationError(f"line {error.lineno} has a bare &, which XML writes as &amp;")
    return AnnotationError(f"broken XML ({cause})")
