"""One VOC annotation file."""

import math
import os
import reprlib
import warnings
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict

from .._core.formulas import Box
from ..data._classes import Classes, ClassMap
from ..data._messages import AnnotationError, AnnotationWarning, printable
from ..data._table import MAX_SIDE, degrees, upright_hull
from ..data._text import check_encoding
from ._xml import read_xml

Element = dict[str, Any]

_NAMES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train",
    "tvmonitor",
)  # fmt: skip

VOC_LABELS = {name: label for label, name in enumerate(_NAMES, 1)}
"""The twenty Pascal VOC classes and their labels: aeroplane 1, person 15."""

_DIFFICULT = {
    "0": False, "0.0": False, "false": False, "no": False, "": False, "unspecified": False,
    "1": True, "1.0": True, "true": True, "yes": True,
}  # fmt: skip


class Annotation(NamedTuple):
    """What a file says, unrepaired. The three lists have an entry for each object."""

    filename: str  # empty if not given
    width: int  # 0 if not given
    height: int
    names: list[str]
    boxes: list[Box]
    difficult: list[bool]


class ParsedObject(TypedDict):
    """An object's label, its xyxy in pixels, and 1 if it is difficult, else 0."""

    class_id: int
    bbox: list[float]
    difficult: int


class ParsedAnnotation(TypedDict):
    """The file's `<filename>`, or else its stem with `.jpg`; the image's size; and its objects."""

    image_path: str
    width: int
    height: int
    objects: list[ParsedObject]


def parse_voc_annotation(
    xml_path: str | os.PathLike[str],
    classes: Classes | None = None,
    *,
    origin: Literal[0, 1] = 1,
    encoding: str | None = None,
) -> ParsedAnnotation:
    """Read one Pascal VOC file as it is: nothing is clipped, and an unknown size is 0.

    >>> gpubox.parse_voc_annotation("examples/sample/Annotations/stop.xml")["objects"][0]
    {'class_id': 6, 'bbox': [40.0, 130.0, 310.0, 260.0], 'difficult': 0}

    Args:
        xml_path: The annotation file.
        classes: A list of names, numbered from 1, or a mapping of name to id. The default is
            `VOC_LABELS`. Objects of other classes are skipped with a warning.
        origin: The coordinate of the first pixel, which is subtracted from every coordinate.
        encoding: For files that are not UTF-8 and do not say so, such as `"gbk"`.

    Returns:
        `{"image_path", "width", "height", "objects": [{"class_id", "bbox", "difficult"}]}`.

    Raises:
        AnnotationError: If the file is no valid VOC annotation.
    """
    check_reading_options(origin, encoding)
    class_map = ClassMap(VOC_LABELS if classes is None else classes)
    path = Path(xml_path)
    shown_path = printable(str(path))
    try:
        annotation = read_annotation(path, encoding)
    except AnnotationError as error:
        raise AnnotationError(f"{shown_path}: {error.problem}", *error.hints) from None

    labels = [class_map.label(name) for name in annotation.names]
    if 0 in labels:
        unknown = class_map.unknown(annotation.names)
        message = f"{shown_path}: skipped the objects of {unknown}, which are not in classes"
        warnings.warn(message, AnnotationWarning, stacklevel=2)
    objects = zip(labels, annotation.boxes, annotation.difficult, strict=True)
    return {
        "image_path": annotation.filename or f"{path.stem}.jpg",
        "width": annotation.width,
        "height": annotation.height,
        "objects": [
            {"class_id": label, "bbox": [c - origin for c in box], "difficult": int(difficult)}
            for label, box, difficult in objects
            if label
        ],
    }


def check_reading_options(origin: int | None, encoding: str | None) -> None:
    """Refuse a wrong option once, before it is blamed on every file."""
    if origin not in (None, 0, 1):
        raise ValueError(f"origin must be 0 or 1, got {origin!r}")
    check_encoding(encoding)


