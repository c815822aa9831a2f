"""The definition of every operation, in plain NumPy and bounded memory."""

from collections.abc import Callable
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._arrays import NUMPY_NAMESPACE, Array, aligned_empty
from .._core import formulas
from .._core.ranking import falling_order, rank_keys
from .protocol import (
    BACKGROUND_LABEL,
    BACKGROUND_MATCH,
    IGNORED_LABEL,
    IGNORED_MATCH,
    DetectRule,
    Force,
    MatchRule,
)

xp = NUMPY_NAMESPACE

# For the IoU matrix: NumPy is several times slower with a constant in `maximum` or `where`.
_WITHOUT_CONSTANTS = SimpleNamespace(
    minimum=np.minimum,
    maximum=lambda a, b: b.clip(a, np.inf) if isinstance(a, float) else np.maximum(a, b),
    where=lambda mask, a, b: np.where(mask, a, b) if mask.any() else b,
    arctan2=np.arctan2,
)

_NMS_BLOCK = 48
_PAIRS_PER_CHUNK = 1 << 15  # Temporaries of this size stay in the cache.


def _filled(shape: tuple[int, ...], dtype: Any, value: int = 0) -> Array:
    result = aligned_empty(shape, dtype)
    result.fill(value)
    return result


def prepare(columns: Array) -> Array:
    return columns


@np.errstate(all="ignore")
def flag_boxes(boxes: Array, labels: Array) -> int:
    return int(np.bitwise_or.reduce(formulas.flags(boxes.T, labels.T), axis=None))


