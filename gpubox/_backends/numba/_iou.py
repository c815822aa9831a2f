"""The IoU matrix, in blocks whose columns stay in the first-level cache."""

from collections.abc import Callable
from functools import cache

import numpy as np

from ..._arrays import Array
from ..._core import formulas
from ._compile import kernel
from ._threads import draw, run_threaded
from .simd import maths
from .simd.lanes import WIDTH
from .simd.memory import box_at, in_every_lane, load, load_boxes, store

_BLOCK_COLUMNS, _BLOCK_PAIRS = 512, 1 << 16
_ANGLE = 4


def iou(a: Array, b: Array, kind: str, result: Array) -> None:
    run_threaded(_kernel_for(kind), result.size, 0.14 * result.size, a, b, result)


@cache
def _kernel_for(kind: str) -> Callable[..., None]:
    formula, needs_angles = formulas.IOU_KINDS[kind], kind == "ciou"

    def fill_matrix(counter: Array, a: Array, b: Array, result: Array) -> None:
        images, rows, columns = result.shape
        block_rows = _BLOCK_PAIRS // min(columns, _BLOCK_COLUMNS)
        across, down = -(-columns // _BLOCK_COLUMNS), -(-rows // block_rows)
        block = np.zeros((5, _BLOCK_COLUMNS), b.dtype)
        for task in draw(counter, images * across * down):
            image, place = divmod(task, across * down)
            top, left = place // across * block_rows, place % across * _BLOCK_COLUMNS
            own_a, own_b = a[image % len(a)], b[image % len(b), left : left + _BLOCK_COLUMNS]
            for column in range(len(own_b)):
                for axis in range(4):
                    block[axis, column] = own_b[column, axis]
            if needs_angles:
                for start in range(0, len(own_b), WIDTH):
                    angles = formulas.aspect_angle(maths, load_boxes(block, start))
                    store(block, (_ANGLE, start), angles)

            for row in range(top, min(top + block_rows, rows)):
                box = in_every_lane(box_at(own_a, row))
                angle = formulas.aspect_angle(maths, box) if needs_angles else box[0]
                for start in range(0, len(own_b), WIDTH):
                    others = load_boxes(block, start)
                    if needs_angles:
                        angles = load(block, (_ANGLE, start))
                        values = formulas.ciou_from_angles(maths, box, others, angle, angles)
                    else:
                        values = formula(maths, box, others)
                    store(result, (image, row, left + start), values)

    fill_matrix.__qualname__ += f"_{kind}"
    return kernel(fill_matrix)
