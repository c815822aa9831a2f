"""Boxes as offsets from anchors, and back."""

from collections.abc import Sequence
from typing import Any

from . import _formulas as formulas
from ._arithmetic import map_boxes
from ._arrays import Array, no_autograph
from ._formulas import Box
from ._validate import check_variances


@no_autograph
def encode_boxes(boxes: Array, anchors: Array, variances: Sequence[float] = (1, 1, 1, 1)) -> Array:
    """The offsets of (..., 4) boxes from their anchors, row by row. Padding encodes to 0.

    They are `(cx - cx_a) / w_a`, `(cy - cy_a) / h_a`, `log(w / w_a)` and `log(h / h_a)`, each
    divided by its variance.

    >>> gpubox.encode_boxes([5, 0, 15, 10], [0, 0, 10, 10])
    array([0.5, 0. , 0. , 0. ], dtype=float32)
    """
    return map_boxes(_encode_padded, check_variances(variances), boxes=boxes, anchors=anchors)


def _encode_padded(xp: Any, box: Box, anchor: Box, variances: Box) -> Box:
    # An anchor encodes to 0 against itself, and unlike a masked logarithm has a finite gradient.
    padding = formulas.is_padding(box)
    return formulas.encode(xp, formulas.choose(xp, padding, anchor, box), anchor, variances)


@no_autograph
def decode_boxes(
    offsets: Array, anchors: Array, variances: Sequence[float] = (1, 1, 1, 1)
) -> Array:
    """The inverse of `encode_boxes`. A side is capped at 62.5 times its anchor's.

    >>> gpubox.decode_boxes([0.5, 0, 0, 0], [0, 0, 10, 10])
    array([ 5.,  0., 15., 10.])
    """
    return map_boxes(formulas.decode, check_variances(variances), offsets=offsets, anchors=anchors)
