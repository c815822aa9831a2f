"""Running a formula over arrays of boxes in the caller's own library, so that gradients flow."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._arrays import Array, Library, library_of
from ._formulas import Box
from ._validate import require_boxes, require_real


def is_live(x: Array) -> bool:
    """Whether `x` is traced or records gradients, and so must stay in its library."""
    library = library_of(x)
    return library.is_symbolic(x) or library.records_gradient(x)


def as_floats(**operands: Array) -> tuple[Any, list[Array]]:
    """A namespace, and the operands as its arrays of one float dtype on one device.

    The first operand's library is used, unless that would cut another's gradient.
    """
    lead = next(filter(is_live, operands.values()), next(iter(operands.values())))
    library = library_of(lead)
    arrays = [_admit(library, x, name) for name, x in operands.items()]
    wide = any(
        library_of(x) is library and library.is_float64(array)
        for x, array in zip(operands.values(), arrays, strict=True)
    )
    return library.namespace(lead), [library.to_float(array, lead, wide) for array in arrays]


def _admit(library: Library, x: Array, name: str) -> Array:
    if library.owns(x):
        if "complex" in str(x.dtype) or "string" in str(x.dtype):
            raise TypeError(f"{name} must hold real numbers, got dtype {x.dtype}")
        return x
    if is_live(x):
        raise TypeError(f"{name} is a {library_of(x).name} tensor among {library.name} tensors")
    return require_real(library_of(x).unwrap(x), name)


def as_boxes(**operands: Array) -> tuple[Any, list[Array]]:
    """`as_floats` for (..., 4) arrays. An empty list is no boxes."""
    xp, arrays = as_floats(**operands)
    for index, name in enumerate(operands):
        if isinstance(arrays[index], np.ndarray) and arrays[index].shape == (0,):
            arrays[index] = arrays[index].reshape(0, 4)
        require_boxes(tuple(arrays[index].shape), name)
    return xp, arrays


def broadcast_shape(**shapes: tuple[Any, ...]) -> tuple[int, ...]:
    """The shape that these broadcast to. A size that is unknown while tracing counts as 1."""
    known = [[size if isinstance(size, int) else 1 for size in s] for s in shapes.values()]
    try:
        return np.broadcast_shapes(*known)
    except ValueError:
        listed = " and ".join(f"{name} {tuple(shape)}" for name, shape in shapes.items())
        raise ValueError(f"the shapes of {listed} do not broadcast") from None


def coordinates(boxes: Array) -> Box:
    return boxes[..., 0], boxes[..., 1], boxes[..., 2], boxes[..., 3]


def map_boxes(formula: Callable[..., Box], *constants: Any, **operands: Array) -> Array:
    """`formula(xp, *operands, *constants)` for each row of (..., 4) operands, which broadcast."""
    with np.errstate(all="ignore"):
        xp, arrays = as_boxes(**operands)
        if len(arrays) > 1:
            broadcast_shape(**{name: x.shape for name, x in zip(operands, arrays, strict=True)})
        return xp.stack(formula(xp, *map(coordinates, arrays), *constants), -1)
