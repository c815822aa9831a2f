"""Hungarian matching: a memset and three launches, for all images, layers and groups."""

from collections.abc import Sequence

import numpy as np

from ..._arrays import Array
from ..._core import queries
from ..protocol import Batch, QueryRule
from ._pairing import linear_sum_assignment
from ._runtime import QUICK, WARP, by_value, ceil_div, empty, kernel, no_finding

_COST_THREADS = 256  # For 32 queries.
_THREADS = 64  # Queries are few, and small blocks spread them over more of the GPU.


def match_queries(
    rule: QueryRule, batch: Batch, predicted: Array, scores: Array, targets: Sequence[Array]
) -> Array:
    (boxes, labels, *_), (problems, count, classes) = batch, scores.shape
    (images, rows), matches = labels.shape, targets[2]
    types = {"Label": labels.dtype, "Coordinate": predicted.dtype}
    shared = boxes, labels, images, rows, predicted, problems, count

    finding = no_finding()
    costs = empty((problems, rows, count), np.float32)
    has_box, is_sound = empty((problems, rows), bool), empty((problems, count), bool)
    weights = by_value(np.array([*rule.weights, 0], np.float32).tobytes())
    from_logits = "from_logits", rule.from_logits
    kernel(
        "hungarian/costs.cu",
        "fill_costs",
        _COST_THREADS,
        QUICK,
        **types,
        Stored=scores.dtype,
        FROM_LOGITS=int(rule.from_logits),
        SUMS_SOFTMAX=int(rule.from_logits and not rule.is_focal),
        is_score=(queries.is_score, from_logits),
        class_cost=(queries.class_cost, from_logits, ("is_focal", rule.is_focal)),
    )(
        (problems * ceil_div(count, WARP),),
        (_COST_THREADS,),
        (*shared, scores, classes, weights, costs, has_box, is_sound, finding),
    )
    linear_sum_assignment(costs, has_box, is_sound, rule.groups, matches)
    kernel("hungarian/pairs.cu", "write_pairs", _THREADS, **types, MASKED_COST=queries.MASKED_COST)(
        (ceil_div(problems * count, _THREADS),), (_THREADS,), (*shared, costs, *targets)
    )
    return finding
