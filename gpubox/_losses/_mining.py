"""Hard negative mining."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Adapter, Array, no_autograph
from .._backends import portable
from .._core.arguments import (
    BOOL,
    INT32,
    INT64,
    contiguous,
    number,
    readable_floats,
    require_indexable,
    same_shape,
    whole_number,
)
from .._core.ranking import ranking_dtype
from .._core.types import ArrayLike, ArrayT, BackendName
from .._dispatch.call import call
from .._dispatch.operation import Operation, Spec
from .._dispatch.route import Route


@no_autograph
def hard_negative_mining(
    losses: ArrayLike[ArrayT],
    positive_mask: Array,
    num_negatives_per_positive: float = 3,
    *,
    min_negatives: int = 0,
    backend: BackendName | None = None,
) -> ArrayT:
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
        num_negatives_per_positive: The ratio above.
        min_negatives: The least that a row keeps, even with no positive.
        backend: As for an `Assigner`.
    """
    settings = mining_settings(num_negatives_per_positive, min_negatives)
    return call(Mining(*settings, backend), losses, positive_mask)[0]


def mining_settings(ratio: Any, at_least: Any) -> tuple[float, int]:
    return (
        number(ratio, "num_negatives_per_positive", 0, math.inf),
        whole_number(at_least, "min_negatives", 0),
    )


@dataclass(slots=True)
class Mining(Operation):
    num_negatives_per_positive: float
    min_negatives: int
    backend: str | None

    name = "hard_negative_mining"
    arguments = "losses", "positive_mask"

    def take(self, route: Route, losses: Any, labels: Any) -> Sequence[Array]:
        # The inherited loop would be a twentieth of a small call.
        return route.take(losses, "losses"), route.take(labels, "positive_mask")

    def check_shapes(self, losses: Any, labels: Any) -> None:
        shape = tuple(losses.shape)
        if not shape or not same_shape(shape, tuple(labels.shape)):
            raise ValueError(
                "losses and positive_mask must have one shape (..., A), "
                f"got {shape} and {tuple(labels.shape)}"
            )
        if shape[-1] == 1 and len(shape) > 1 and shape[-2] != 1:
            raise ValueError(
                f"losses of shape {shape} have one anchor in each row, so no negative could be "
                "mined. Anchors go along the last axis: drop the axis of size 1"
            )
        require_indexable(shape[-1] or 0, "losses in a row")

    def results(self, losses: Any, labels: Any) -> Sequence[Spec]:
        return [(losses.shape, BOOL)]

    def run(self, route: Route, results: Sequence[Array], losses: Array, labels: Array) -> None:
        (keep,), length = results, losses.shape[-1]
        losses, labels = readable_floats(losses, ranking_dtype(losses.dtype)), signed_labels(labels)
        if keep.ndim != 2:
            losses, labels = losses.reshape(-1, length), labels.reshape(-1, length)
            keep = keep.reshape(-1, length)
        losses, labels = route.to_backend(losses, labels)
        route.backend.mine(
            losses, labels, self.num_negatives_per_positive, min(self.min_negatives, length), keep
        )

    def portable(self, library: Adapter, losses: Array, labels: Array) -> Sequence[Array]:
        return [
            portable.mine(
                library, losses, labels, self.num_negatives_per_positive, self.min_negatives
            )
        ]


def signed_labels(labels: Array) -> Array:
    """A mask or labels as integers of the same sign, in a dtype that backends take."""
    if labels.dtype == INT32 or labels.dtype == INT64:
        return contiguous(labels, labels.dtype)
    if labels.dtype == BOOL:
        return contiguous(labels, BOOL).view(np.int8)
    positive, ignored = labels > 0, ~(labels >= 0)
    return contiguous(positive.view(np.int8) - ignored.view(np.int8), np.int8)
