"""Arguments that are one for all boxes, or one for each image: shapes, windows and flags."""

from typing import Any

import numpy as np

from .._arrays import Array, in_torch_compile, leading_array, library_of, to_numpy
from .._core.arguments import height_and_width, require_real
from .._dispatch.operands import Workspace, broadcast_shape, gather, is_live, shaped_as_boxes


def is_constant(values: Any) -> bool:
    """Whether this is a flat list of Python numbers."""
    return isinstance(values, (list, tuple)) and all(type(item) in (int, float) for item in values)


def host_values(x: Any, name: str) -> Array | None:
    """The values of an argument, if reading them neither synchronizes nor cuts a trace."""
    parts = x if isinstance(x, (list, tuple)) else [x]
    if in_torch_compile() or any(is_live(leading_array(part)) for part in parts):
        return None
    lead = leading_array(x)
    return require_real(to_numpy(x, name), name) if library_of(lead).is_on_host(lead) else None


def as_setting(values: Array) -> Array:
    """Host values that must not widen float32 boxes, as float64 or integers would."""
    return values.astype(np.float32)


def gather_with_shape(image_shape: Any, **operands: Any) -> tuple[Workspace, list[Array], Any]:
    """`gather`, with the first operand as boxes, and the height and width that go with them."""
    sides = None
    if is_constant(image_shape):
        sides = height_and_width(image_shape)
    elif (shapes := host_values(image_shape, "image_shape")) is not None:
        if shapes.ndim < 2:
            sides = height_and_width(image_shape)
        else:
            for shape in np.unique(shapes, axis=0):
                height_and_width(shape)
            image_shape = as_setting(shapes)

    space, arrays = gather(**operands) if sides else gather(**operands, image_shape=image_shape)
    arrays[0] = shaped_as_boxes(arrays[0], next(iter(operands)))
    if sides:
        return space, arrays, sides
    *arrays, shapes = arrays
    if not len(shapes.shape) or shapes.shape[-1] not in (2, 3, None):
        raise ValueError(f"image_shape must hold 2 or 3 numbers, got shape {tuple(shapes.shape)}")
    shapes = per_image(shapes, arrays[0], "image_shape")
    return space, arrays, (shapes[..., 0], shapes[..., 1])


def per_image(values: Array, boxes: Array, name: str) -> Array:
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