def read_annotation(path: Path, encoding: str | None) -> Annotation:
    """Read a file. An `AnnotationError` names the cause and leaves the file to the caller."""
    root = _child(read_xml(path, encoding), "annotation")
    size = _child(root, "size")
    annotation = Annotation(
        _text(root, "filename"), _side(size, "width"), _side(size, "height"), [], [], []
    )
    for number, element in enumerate(root.get("object", ()), 1):
        try:
            annotation.names.append(_name(element))
            annotation.boxes.append(_box(element))
            annotation.difficult.append(_difficult(element))
        except AnnotationError as error:
            raise AnnotationError(f"object {number}: {error}") from None
    return annotation


def _name(element: object) -> str:
    if isinstance(element, dict) and (name := _text(element, "name")):
        return name
    raise AnnotationError("<name> is missing or empty")


def _box(element: Element) -> Box:
    box = _child(element, "bndbox")
    if not box:
        shapes = [tag for tag in ("polygon", "robndbox") if tag in element]
        instead = f", only a <{shapes[0]}>; convert it to an upright box" if shapes else ""
        raise AnnotationError(f"has no <bndbox>{instead}")
    if "xmin" not in box and "x3" in box:
        raise AnnotationError("<bndbox> has the four corners of a quadrilateral; make it upright")
    x1, y1 = _number(box, "xmin"), _number(box, "ymin")
    x2, y2 = _number(box, "xmax"), _number(box, "ymax")
    if x2 < x1 or y2 < y1:
        axis, low, high = ("x", x1, x2) if x2 < x1 else ("y", y1, y2)
        raise AnnotationError(
            f"<{axis}max> {high:.10g} is less than <{axis}min> {low:.10g}; "
            "the file may hold a width and height (xywh)"
        )
    angle = _rotation(element["attributes"]) if "attributes" in element else 0
    return upright_hull((x1, y1, x2, y2), angle) if angle else (x1, y1, x2, y2)


def _rotation(attributes: object) -> float:
    """CVAT stores a rotated box upright, with the angle among its attributes."""
    listed = attributes.get("attribute") if isinstance(attributes, dict) else None
    for attribute in listed if isinstance(listed, list) else [listed]:
        if isinstance(attribute, dict) and attribute.get("name") == "rotation":
            return degrees(attribute.get("value"))
    return 0


def _difficult(element: Element) -> bool:
    text = _text(element, "difficult")
    difficult = _DIFFICULT.get(text.lower())
    if difficult is None:
        raise AnnotationError(f"<difficult> is {reprlib.repr(text)}, expected 0 or 1")
    return difficult


def _side(size: Element, tag: str) -> int:
    pixels = _number(size, tag) if size.get(tag) else 0
    if not 0 <= pixels <= MAX_SIDE:
        raise AnnotationError(f"<{tag}> is {pixels:.10g}, which is no image size")
    return round(pixels)


def _number(element: Element, tag: str) -> float:
    try:
        number = float(element[tag])
        if math.isfinite(number):
            return number
    except (KeyError, TypeError, ValueError):
        pass
    text = _text(element, tag)
    problem = f"is {reprlib.repr(text)}, which is not a number" if text else "is missing or empty"
    raise AnnotationError(f"<{tag}> {problem}")


def _text(element: Element, tag: str) -> str:
    value = element.get(tag) or ""
    if not isinstance(value, str):
        raise _misshapen(tag, value)
    return value


def _child(element: Element, tag: str) -> Element:
    value = element.get(tag) or {}
    if not isinstance(value, dict):
        raise _misshapen(tag, value)
    return value


def _misshapen(tag: str, value: object) -> AnnotationError:
    if isinstance(value, list):
        return AnnotationError(f"<{tag}> appears {len(value)} times, expected once")
    if isinstance(value, dict):
        return AnnotationError(f"<{tag}> holds other tags, expected text")
    return AnnotationError(f"<{tag}> holds the text {reprlib.repr(value)}, expected other tags")
