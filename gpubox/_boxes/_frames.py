"""Changing the format, units or frame of boxes."""

from typing import Any

from .._arrays import PLAIN, Array, library_of, no_autograph
from .._core import formulas
from .._core.arguments import height_and_width, number, one_of, require_boxes
from .._core.formulas import FORMATS
from .._dispatch.elementwise import (
    admit,
    as_boxes,
    as_floats,
    broadcast_shape,
    evaluate,
    is_live,
    map_boxes,
    shaped_as_boxes,
    stack_tensors,
)
from .._dispatch.faults import PIXELS_FROM


@no_autograph
def box_convert(boxes: Array, in_fmt: str, out_fmt: str) -> Array:
    """(..., 4) boxes from one of "xyxy", "xywh", "cxcywh" and "yxyx" to another.

    >>> gpubox.box_convert([10, 20, 30, 40], "xywh", "xyxy")
    array([10., 20., 40., 60.], dtype=float32)
    """
    one_of(in_fmt, FORMATS, "in_fmt")
    one_of(out_fmt, FORMATS, "out_fmt")
    if in_fmt == out_fmt:
        in_fmt = out_fmt = "xyxy"  # A copy, without the rounding of a round trip.
    return map_boxes(formulas.convert, FORMATS.index(in_fmt), FORMATS.index(out_fmt), boxes=boxes)


@no_autograph
def convert_bboxes_to_center_size(bboxes: Array) -> Array:
    """(..., 4) corners as `cx, cy, w, h`. The encoders take corners and do this themselves.

    >>> gpubox.convert_bboxes_to_center_size([0, 0, 10, 20])
    array([ 5., 10., 10., 20.], dtype=float32)
    """
    return box_convert(bboxes, "xyxy", "cxcywh")


@no_autograph
def normalize_bboxes(bboxes: Array, image_shape: Any) -> Array:
    """(..., 4) pixel boxes in 0..1. `image_shape` is (height, width) or (height, width, channels).

    >>> gpubox.normalize_bboxes([50, 50, 100, 100], (100, 200))
    array([0.25, 0.5 , 0.5 , 1.  ], dtype=float32)
    """
    parts = image_shape if isinstance(image_shape, list | tuple) else [image_shape]
    if not any(map(is_live, parts)):
        return map_boxes(formulas.normalize, *height_and_width(image_shape), bboxes=bboxes)
    space, (bboxes, sides) = as_floats(bboxes=bboxes, image_shape=image_shape)
    bboxes = shaped_as_boxes(bboxes, "bboxes")
    if tuple(sides.shape) not in ((2,), (3,), (None,)):
        raise ValueError(f"image_shape must hold 2 or 3 numbers, got shape {tuple(sides.shape)}")
    return evaluate(space, formulas.normalize, [bboxes], sides[0], sides[1])


@no_autograph
def flip_boxes(boxes: Array, *, horizontal: Any = True, vertical: Any = False) -> Array:
    """Boxes in 0..1 after their image is flipped. Padding stays as it is.

    `horizontal` and `vertical` are bools, or for (B, G, 4) boxes (B,) arrays of them.

    >>> gpubox.flip_boxes([0.0, 0.25, 0.25, 0.5])
    array([0.75, 0.25, 1.  , 0.5 ])
    """
    if isinstance(horizontal, bool) and isinstance(vertical, bool):
        return map_boxes(formulas.flip, horizontal, vertical, boxes=boxes)
    space, (boxes, horizontal, vertical) = as_floats(
        boxes=boxes, horizontal=horizontal, vertical=vertical
    )
    boxes = shaped_as_boxes(boxes, "boxes")
    horizontal, vertical = (
        _per_image(flag[..., None], boxes, name)[..., 0] != 0
        for name, flag in (("horizontal", horizontal), ("vertical", vertical))
    )
    return evaluate(space, formulas.flip, [boxes], horizontal, vertical)


@no_autograph
def crop_boxes(boxes: Array, window: Array, *, min_visible: float = 0.25) -> Array:
    """Boxes in 0..1 after their image is cropped to `window`, and clipped to it.

    A box with less than `min_visible` of its area left becomes a row of zeros, which is padding.
    One that is malformed or in pixels stays as it is, for assignment to refuse. `window` is corners
    in 0..1: (4,), or (B, 4) for (B, G, 4) boxes. One that reaches past the image zooms out.

    >>> gpubox.crop_boxes([[0.25, 0.25, 0.75, 0.5], [0.6, 0, 1, 1]], [0, 0, 0.5, 1])
    array([[0.5 , 0.25, 1.  , 0.5 ],
           [0.  , 0.  , 0.  , 0.  ]])
    """
    min_visible = number(min_visible, "min_visible")
    boxes, window = stack_tensors(boxes, "boxes"), stack_tensors(window, "window")
    if isinstance(window, list | tuple):  # Python numbers must not widen float32 boxes.
        window = admit(PLAIN, window, "window").astype(
            "f8" if library_of(boxes).is_float64(boxes) else "f4"
        )
    if not is_live(window) and library_of(window).is_on_host(window):
        _check_window(admit(PLAIN, window, "window"))
    space, (boxes, window) = as_boxes(boxes=boxes, window=window)
    window = _per_image(window, boxes, "window")
    return evaluate(space, formulas.crop, [boxes, window], min_visible)


def _check_window(window: Array) -> None:
    require_boxes(window.shape, "window")
    if not formulas.is_real(window.T).all():
        raise ValueError(f"window must be corners x1 < x2 and y1 < y2, got {window.tolist()}")
    if (window[..., 2:] - window[..., :2]).max(initial=0) > PIXELS_FROM:
        raise ValueError(
            f"window {window.tolist()} seems to be in pixels. Like the boxes, it must be in 0..1: "
            "use normalize_bboxes on both"
        )


def _per_image(values: Array, boxes: Array, name: str) -> Array:
    """(K,) values as they are, or (B, K) values as (B, 1, K), to go with (B, G, 4) boxes."""
    if len(values.shape) == 1:
        return values
    if len(values.shape) != len(boxes.shape) - 1:
        raise ValueError(
            f"{name} must be one for all boxes, or one for each image of (B, G, 4) boxes; "
            f"boxes has shape {tuple(boxes.shape)}"
        )
    broadcast_shape(**{name: values.shape[:-1], "the batch": boxes.shape[:-2]})
    return values[..., None, :]
