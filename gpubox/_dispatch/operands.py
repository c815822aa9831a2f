"""The arguments of a formula, brought into one library and one dtype."""

from typing import Any, NamedTuple

import numpy as np

from .._arrays import PLAIN, Array, Library, gpu, in_torch_compile, library_of, to_plain
from .._core.arguments import require_boxes, require_real
from .._core.units import require_float32_precision


class Workspace(NamedTuple):
    """Where a formula runs."""

    library: Any
    """A framework, whose own ops do the work, or `PLAIN` for a backend."""
    home: Library
    """The library of the result."""
    dtype: str
    device: int | None = None
    """The GPU of plain operands."""


_NUMPY = Workspace(PLAIN, PLAIN, "float32")


def is_live(x: Array) -> bool:
    """Whether `x` is traced or records gradients, and so must stay in its library."""
    library = library_of(x)
    return library.is_symbolic(x) or library.records_gradient(x)


def gather(**operands: Any) -> tuple[Workspace, list[Array]]:
    """A workspace, and the operands as its arrays. On a GPU, plain ones keep their dtypes."""
    given = list(operands.values())
    if not in_torch_compile() and all(
        type(x) is np.ndarray and x.dtype == np.float32 for x in given
    ):
        return _NUMPY, given  # What the rest comes to, in a tenth of the time.
    given = [stack_tensors(x, name) for name, x in operands.items()]

    # 1. The result goes to the first operand's library, unless that would cut another's gradient.
    live = [x for x in given if is_live(x)]
    lead = (live or given)[0]
    home = library_of(lead)
    # 2. With no gradient to carry, host tensors are worked on as NumPy views, which is quicker.
    library: Any = PLAIN if not live and home.is_on_host(lead) else home
    arrays = [as_operand(library, x, name) for name, x in zip(operands, given, strict=True)]
    # 3. Only float64 of the result's own library widens it: another's is seldom meant to.
    is_float64 = any(
        library_of(x) is home and library.is_float64(array)
        for x, array in zip(given, arrays, strict=True)
    )
    dtype = "float64" if is_float64 else "float32"
    # 4. All operands go to the leading one's device, in that dtype.
    if library is not PLAIN:
        xp = library.xp
        tensors = [xp.astype(library.convert(x, lead), getattr(xp, dtype)) for x in arrays]
        return Workspace(library, home, dtype), tensors
    device = None if in_torch_compile() else PLAIN.device(arrays[0])
    arrays = [_plain_on(device, x, dtype, name) for name, x in zip(operands, arrays, strict=True)]
    return Workspace(PLAIN, home, dtype, device), arrays


def _plain_on(device: int | None, array: Array, dtype: str, name: str) -> Array:
    if in_torch_compile():
        return array.astype(dtype)
    array = gpu.move(array, device)
    if device is not None or array.dtype == dtype:
        return array
    if dtype == "float32" and array.shape[-1:] == (4,):
        require_float32_precision(array, name)
    with np.errstate(over="ignore"):
        return array.astype(dtype)


def gather_boxes(**operands: Any) -> tuple[Workspace, list[Array]]:
    """`gather` for (..., 4) arrays."""
    space, arrays = gather(**operands)
    return space, [shaped_as_boxes(x, name) for name, x in zip(operands, arrays, strict=True)]


def shaped_as_boxes(array: Array, name: str) -> Array:
    if isinstance(array, np.ndarray) and array.shape == (0,):
        return array.reshape(0, 4)  # An empty list is no boxes.
    require_boxes(tuple(array.shape), name)
    return array


def stack_tensors(x: Any, name: str) -> Array:
    """A list with tensors in it as one tensor. NumPy would read it, but cut their gradients."""
    if not isinstance(x, (list, tuple)) or all(type(item) in (int, float) for item in x):
        return x
    items = {f"{name}[{index}]": stack_tensors(item, name) for index, item in enumerate(x)}
    tensors = {key: item for key, item in items.items() if library_of(item) is not PLAIN}
    if not tensors:
        return x
    first = next(iter(tensors.values()))
    if "int" in str(first.dtype) and all(_are_alike(item, first) for item in items.values()):
        library: Any = library_of(first)
        return library.xp.stack(list(items.values()), axis=0)  # Labels must stay integers.
    order = tensors | items  # A tensor leads.
    space, arrays = gather(**order)
    by_name = dict(zip(order, arrays, strict=True))
    parts = [by_name[key] for key in items]
    if space.library is PLAIN:
        return space.home.wrap(np.stack(parts))
    return space.library.xp.stack(parts, axis=0)


def _are_alike(a: Any, b: Array) -> bool:
    return library_of(a) is library_of(b) and a.dtype == b.dtype and a.shape == b.shape


def as_operand(library: Library, x: Array, name: str) -> Array:
    """An argument as real numbers: `library`'s own array, or else a plain one."""
    if library.owns(x):
        if "complex" in str(x.dtype) or "string" in str(x.dtype):
            raise TypeError(f"{name} must hold real numbers, got dtype {x.dtype}")
        return x
    if is_live(x):
        raise TypeError(f"{name} is a {library_of(x).name} tensor among {library.name} tensors")
    if in_torch_compile():  # It hides NumPy's dtypes, and does not follow `__array__`.
        return np.asarray(getattr(x, "boxes", x))
    return require_real(to_plain(x, name), name)


def broadcast_shape(**shapes: tuple[Any, ...]) -> tuple[int, ...]:
    """The shape that these broadcast to. A size that is unknown while tracing counts as 1."""
    known = [[size if isinstance(size, int) else 1 for size in s] for s in shapes.values()]
    result = []
    for axis in range(-max([len(shape) for shape in known]), 0):  # torch 2.8 cannot trace NumPy's.
        sizes = [shape[axis] for shape in known if len(shape) >= -axis and shape[axis] != 1] or [1]
        if any(size != sizes[0] for size in sizes):
            listed = " and ".join(f"{name} {tuple(shape)}" for name, shape in shapes.items())
            raise ValueError(f"the shapes of {listed} do not broadcast")
        result.append(sizes[0])
    return tuple(result)