def find_stranded(anchors: Array, boxes: Array) -> int:
    rows = boxes.reshape(-1, 4)
    unsettled = np.flatnonzero(formulas.is_real(rows.T))
    stop = anchors.shape[1]
    while stop > 0 and len(unsettled):  # Backwards, since the large anchors come last.
        start = max(stop - 1 - _PAIRS_PER_CHUNK // len(unsettled), 0)
        overlap = formulas.intersection(np, rows[unsettled].T[..., None], anchors[:, start:stop])
        unsettled, stop = unsettled[~overlap.any(axis=1)], start
    return int(unsettled[0]) if len(unsettled) else -1


@np.errstate(all="ignore")
def map_rows(
    formula: Callable[..., formulas.Box], operands: list[Array], constants: tuple[Any, ...]
) -> Array:
    columns = [x.reshape(-1, len(operands[-1]), 4).transpose(2, 0, 1) for x in operands]
    return xp.stack(formula(xp, *columns, *constants), -1).reshape(-1, 4)


@np.errstate(all="ignore")
def iou(a: Array, b: Array, kind: str) -> Array:
    result = aligned_empty((max(len(a), len(b)), a.shape[1], b.shape[1]), a.dtype)
    step = 1 + _PAIRS_PER_CHUNK // b.shape[1]
    for image, matrix in enumerate(result):
        rows, columns = a[image % len(a)].T[..., None], b[image % len(b)].T.copy()
        for start in range(0, len(matrix), step):
            chunk = slice(start, start + step)
            # NumPy's `minimum` is slow on an operand that it must broadcast.
            spread = rows[:, chunk].repeat(columns.shape[1], axis=2)
            matrix[chunk] = formulas.IOU_KINDS[kind](_WITHOUT_CONSTANTS, spread, columns)
    return result


@np.errstate(all="ignore")
def assign(
    anchors: Array, rule: MatchRule, boxes: Array, labels: Array, regions: Array = None
) -> tuple[Array, Array, Array]:
    shape = len(boxes), anchors.shape[1]
    matches = _filled(shape, np.int32, BACKGROUND_MATCH)
    for image, taking_part in enumerate(formulas.takes_part(boxes.T, labels.T).T):
        for region in () if regions is None else regions[image]:
            if formulas.is_real(region):
                matches[image, formulas.iof(np, anchors, region) > 0.5] = IGNORED_MATCH
        _match(anchors, boxes[image], np.flatnonzero(taking_part), rule, matches[image])

    out_labels = _filled(shape, np.int32, BACKGROUND_LABEL)
    out_labels[matches == IGNORED_MATCH] = IGNORED_LABEL
    images, positives = np.divmod(np.flatnonzero(matches >= 0), shape[1])
    rows = matches[images, positives]
    out_labels[images, positives] = labels[images, rows]
    offsets = _filled((*shape, 4), np.float32)
    encoded = formulas.encode(np, boxes[images, rows].T, anchors[:, positives], rule.variances)
    offsets[images, positives] = np.transpose(encoded)
    return out_labels, offsets, matches


def _match(anchors: Array, boxes: Array, rows: Array, rule: MatchRule, matches: Array) -> None:
    """Write one image's ignore band, threshold matches and forced matches, each over the last."""
    best_iou, claim_iou = np.zeros((2, len(matches)), np.float32)
    best_row, claim_row = np.full((2, len(matches)), -1, np.int32)
    for row in rows.tolist():
        near, overlap = _overlaps(anchors, boxes[row])
        if not len(near):
            continue
        known = best_iou[near]
        best_iou[near], best_row[near[overlap > known]] = np.maximum(known, overlap), row

        favourite = overlap.argmax()
        if overlap[favourite] == 0 or rule.force == Force.NONE:
            continue
        anchor = near[favourite]
        if rule.force in (Force.TIES, Force.TIES_LAST):
            claim_row[near[overlap == overlap[favourite]]] = row
        elif claim_row[anchor] < 0 or rule.force == Force.LAST:
            claim_row[anchor], claim_iou[anchor] = row, overlap[favourite]
        elif rule.force == Force.BIPARTITE:
            _propose(anchors, boxes, row, (near, overlap), claim_iou, claim_row)

    matches[best_iou >= rule.ignore_from] = IGNORED_MATCH
    np.copyto(matches, best_row, where=best_iou >= rule.positive_from)
    np.copyto(matches, best_row if rule.force == Force.TIES else claim_row, where=claim_row >= 0)


def _overlaps(anchors: Array, box: Array) -> tuple[Array, Array]:
    """The anchors that a box cuts into, and its IoU with each."""
    x1, y1, x2, y2 = anchors
    near = ((x1 < box[2]) & (y1 < box[3]) & (x2 > box[0]) & (y2 > box[1])).nonzero()[0]
    return near, formulas.iou(np, tuple(box), tuple(anchors.take(near, axis=1)))


def _propose(
    anchors: Array, boxes: Array, row: int, overlaps: Any, claim_iou: Array, claim_row: Array
) -> None:
    """Give a box the best anchor whose holder it beats; a displaced holder then does the same.

    In whatever order boxes propose, they end in the greedy matching by falling IoU.
    """
    while True:
        near, overlap = overlaps
        winnable = overlap * formulas.wins(overlap, row, claim_iou[near], claim_row[near])
        choice = winnable.argmax()
        if winnable[choice] == 0:
            return
        claim_iou[near[choice]] = overlap[choice]
        row, claim_row[near[choice]] = claim_row[near[choice]], row
        if row < 0:
            return
        overlaps = _overlaps(anchors, boxes[row])


def mine(losses: Array, labels: Array, ratio: float, at_least: int) -> Array:
    result = np.greater(labels, 0, out=aligned_empty(labels.shape, bool))
    for keep, row_losses, row_labels in zip(result, losses, labels, strict=True):
        negatives = np.flatnonzero(row_labels == 0)
        positives = int(np.count_nonzero(keep))
        quota = formulas.negative_quota(positives, len(negatives), ratio, at_least)
        if quota:
            keys = rank_keys(row_losses[negatives])
            cut = np.partition(keys, -quota)[-quota]
            above = negatives[keys > cut]
            keep[above] = keep[negatives[keys == cut][: quota - len(above)]] = True
    return result


@np.errstate(all="ignore")
def nms(boxes: Array, starts: Array, iou_above: float) -> Array:
    keep = np.zeros(len(boxes), bool)
    for start, stop in pairwise(starts.tolist()):
        rows = np.arange(start, stop)
        while len(rows):
            block, rows = rows[:_NMS_BLOCK], rows[_NMS_BLOCK:]
            kept = block[_unsuppressed(_overlapping(boxes[block], boxes[block], iou_above))]
            keep[kept] = True
            if len(rows):
                rows = rows[~_overlapping(boxes[kept], boxes[rows], iou_above).any(axis=0)]
    return keep


def _overlapping(a: Array, b: Array, iou_above: float) -> Array:
    return formulas.iou(np, tuple(a.T[..., None]), tuple(b.T.copy())) > iou_above


def _unsuppressed(overlapping: Array) -> list[int]:
    """The greedy walk down a square mask, with each row as the bits of an integer."""
    kept, suppressed = [], 0
    for row, victims in enumerate((overlapping @ (1 << np.arange(len(overlapping)))).tolist()):
        if not suppressed >> row & 1:
            kept.append(row)
            suppressed |= victims
    return kept


@np.errstate(all="ignore")
def detect(
    anchors: Array, rule: DetectRule, offsets: Array, scores: Array
) -> tuple[Array, Array, Array, Array]:
    shape = len(scores), rule.max_detections
    out_boxes, out_scores = _filled((*shape, 4), np.float32), _filled(shape, scores.dtype)
    out_labels, counts = _filled(shape, np.int32), _filled(shape[:1], np.int32)
    for image, table in enumerate(scores[..., rule.first_class :]):
        decoded = formulas.decode(xp, offsets[image].T, anchors, rule.variances)
        boxes = xp.stack(formulas.clip(xp, decoded, rule.window), -1)
        survivors = [_class_survivors(boxes, column, rule) for column in table.T.copy()]
        classes = np.repeat(np.arange(len(survivors)), [len(found) for found in survivors])
        found = np.concatenate(survivors)
        best = falling_order(table[found, classes])[: rule.max_detections]

        counts[image] = count = len(best)
        out_boxes[image, :count] = boxes[found[best]]
        out_scores[image, :count] = table[found[best], classes[best]]
        out_labels[image, :count] = classes[best] + 1
    return out_boxes, out_scores, out_labels, counts


def _class_survivors(boxes: Array, scores: Array, rule: DetectRule) -> Array:
    passing = np.flatnonzero(scores > rule.score_above)
    top = passing[falling_order(scores[passing])[: rule.top_k]]
    return top[nms(boxes[top], np.array([0, len(top)]), rule.iou_above)]
