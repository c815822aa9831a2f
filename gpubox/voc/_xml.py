"""An XML file as nested dictionaries, within limits on size and depth."""

from pathlib import Path
from typing import Any, NoReturn
from xml.parsers import expat

import xmltodict

from ..data import AnnotationError, Hint

MAX_BYTES = 16 * 2**20  # some 40,000 objects
MAX_DEPTH = 500  # VOC needs 5

_ENCODING_ADVICE = Hint("If it is not UTF-8, name its encoding with {}", "encoding")


def read_xml(path: Path, encoding: str | None) -> dict[str, Any]:
    """Parse a file, with tags in lower case, no attributes, and `object` always a list.

    Without `encoding`, the parser follows the byte order mark or the XML declaration.
    """
    if path.stat().st_size > MAX_BYTES:
        raise AnnotationError(f"the file is larger than the limit of {MAX_BYTES >> 20} MiB")
    content = path.read_bytes().lstrip()
    if not content:
        raise AnnotationError("the file is empty")
    try:
        document = content.decode(encoding) if encoding else content
        # Only a file with that many tags can be too deep, which spares most files a second pass.
        if content.count(b"<") > MAX_DEPTH:
            _check_depth(document)
        return xmltodict.parse(
            document, xml_attribs=False, force_list=("object",), postprocessor=_lower_tag
        )
    except AnnotationError:
        raise
    except expat.ExpatError as error:
        hints = [] if encoding or content.isascii() else [_ENCODING_ADVICE]
        raise AnnotationError(f"broken XML ({error})", *hints) from None
    except (ValueError, LookupError) as error:
        # xmltodict reports entities and unreadable encodings with the same type.
        if "entities" in str(error):
            _refuse_entities()
        raise AnnotationError(f"cannot decode the text ({error})", _ENCODING_ADVICE) from None


def _lower_tag(path: list[tuple[str, object]], tag: str, value: object) -> tuple[str, object]:
    tag = tag.lower()
    if tag == "object" and len(path) > 2 and path[0][0].lower() == "annotation":
        raise AnnotationError(
            f"has an <object> inside <{path[-2][0]}>, but VOC has each right under <annotation>"
        )
    return tag, value


def _refuse_entities(*_declaration: object) -> NoReturn:
    raise AnnotationError("entity declarations (<!ENTITY ...>) are not allowed") from None


def _check_depth(document: str | bytes) -> None:
    """Stop at the first tag that is too deep: xmltodict has no hook for an opening tag."""
    open_tags: list[str] = []

    def enter(tag: str, _attributes: object) -> None:
        open_tags.append(tag)
        if len(open_tags) > MAX_DEPTH:
            raise AnnotationError(f"tags are nested deeper than the limit of {MAX_DEPTH}")

    parser = expat.ParserCreate()
    parser.StartElementHandler = enter
    parser.EndElementHandler = lambda _tag: open_tags.pop()
    parser.EntityDeclHandler = _refuse_entities
    parser.Parse(document, True)
