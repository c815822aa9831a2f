"""Hard negative mining."""

import numpy as np

from ..._arrays import Array
from ..._core import formulas
from ..._core.ranking import rankable


def mine(losses: Array, labels: Array, ratio: float, at_least: int, keep: Array) -> None:
    np.greater(labels, 0, out=keep)
    for row, row_losses, row_labels in zip(keep, rankable(losses), labels, strict=True):
        negatives = np.flatnonzero(row_labels == 0)
        wanted = ratio * int(np.count_nonzero(row))
        quota = int(formulas.negative_quota(np, wanted, at_least, len(negatives)))
        if quota:
            row[negatives[highest(row_losses[negatives], quota)]] = True


def highest(values: Array, count: int) -> Array:
    """The indices of the `count` highest values, in no order. Of equals, the first are taken."""
    cut = np.partition(values, -count)[-count]  # Like sorting, this puts NaN last.
    if np.isnan(cut):
        return np.flatnonzero(np.isnan(values))[:count]
    above = np.flatnonzero(~(values <= cut))
    return np.concatenate([above, np.flatnonzero(values == cut)[: count - len(above)]])
