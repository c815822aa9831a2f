"""The definition of every operation, in plain NumPy and bounded memory."""

from itertools import pairwise
from typing import Any

import numpy as np

from .. import _formulas as formulas
from .._arrays import Array, aligned_empty, library_of
from .._ranking import falling_order, rank_keys
from .protocol import (
    BACKGROUND_LABEL,
    BACKGROUND_MATCH,
    IGNORED_LABEL,
    IGNORED_MATCH,
    DetectRule,
    Force,
    MatchRule,
)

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
def iou(a: Array, b: Array, kind: str) -> Array:
    result = aligned_empty((max(len(a), len(b)), a.shape[1], b.shape[1]), a.dtype)
    step = 1 + _PAIRS_PER_CHUNK // b.shape[1]
    for image, matrix in enumerate(result):
        rows, columns = a[image % len(a)].T[..., None], b[image % len(b)].T.copy()
        for start in range(0, len(matrix), step):
            chunk = slice(start, start + step)
            matrix[chunk] = formulas.IOU_KINDS[kind](np, rows[:, chunk], columns)
    return result


@np.errstate(all="ignore")
def assign(
    anchors: Array, rule: MatchRule, boxes: Array, labels: Array, regions: Array = None
) -> tuple[Array, Array, Array]:
    shape = len(boxes), anchors.shape[1]
    out_labels = _filled(shape, np.int32, BACKGROUND_LABEL)
    out_offsets = _filled((*shape, 4), np.float32)
    out_matches = _filled(shape, np.int32, BACKGROUND_MATCH)
    for image, matches in enumerate(out_matches):
        for region in () if regions is None else regions[image]:
            if formulas.is_real(region):
                matches[formulas.iof(np, anchors, region) > 0.5] = IGNORED_MATCH
        _match(anchors, boxes[image], labels[image], rule, matches)

        positive = np.flatnonzero(matches >= 0)
        rows = matches[positive]
        out_labels[image, matches == IGNORED_MATCH] = IGNORED_LABEL
        out_labels[image, positive] = labels[image, rows]
        offsets = formulas.encode(np, boxes[image, rows].T, anchors[:, positive], rule.variances)
        out_offsets[image, positive] = np.transpose(offsets)
    return out_labels, out_offsets, out_matches


def _match(anchors: Array, boxes: Array, labels: Array, rule: MatchRule, matches: Array) -> None:
    """Write one image's ignore band, threshold matches and forced matches, each over the last."""
    best_iou, best_row = np.zeros(len(matches), np.float32), np.zeros_like(matches)
    claim_iou, claim_row = np.zeros_like(best_iou), np.full_like(matches, -1)
    for row in np.flatnonzero(formulas.takes_part(boxes.T, labels)).tolist():
        overlap = formulas.iou(np, boxes[row], anchors)
        best_row[overlap > best_iou] = row
        np.maximum(best_iou, overlap, out=best_iou)

        favourite = overlap.argmax()
        if overlap[favourite] == 0 or rule.force == Force.NONE:
            continue
        if rule.force == Force.BIPARTITE:
            _propose(anchors, boxes, row, overlap, claim_iou, claim_row)
        elif rule.force in (Force.TIES, Force.TIES_LAST):
            claim_row[overlap == overlap[favourite]] = row
        elif rule.force == Force.LAST or claim_row[favourite] < 0:
            claim_row[favourite] = row

    matches[best_iou >= rule.ignore_from] = IGNORED_MATCH
    np.copyto(matches, best_row, where=best_iou >= rule.positive_from)
    np.copyto(matches, best_row if rule.force == Force.TIES else claim_row, where=claim_row >= 0)


def _propose(
    anchors: Array, boxes: Array, row: int, overlap: Array, claim_iou: Array, claim_row: Array
) -> None:
    """Give a box the best anchor whose holder it beats; a displaced holder then does the same.

    In whatever order boxes propose, they end in the greedy matching by falling IoU.
    """
    while True:
        beats = (overlap > claim_iou) | ((overlap == claim_iou) & (row < claim_row))
        anchor = (overlap * beats).argmax()
        if not beats[anchor]:
            return
        claim_iou[anchor] = overlap[anchor]
        row, claim_row[anchor] = claim_row[anchor], row
        if row < 0:
            return
        overlap = formulas.iou(np, boxes[row], anchors)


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
    for start, stop in pairwise(starts):
        rows, columns = np.arange(start, stop), boxes[start:stop].T
        while len(rows):
            keep[rows[0]] = True
            survives = ~(formulas.iou(np, columns[:, 0], columns[:, 1:]) > iou_above)
            rows, columns = rows[1:][survives], columns[:, 1:].compress(survives, axis=1)
    return keep


@np.errstate(all="ignore")
def detect(
    anchors: Array, rule: DetectRule, offsets: Array, scores: Array
) -> tuple[Array, Array, Array, Array]:
    shape = len(scores), rule.max_detections
    out_boxes, out_scores = _filled((*shape, 4), np.float32), _filled(shape, scores.dtype)
    out_labels, counts = _filled(shape, np.int32), _filled(shape[:1], np.int32)
    xp = library_of(offsets).namespace(offsets)
    for image, table in enumerate(scores[..., rule.first_class :]):
        decoded = formulas.decode(xp, offsets[image].T, anchors, rule.variances)
        boxes = xp.stack(formulas.clip(xp, decoded, rule.window), -1)
        survivors = [_class_survivors(boxes, column, rule) for column in table.T]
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
