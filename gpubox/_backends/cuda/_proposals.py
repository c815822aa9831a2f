"""Matching each image's own proposals: a memset and one launch."""

from collections.abc import Sequence

from ..._arrays import Array
from ..protocol import Batch
from ._runtime import ceil_div, kernel, no_finding

_THREADS = 128


def match_proposals(
    proposals: Array,
    positive_from: float,
    variances: tuple[float, ...],
    batch: Batch,
    targets: Sequence[Array],
) -> Array:
    (boxes, labels, *_), (images, count) = batch, targets[0].shape
    finding = no_finding()
    kernel("assign/proposals.cu", "match_proposals", _THREADS, Label=labels.dtype)(
        (images * ceil_div(count, _THREADS),),
        (_THREADS,),
        (
            *(proposals, count, positive_from, *variances),
            *(boxes, labels, labels.shape[1], *targets, finding),
        ),
    )
    return finding
