"""Running a formula over arrays of boxes in the caller's own library, so that gradients flow."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from .._arrays import NUMPY_NAMESPACE, PLAIN, Array, Library, in_torch_compile, library_of, to_plain
from .._backends import fastest_host_backend
from .._core.arguments import contiguous, require_boxes, require_real
from .._core.formulas import Box


def is_live(x: Array) -> bool:
    """Whether `x` is traced or records gradients, and so must stay in its library."""
    library = library_of(x)
    return library.is_symbolic(x) or library.records_gradient(x)


class Workspace(NamedTuple):
    """Where a formula runs."""

    xp: Any
    give: Callable[[Array], Array]
    """Turns a result into the caller's kind of array."""


_NUMPY = Workspace(NUMPY_NAMESPACE, PLAIN.wrap)
_KERNEL_FROM = 1024  # For fewer boxes, a kernel saves too little to be worth loading.


def as_floats(**operands: Array) -> tuple[Workspace, list[Array]]:
    """A workspace, and the operands as its arrays of one float dtype on one device.

    Results go to the first operand's library, unless that would cut another's gradient. With no
    gradient to carry, host tensors are worked on as NumPy views, which is quicker.
    """
    given = list(operands.values())
    if not in_torch_compile() and all(
        type(x) is np.ndarray and x.dtype == np.float32 for x in given
    ):
        return _NUMPY, given  # What the rest comes to, in a tenth of the time.
    given = [stack_tensors(x, name) for name, x in operands.items()]
    live = [x for x in given if is_live(x)]
    lead = (live or given)[0]
    home = library_of(lead)
    library = PLAIN if not live and home.is_on_host(lead) else home
    arrays = [admit(library, x, name) for name, x in zip(operands, given, strict=True)]
    wide = any(
        library_of(x) is home and library.is_float64(array)
        for x, array in zip(given, arrays, strict=True)
    )
    like = arrays[0] if library is PLAIN else lead
    space = Workspace(library.namespace(like), PLAIN.wrap if library is home else home.wrap)
    return space, [library.to_float(array, like, wide) for array in arrays]


def stack_tensors(x: Any, name: str) -> Array:
    """A list with tensors in it as one tensor. NumPy would read it, but cut their gradients."""
    if not isinstance(x, list | tuple) or all(type(item) in (int, float) for item in x):
        return x
    items = {f"{name}[{index}]": stack_tensors(item, name) for index, item in enumerate(x)}
    tensors = {key: item for key, item in items.items() if library_of(item) is not PLAIN}
    if not tensors:
        return x
    order = tensors | items  # A tensor leads.
    space, arrays = as_floats(**order)
    by_name = dict(zip(order, arrays, strict=True))
    stack = np.stack if isinstance(arrays[0], np.ndarray) else space.xp.stack
    return space.give(stack([by_name[key] for key in items], 0))


def admit(library: Library, x: Array, name: str) -> Array:
    """An argument as real numbers: `library`'s own array, or else a plain one."""
    if library.owns(x):
        if "complex" in str(x.dtype) or "string" in str(x.dtype):
            raise TypeError(f"{name} must hold real numbers, got dtype {x.dtype}")
        return x
    if is_live(x):
        raise TypeError(f"{name} is a {library_of(x).name} tensor among {library.name} tensors")
    if in_torch_compile():  # It hides NumPy's dtypes.
        return library_of(x).unwrap(x)
    return require_real(to_plain(x, name), name)


def as_boxes(**operands: Array) -> tuple[Workspace, list[Array]]:
    """`as_floats` for (..., 4) arrays."""
    space, arrays = as_floats(**operands)
    return space, [shaped_as_boxes(x, name) for name, x in zip(operands, arrays, strict=True)]


def shaped_as_boxes(array: Array, name: str) -> Array:
    if isinstance(array, np.ndarray) and array.shape == (0,):
        return array.reshape(0, 4)  # An empty list is no boxes.
    require_boxes(tuple(array.shape), name)
    return array


def quietly(array: Array) -> AbstractContextManager[Any]:
    """Silences NumPy's warnings about padding and overflow, if `array` is NumPy's."""
    return np.errstate(all="ignore") if type(array) is np.ndarray else nullcontext()


def broadcast_shape(**shapes: tuple[Any, ...]) -> tuple[int, ...]:
    """The shape that these broadcast to. A size that is unknown while tracing counts as 1."""
    known = [[size if isinstance(size, int) else 1 for size in s] for s in shapes.values()]
    try:
        return np.broadcast_shapes(*known)
    except ValueError:
        listed = " and ".join(f"{name} {tuple(shape)}" for name, shape in shapes.items())
        raise ValueError(f"the shapes of {listed} do not broadcast") from None


def coordinates(boxes: Array) -> Box:
    return library_of(boxes).coordinates(boxes)


def map_boxes(formula: Callable[..., Box], *constants: Any, **operands: Array) -> Array:
    """`formula(xp, *operands, *constants)` for each row of (..., 4) operands, which broadcast."""
    space, arrays = as_boxes(**operands)
    if len(arrays) > 1 and arrays[0].shape != arrays[1].shape:
        broadcast_shape(**{name: x.shape for name, x in zip(operands, arrays, strict=True)})
    return evaluate(space, formula, arrays, *constants)


def evaluate(
    space: Workspace, formula: Callable[..., Box], arrays: list[Array], *constants: Any
) -> Array:
    """`map_boxes` for operands and constants that are already in a workspace."""
    if _suits_a_kernel(arrays, constants):
        rows = [contiguous(x, x.dtype).reshape(-1, 4) for x in arrays]
        result = fastest_host_backend().map_rows(formula, rows, constants)
        return space.give(result.reshape(arrays[0].shape))
    with quietly(arrays[0]):
        parts = formula(space.xp, *map(coordinates, arrays), *constants)
    return space.give(space.xp.stack(parts, -1))


def _suits_a_kernel(arrays: list[Array], constants: tuple[Any, ...]) -> bool:
    """Whether these are many host boxes, and any second operand only repeats along leading axes."""
    first, last = arrays[0], arrays[-1]
    return (
        type(first) is np.ndarray
        and not in_torch_compile()
        and first.size >= 4 * _KERNEL_FROM
        and first.shape[-last.ndim :] == last.shape
        and all(isinstance(constant, int | float | tuple) for constant in constants)
    )
