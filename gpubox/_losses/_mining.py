"""Hard negative mining."""

import math

import numpy as np

from .._arrays import Array, library_of, no_compilers
from .._backends import named_backend
from .._core.arguments import (
    contiguous,
    number,
    rankable,
    require_indexable,
    require_same_rows,
    whole_number,
)
from .._dispatch import symbolic as _symbolic
from .._dispatch.route import Route


@no_compilers
def hard_negative_mining(
    losses: Array,
    positive_mask: Array,
    num_negatives_per_positive: float = 3,
    *,
    min_negatives: int = 0,
    backend: str | None = None,
) -> Array:
    """The bool mask of anchors to train on: all positives, and the negatives of highest loss.

    Each row of the last axis is mined alone. With P positives and N negatives it keeps exactly
    `min(max(floor(ratio * P + 1e-6), min_negatives), N)` negatives. Ties go to the lowest index,
    and NaN ranks above all else, so that a diverged model shows in the loss.

    >>> gpubox.hard_negative_mining([9, 1, 1, 1, 1, 5], [1, 0, 0, 0, 0, 0])
    array([ True,  True,  True, False, False,  True])

    Args:
        losses: (..., A) classification losses.
        positive_mask: A bool mask of the same shape, or labels as in `Targets.labels`, whose
            ignored anchors are never chosen.
    """
    ratio = number(num_negatives_per_positive, "num_negatives_per_positive", 0, math.inf)
    at_least = whole_number(min_negatives, "min_negatives", 0)
    if library_of(losses).is_symbolic(losses) or library_of(positive_mask).is_symbolic(
        positive_mask
    ):
        if backend is not None:
            named_backend(backend)
        return _symbolic.mine(losses, positive_mask, ratio, at_least)

    route = Route(losses, backend)
    with route.scope():
        losses, labels = route.take(losses, "losses"), route.take(positive_mask, "positive_mask")
        shape = losses.shape
        require_same_rows(shape, labels.shape)
        if not losses.size:
            return route.give_empty(shape, bool)
        length = shape[-1]
        require_indexable(length, "losses in a row")
        losses, labels = route.to_site(
            rankable(losses).reshape(-1, length), _signed(labels).reshape(-1, length)
        )
        keep = route.backend.mine(losses, labels, ratio, min(at_least, length))
        return route.give(keep.reshape(shape))


def _signed(labels: Array) -> Array:
    """A mask or labels as integers of the same sign, in a dtype that backends take."""
    if labels.dtype == np.int32 or labels.dtype == np.int64:
        return contiguous(labels, labels.dtype)
    if labels.dtype == np.bool_:
        return contiguous(labels, np.bool_).view(np.int8)
    positive, ignored = labels > 0, ~(labels >= 0)
    return contiguous(positive.view(np.int8) - ignored.view(np.int8), np.int8)
