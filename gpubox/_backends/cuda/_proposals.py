"""Matching each image's own proposals: one launch, in no memory but the results."""

from collections.abc import Sequence

from ..._arrays import Array
from ..protocol import Batch
from ._runtime import ceil_div, kernel

_THREADS = 128


def match_proposals(
    proposals: Array,
    positive_from: float,
    variances: tuple[float, ...],
    batch: Batch,
    targets: Sequence[Array],
) -> None:
    (boxes, labels, *_), (images, count) = batch, targets[0].shape
    kernel("assign/proposals.cu", "match_proposals", _THREADS, Label=labels.dtype)(
        (images * ceil_div(count, _THREADS),),
        (_THREADS,),
        (proposals, count, positive_from, *variances, boxes, labels, labels.shape[1], *targets),
    )
