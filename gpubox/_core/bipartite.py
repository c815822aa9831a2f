"""The order of (box, anchor) pairs under the bipartite rule: grade, distance, anchor, row.

A small box has one IoU with every anchor of a size that holds it, but for rounding. So IoU is
graded coarsely enough to make those equal, and the nearest centre decides. Each step is one float32
operation, which gives the same bits on every backend.
"""

from typing import Any

import numpy as np

from .formulas import Box, centre_shift, unfused

GRADE_SPAN = np.float32(1 - 2**-10)  # The IoUs of one grade are within this factor.
FARTHEST = 2.0**15 - 1


def grade(xp: Any, iou: Any, best_iou: Any) -> Any:
    """A pair's IoU to 12 significant bits, given the best IoU that its box has with any anchor.

    What is all but the best counts as the best, so that no rounding edge can fall between them.
    """
    level = xp.where(iou >= best_iou * (1 - 2**-13), best_iou, iou)
    scaled = level * 4096.0 + level  # The product is exact, so a compiler may fuse it.
    return scaled - (scaled - level)  # Veltkamp's split.


def distance(xp: Any, box: Box, anchor: Box, steps: tuple[Any, Any]) -> Any:
    """Between the centres, in whole steps. `steps` is how many make a unit along x and along y."""
    dx, dy = centre_shift(box, anchor)
    across, down = dx * steps[0], dy * steps[1]
    square = unfused(xp, across * across) + unfused(xp, down * down)
    return xp.minimum(FARTHEST, xp.floor(xp.sqrt(square) + 0.5))


def wins(bid: tuple[Any, Any, Any], held: tuple[Any, Any, Any]) -> Any:
    """Whether a box takes an anchor from its holder. Each is a grade, a distance and a row."""
    nearer = (bid[1] < held[1]) | ((bid[1] == held[1]) & (bid[2] < held[2]))
    return (bid[0] > held[0]) | ((bid[0] == held[0]) & nearer)
