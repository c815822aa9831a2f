"""An XML file as nested dictionaries, within limits on size and depth."""

import re
from pathlib import Path
from typing import Any

from lxml import etree

from ..data import AnnotationError
from ..data._text import NAME_THE_ENCODING, require_size

MAX_BYTES = 16 * 2**20  # some 40,000 objects
MAX_DEPTH = 256  # libxml2's own limit; VOC needs 5

_PARSERS = {
    forced: etree.XMLParser(
        encoding=forced, resolve_entities=False, remove_comments=True, remove_pis=True
    )
    for forced in (None, "utf-8")
}
_BARE_AMPERSAND = re.compile(rb"&(?!(?:amp|lt|gt|quot|apos|#\w+);)")


def read_xml(path: Path, encoding: str | None) -> tuple[str, Any]:
    """The root's tag and content, with tags in lower case and no attributes.

    Without `encoding`, the parser follows the byte order mark or the XML declaration.
    """
    with path.open("rb") as file:
        require_size(path.stat().st_size, MAX_BYTES)
        content = file.read().lstrip()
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
    tag = _tag(root)
    return tag, _content(root, tag, is_root=True) if tag == "annotation" else None


def _tag(element: Any) -> str:
    if not isinstance(element.tag, str):
        raise AnnotationError(f"the entity {element.text} is not defined")
    return element.tag.rpartition("}")[2].lower()


def _content(element: Any, own_tag: str, is_root: bool = False) -> Any:
    """An element's text, or its children by tag: a list if repeated, as objects always are."""
    if not len(element):
        return (element.text or "").strip()
    children: dict[str, Any] = {"object": []} if is_root else {}
    for child in element:
        tag = _tag(child)
        if tag == "object" and not is_root:
            raise AnnotationError(
                f"has an <object> inside <{own_tag}>, but VOC has each right under <annotation>"
            )
        content = _content(child, tag)
        if tag not in children:
            children[tag] = content
        elif isinstance(children[tag], list):
            children[tag].append(content)
        else:
            children[tag] = [children[tag], content]
    return children


def _explained(error: etree.XMLSyntaxError, content: bytes) -> AnnotationError:
    cause = " ".join(error.msg.split())
    if "depth" in cause and "Excessive" in cause:
        return AnnotationError(f"tags are nested deeper than the limit of {MAX_DEPTH}")
    if "encoding" in cause.lower():
        return AnnotationError(f"cannot decode the text ({cause})", NAME_THE_ENCODING)
    if "entity" in cause.lower() and b"<!ENTITY" not in content and _BARE_AMPERSAND.search(content):
        return AnnotationError(f"line {error.lineno} has a bare &, which XML writes as &amp;")
    return AnnotationError(f"broken XML ({cause})")
