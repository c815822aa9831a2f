"""Detection: suppression among an image's highest scores, with more until enough survive."""

from collections.abc import Sequence

import numpy as np

from ..._arrays import NUMPY_NAMESPACE, Array
from ..._core import formulas, outputs
from ..._core.ranking import falling_order, rankable
from ..protocol import DetectRule
from ._mine import highest
from ._nms import survivors


@np.errstate(all="ignore")
def detect(
    anchors: Array, rule: DetectRule, boxes: Array, scores: Array, found: Sequence[Array]
) -> bool:
    scores = rankable(scores)
    for part in found:
        part.fill(0)
    for image in range(len(scores)):
        own = [part[image] for part in found[:3]]
        found[3][image] = _detect_image(anchors, rule, boxes[image], scores[image], *own)
    return not (
        outputs.is_coordinate(np.array([boxes.min(), boxes.max()])).all()
        and outputs.is_probability(np.array([scores.min(), scores.max()])).all()
        and (not rule.sums_rows or outputs.is_whole(np.einsum("bac->ba", scores)).all())
    )


def _detect_image(
    anchors: Array,
    rule: DetectRule,
    boxes: Array,
    scores: Array,
    out_boxes: Array,
    out_scores: Array,
    out_labels: Array,
) -> int:
    table = scores[:, rule.first_class :].T.copy()  # Its order is that of equal scores.
    if rule.top_k < len(boxes):
        for row in table:
            row[~(row > rule.score_above)] = 0
            row[falling_order(row)[rule.top_k :]] = 0
    places = np.flatnonzero(table > rule.score_above)
    values, wanted = table.take(places), 2 * len(out_boxes)
    while len(places):
        best = np.sort(highest(values, min(wanted, len(values))))
        best = best[falling_order(values[best])]
        classes, rows = np.divmod(places[best], len(boxes))
        corners = boxes[rows].T
        if anchors is not None:
            corners = formulas.decode(NUMPY_NAMESPACE, corners, anchors[rows].T, rule.variances)
        corners = np.stack(formulas.clip(np, corners, rule.window), -1)
        kept = survivors(corners, classes, rule.iou_above)[: len(out_boxes)]
        if len(kept) == len(out_boxes) or wanted >= len(values):
            count = len(kept)
            out_boxes[:count], out_scores[:count] = corners[kept], values[best[kept]]
            out_labels[:count] = classes[kept] + 1
            return count
        wanted *= 3
    return 0
