"""Boxes as offsets from anchors, and back."""

from collections.abc import Sequence

import numpy as np

from .._arrays import Array, no_autograph
from .._core import formulas
from .._core.arguments import check_variances
from .._core.types import ArrayLike, ArrayT
from .._core.units import locate
from .._dispatch.elementwise import map_boxes


@no_autograph
def encode_boxes(
    boxes: ArrayLike[ArrayT], anchors: Array, variances: Sequence[float] = (1, 1, 1, 1)
) -> ArrayT:
    """The offsets of (..., 4) xyxy `boxes` from their `anchors`, row by row.

    They are `(cx - cx_a) / w_a`, `(cy - cy_a) / h_a`, `log(w / w_a)` and `log(h / h_a)`, each
    divided by one of `variances`. Padding gives 0. On the host, a row that is not finite is
    refused.

    >>> gpubox.encode_boxes([5, 0, 15, 10], [0, 0, 10, 10])
    array([0.5, 0. , 0. , 0. ], dtype=float32)
    """
    return map_boxes(
        formulas.encode_padded,
        check_variances(variances),
        explain=_refuse_row,
        boxes=boxes,
        anchors=anchors,
    )


def _refuse_row(_: Array, offsets: Array) -> None:
    place = tuple(np.argwhere(~np.isfinite(offsets))[0, :-1])
    raise ValueError(
        f"{locate(place)} cannot be encoded: its box is not finite or has x2 < x1 or y2 < y1, or "
        "its anchor has no area. Both must be xyxy"
    )


@no_autograph
def decode_boxes(
    offsets: ArrayLike[ArrayT], anchors: Array, variances: Sequence[float] = (1, 1, 1, 1)
) -> ArrayT:
    """The xyxy boxes that (..., 4) `offsets` from `anchors` stand for, row by row.

    It undoes `encode_boxes` with the same `variances`. A side is capped at 62.5 times its anchor's.

    >>> gpubox.decode_boxes([0.5, 0, 0, 0], [0, 0, 10, 10])
    array([ 5.,  0., 15., 10.])
    """
    return map_boxes(formulas.decode, check_variances(variances), offsets=offsets, anchors=anchors)
