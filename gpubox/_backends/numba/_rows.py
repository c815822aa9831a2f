"""Box arithmetic in one pass, where NumPy would take a strided one for every operation."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..._arrays import Array, aligned_empty
from ..._core.formulas import Box
from . import lanes
from ._compile import kernel
from ._memory import load_rows, store_rows
from ._threads import draw, run_threaded
from .lanes import WIDTH

_BLOCK = 4096


def map_rows(
    formula: Callable[..., Box], operands: list[Array], constants: tuple[Any, ...]
) -> Array:
    boxes, others = operands[0], operands[-1]
    period = len(others)
    if period < len(boxes):  # A vector may then start at any row of the period.
        others = np.concatenate([others, others[np.arange(WIDTH) % period]])
    result, is_binary = aligned_empty(boxes.shape, boxes.dtype), len(operands) == 2
    nanoseconds = len(boxes) * (2 if is_binary else 0.5)
    run_threaded(
        _kernel_for(formula, is_binary),
        len(boxes),
        nanoseconds,
        boxes,
        others,
        period,
        constants,
        result,
    )
    return result


@cache
def _kernel_for(formula: Callable[..., Box], is_binary: bool) -> Callable[..., None]:
    def fill_rows(
        tickets: Array, boxes: Array, others: Array, period: int, constants: Any, result: Array
    ) -> None:
        for task in draw(tickets, -(-len(boxes) // _BLOCK)):
            for start in range(task * _BLOCK, min((task + 1) * _BLOCK, len(boxes)), WIDTH):
                row = min(start, len(boxes) - WIDTH)  # The last vector overlaps the one before.
                if is_binary:
                    box = formula(
                        lanes, load_rows(boxes, row), load_rows(others, row % period), *constants
                    )
                else:
                    box = formula(lanes, load_rows(boxes, row), *constants)
                store_rows(result, row, box)

    fill_rows.__qualname__ += f"_{formula.__name__}"
    return kernel(fill_rows)
