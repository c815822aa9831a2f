"""Box arithmetic in one pass, where NumPy would take a strided one for every operation."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core.arguments import contiguous
from .. import numpy as definition
from ._compile import kernel
from ._threads import draw, run_threaded
from .simd import lanes, maths
from .simd.lanes import WIDTH
from .simd.memory import load_rows, store, store_rows

_BLOCK = 4096


def map_rows(
    formula: Callable[..., Any],
    boxes: Sequence[Array],
    numbers: Sequence[Any],
    rows: tuple[int, ...],
    result: Array,
) -> bool:
    if not _suits_the_kernel(boxes, numbers, rows):
        return definition.map_rows(formula, boxes, numbers, rows, result)
    first = last = _as_rows(boxes[0])
    if len(boxes) == 2:
        last = _as_rows(boxes[1])
    count, period = len(first), len(last)
    if period < count:  # A vector may then start at any row of the period.
        last = np.concatenate([last, last[np.arange(WIDTH) % period]])
    is_binary, gives_boxes = len(boxes) == 2, result.ndim > len(rows)
    if len(rows) != 1:
        result = result.reshape(first.shape if gives_boxes else -1)
    fill, is_spoiled = _kernel_for(formula, is_binary, gives_boxes), np.zeros(1, bool)
    nanoseconds = count * (1.5 if is_binary else 0.5)
    run_threaded(fill, count, nanoseconds, first, last, period, tuple(numbers), result, is_spoiled)
    return not is_spoiled[0]


def _as_rows(boxes: Array) -> Array:
    boxes = contiguous(boxes, boxes.dtype)
    return boxes if boxes.ndim == 2 else boxes.reshape(-1, 4)


def _suits_the_kernel(
    boxes: Sequence[Array], numbers: Sequence[Any], rows: tuple[int, ...]
) -> bool:
    """Whether the numbers are constants, and a second operand only repeats along leading axes."""
    for number in numbers:
        if not isinstance(number, (float, int, tuple)):
            return False
    shape, last = boxes[0].shape, boxes[-1].shape
    return shape[:-1] == rows and shape[-len(last) :] == last


@cache
def _kernel_for(
    formula: Callable[..., Any], is_binary: bool, gives_boxes: bool
) -> Callable[..., None]:
    def fill_rows(
        counter: Array,
        boxes: Array,
        others: Array,
        period: int,
        numbers: Any,
        result: Array,
        is_spoiled: Array,
    ) -> None:
        for task in draw(counter, -(-len(boxes) // _BLOCK)):
            spoiled = lanes.full(result.dtype.type(0))  # NaN after any value that is not finite.
            for start in range(task * _BLOCK, min((task + 1) * _BLOCK, len(boxes)), WIDTH):
                row = min(start, len(boxes) - WIDTH)  # The last vector overlaps the one before.
                box = load_rows(boxes, row)
                if is_binary:
                    found = formula(maths, box, load_rows(others, row % period), *numbers)
                else:
                    found = formula(maths, box, *numbers)
                if gives_boxes:
                    store_rows(result, row, found)
                    spoiled = spoiled + ((found[0] + found[1]) + (found[2] + found[3])) * 0
                else:
                    store(result, row, found)
                    spoiled = spoiled + found * 0
            if lanes.count(spoiled == 0) < WIDTH:
                is_spoiled[0] = True

    fill_rows.__qualname__ += f"_{formula.__name__}"
    return kernel(fill_rows)
