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
    if rule.sums_rows and outputs.is_misread_sum(np.einsum("bac->ba", scores)).any():
        return True
    are_probabilities = scores.min() >= 0 and scores.max() <= 1  # Far quicker than testing each.
    return not are_probabilities and bool(outputs.is_misread(scores).any())


def _detect_image(
    anchors: Array,
    rule: DetectRule,
    boxes: Array,
    scores: Array,
    out_boxes: Array,
    out_scores: Array,
    out_labels: Array,
) -> int:
    # Its order is that of equal scores.
    table = scores[:, rule.first_class : rule.first_class + rule.classes].T.copy()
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
        xyxy = predicted = boxes[rows].T
        if anchors is not None:
            xyxy = formulas.decode(NUMPY_NAMESPACE, xyxy, anchors[rows].T, rule.variances)
        kept = np.flatnonzero(outputs.is_detectable(predicted, xyxy, values[best]))
        xyxy = np.stack(formulas.clip(np, xyxy, rule.window), -1)
        if len(kept):
            kept = kept[survivors(xyxy[kept], classes[kept], rule.iou_above)[: len(out_boxes)]]
        if len(kept) == len(out_boxes) or wanted >= len(values):
            count = len(kept)
            out_boxes[:count], out_scores[:count] = xyxy[kept], values[best[kept]]
            out_labels[:count] = classes[kept] + 1
            return count
        wanted *= 3
    return 0
