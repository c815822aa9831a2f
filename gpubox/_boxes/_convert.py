"""Changing the format or units of boxes."""

from typing import Any

from .._arrays import library_of, no_autograph
from .._core import frames
from .._core.arguments import one_of
from .._core.frames import FORMATS
from .._core.types import ArrayLike, ArrayT, BoxFormat
from .._dispatch.elementwise import evaluate, map_boxes
from ._per_image import gather_with_shape


@no_autograph
def box_convert(boxes: ArrayLike[ArrayT], in_fmt: BoxFormat, out_fmt: BoxFormat) -> ArrayT:
    """(..., 4) `boxes` of `in_fmt` as `out_fmt`: each is "xyxy", "xywh", "cxcywh" or "yxyx".

    Rows of 0 and rows of -1 stay as they are, and so stay padding.

    >>> gpubox.box_convert([10, 20, 30, 40], "xywh", "xyxy")
    array([10., 20., 40., 60.], dtype=float32)
    """
    one_of(in_fmt, FORMATS, "in_fmt")
    one_of(out_fmt, FORMATS, "out_fmt")
    declared, boxes = library_of(boxes).declared_format(boxes)
    if declared not in (None, in_fmt):
        raise ValueError(f"in_fmt is {in_fmt!r}, but these BoundingBoxes are {declared!r}")
    if in_fmt == out_fmt:
        in_fmt = out_fmt = "xyxy"  # A copy, without the rounding of a round trip.
    return map_boxes(frames.convert, FORMATS.index(in_fmt), FORMATS.index(out_fmt), boxes=boxes)


@no_autograph
def convert_bboxes_to_center_size(bboxes: ArrayLike[ArrayT]) -> ArrayT:
    """(..., 4) xyxy `bboxes` as `cx, cy, w, h`. The encoders take xyxy and do this themselves.

    >>> gpubox.convert_bboxes_to_center_size([0, 0, 10, 20])
    array([ 5., 10., 10., 20.], dtype=float32)
    """
    return box_convert(bboxes, "xyxy", "cxcywh")


@no_autograph
def normalize_bboxes(bboxes: ArrayLike[ArrayT], image_shape: Any) -> ArrayT:
    """(..., 4) `bboxes` in pixels as normalized ones.

    `image_shape` is (height, width) or (height, width, channels), or for (B, G, 4) boxes a (B, 2)
    array with one for each image.

    >>> gpubox.normalize_bboxes([50, 50, 100, 100], (100, 200))
    array([0.25, 0.5 , 0.5 , 1.  ], dtype=float32)
    """
    space, boxes, sides = gather_with_shape(image_shape, bboxes=bboxes)
    return evaluate(space, frames.normalize, boxes, sides)


@no_autograph
def denormalize_bboxes(bboxes: ArrayLike[ArrayT], image_shape: Any) -> ArrayT:
    """(..., 4) normalized `bboxes` in pixels of `image_shape`: the inverse of `normalize_bboxes`.

    >>> gpubox.denormalize_bboxes([0.25, 0.5, 0.5, 1], (100, 200))
    array([ 50.,  50., 100., 100.])
    """
    space, boxes, sides = gather_with_shape(image_shape, bboxes=bboxes)
    return evaluate(space, frames.denormalize, boxes, sides)
