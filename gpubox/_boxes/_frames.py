"""Boxes after their image is flipped, cropped or letterboxed."""

from typing import Any

import numpy as np

from .._arrays import PLAIN, Array, gpu, library_of, no_autograph
from .._core import formulas, frames
from .._core.arguments import height_and_width, number, require_boxes
from .._core.types import ArrayLike, ArrayT
from .._core.units import PIXELS_FROM, in_unit, locate, show
from .._dispatch.elementwise import evaluate
from .._dispatch.operands import Workspace, gather, shaped_as_boxes, stack_tensors
from ._per_image import as_setting, gather_with_shape, host_values, is_constant, per_image


@no_autograph
def flip_boxes(
    boxes: ArrayLike[ArrayT],
    *,
    horizontal: Any = True,
    vertical: Any = False,
    image_shape: Any = None,
) -> ArrayT:
    """Boxes after their image is flipped. Padding stays as it is.

    >>> gpubox.flip_boxes([0.0, 0.25, 0.25, 0.5])
    array([0.75, 0.25, 1.  , 0.5 ])
    >>> gpubox.flip_boxes([10, 20, 110, 220], image_shape=(375, 500))
    array([390.,  20., 490., 220.], dtype=float32)

    Args:
        boxes: (..., 4) xyxy: normalized, or in pixels if `image_shape` is given.
        horizontal, vertical: Bools, or for (B, G, 4) boxes (B,) arrays of them.
        image_shape: As for `normalize_bboxes`.
    """
    flags = {"horizontal": horizontal, "vertical": vertical}
    arrays = {name: flag for name, flag in flags.items() if not isinstance(flag, bool)}
    for name, flag in arrays.items():
        if (values := host_values(flag, name)) is not None:
            arrays[name] = values.astype(bool)  # float64 flags would widen the boxes.
    space, (boxes, *taken), sides = _gather(image_shape, boxes=boxes, **arrays)
    for name, flag in zip(arrays, taken, strict=True):
        flags[name] = per_image(flag[..., None], boxes, name)[..., 0]
    if sides:
        return evaluate(space, frames.flip, [boxes], (*flags.values(), *sides))
    return evaluate(space, frames.flip_unit, [boxes], (*flags.values(),), explain=_refuse_pixels)


@no_autograph
def crop_boxes(
    boxes: ArrayLike[ArrayT], window: Array, *, min_visible: float = 0.25, image_shape: Any = None
) -> ArrayT:
    """Boxes after their image is cropped to `window`, and clipped to it.

    A box with less than `min_visible` of its area left becomes a row of zeros, which is padding.
    One that is malformed stays as it is, for assignment to refuse.

    >>> gpubox.crop_boxes([[0.25, 0.25, 0.75, 0.5], [0.6, 0, 1, 1]], [0, 0, 0.5, 1])
    array([[0.5 , 0.25, 1.  , 0.5 ],
           [0.  , 0.  , 0.  , 0.  ]])

    Args:
        boxes: (..., 4) normalized xyxy, which come back normalized to the window. With
            `image_shape` they are in pixels, and come back in pixels from the window's corner.
        window: Always normalized xyxy: (4,), or (B, 4) for (B, G, 4) boxes. One that reaches past
            the image zooms out.
        image_shape: As for `normalize_bboxes`.
    """
    min_visible = number(min_visible, "min_visible")
    space, arrays, numbers, sides = _gather_with_window(boxes, window, image_shape)
    if sides:
        return evaluate(space, frames.crop, arrays, (*numbers, min_visible, *sides))
    return evaluate(
        space, frames.crop_unit, arrays, (*numbers, min_visible), explain=_refuse_pixels
    )


@no_autograph
def uncrop_boxes(boxes: ArrayLike[ArrayT], window: Array) -> ArrayT:
    """(..., 4) `boxes` that are normalized to a `window`, as normalized to the whole image.

    It is the inverse of `crop_boxes`. Padding stays as it is, and nothing is clipped.

    >>> gpubox.uncrop_boxes([[0.5, 0.25, 1, 0.5]], [0, 0, 0.5, 1])
    array([[0.25, 0.25, 0.5 , 0.5 ]])
    """
    space, arrays, numbers, _ = _gather_with_window(boxes, window, None)
    if space.library is PLAIN and (values := host_values(arrays[0], "boxes")) is not None:
        # A detector gives a few wild boxes too, so the typical one decides.
        valid = values[formulas.is_valid_box(np.moveaxis(values, -1, 0))]
        if len(valid) and np.median(valid[:, :2] + valid[:, 2:]) / 2 > formulas.UNIT_LIMIT:
            raise ValueError(
                "boxes seem to be in pixels, and must be normalized: use normalize_bboxes"
            )
    return evaluate(space, frames.uncrop, arrays, numbers)


