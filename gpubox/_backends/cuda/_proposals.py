"""Matching each image's own proposals: a memset and one launch."""

from collections.abc import Sequence

import numpy as np

from ..._arrays import Array
from ..protocol import Batch
from ._runtime import ceil_div, empty, fill, kernel

_THREADS = 128


def match_proposals(
    proposals: Array,
    positive_from: float,
    variances: tuple[float, ...],
    batch: Batch,
    targets: Sequence[Array],
) -> Array:
    (boxes, labels, *_), (images, count) = batch, targets[0].shape
    reach = fill(empty((), np.float32), 0)
    kernel("assign/proposals.cu", "match_proposals", _THREADS, Label=labels.dtype)(
        (images * ceil_div(count, _THREADS),),
        (_THREADS,),
        (
            *(proposals, count, positive_from, *variances),
            *(boxes, labels, labels.shape[1], *targets, reach),
        ),
    )
    return reach