@no_autograph
def letterbox_window(image_shapes: ArrayLike[ArrayT], input_shape: Any) -> ArrayT:
    """The window for `crop_boxes` that fits an image into an input, centred and unstretched.

    As in ultralytics, the scaled image is rounded to whole pixels, and an odd pixel of padding
    goes to the right or the bottom.

    >>> gpubox.letterbox_window((100, 200), (640, 640))
    array([ 0. , -0.5,  1. ,  1.5], dtype=float32)

    Args:
        image_shapes: One (height, width), or (B, 2).
        input_shape: The network's (height, width), in pixels.

    Returns:
        Normalized xyxy, which reaches past the image by the padding: (4,) or (B, 4).
    """
    height, width = height_and_width(input_shape, "input_shape")
    if (values := host_values(image_shapes, "image_shapes")) is not None:
        for shape in np.unique(values, axis=0) if values.ndim == 2 else [values]:
            height_and_width(shape, "image_shapes")
    space, (shapes,) = gather(image_shapes=image_shapes)
    if len(shapes.shape) not in (1, 2) or shapes.shape[-1] not in (2, 3, None):
        raise ValueError(f"image_shapes must have shape (2,) or (B, 2), got {tuple(shapes.shape)}")
    if values is not None:  # float32 rounds a few sides of n + 0.5 pixels the other way.
        shapes = values.astype(np.float64)
    return evaluate(space, frames.letterbox, [], (shapes[..., 0], shapes[..., 1], height, width))


def _gather(image_shape: Any, **operands: Any) -> tuple[Workspace, list[Array], Any]:
    if image_shape is None:
        space, arrays = gather(**operands)
        arrays[0] = shaped_as_boxes(arrays[0], "boxes")
        return space, arrays, None
    space, arrays, sides = gather_with_shape(image_shape, **operands)
    boxes, shapes = host_values(arrays[0], "boxes"), host_values(image_shape, "image_shape")
    if (
        boxes is not None
        and shapes is not None
        and boxes.size
        and shapes[..., :2].min() > PIXELS_FROM
    ):
        valid = boxes[formulas.is_valid_box(np.moveaxis(boxes, -1, 0))]
        if len(valid) and in_unit(valid.min(), valid.max()):
            raise ValueError("all boxes seem to be normalized, so leave image_shape out")
    return space, arrays, sides


def _gather_with_window(
    boxes: Any, window: Any, image_shape: Any
) -> tuple[Workspace, list[Array], tuple[Any, ...], Any]:
    """A workspace, its arrays of boxes, the window if it is none of them, and the image's sides."""
    boxes, window = stack_tensors(boxes, "boxes"), stack_tensors(window, "window")
    if (values := host_values(window, "window")) is not None:
        _check_window(values)
    if is_constant(window) and gpu.is_cupy(boxes):
        space, arrays, sides = _gather(image_shape, boxes=boxes)
        return space, arrays, (tuple(map(float, window)),), sides  # This saves an upload.
    if isinstance(window, (list, tuple)) and not library_of(boxes).is_float64(boxes):
        window = as_setting(np.asarray(window))
    space, (boxes, window), sides = _gather(image_shape, boxes=boxes, window=window)
    return space, [boxes, per_image(shaped_as_boxes(window, "window"), boxes, "window")], (), sides


def _check_window(window: Array) -> None:
    require_boxes(window.shape, "window")
    if not formulas.is_valid_box(window.T).all():
        raise ValueError(f"window must be xyxy, with x1 < x2 and y1 < y2, got {window.tolist()}")
    if (window[..., 2:] - window[..., :2]).min(axis=-1).max(initial=0) > frames.WINDOW_LIMIT:
        raise ValueError(
            f"window {window.tolist()} seems to be in pixels, and must be normalized: "
            "use normalize_bboxes on it"
        )


def _refuse_pixels(boxes: Array, _: Array) -> None:
    xyxy: Any = np.moveaxis(boxes, -1, 0)
    in_pixels = frames.seems_in_pixels(xyxy) & formulas.is_valid_box(xyxy)
    if in_pixels.any():
        place = tuple(np.argwhere(in_pixels)[0])
        raise ValueError(
            f"boxes: {locate(place)}, {show(boxes[place])}, seems to be in pixels. "
            "Pass image_shape=(height, width), or normalized boxes"
        )
