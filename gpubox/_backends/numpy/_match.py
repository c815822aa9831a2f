"""Matching boxes to anchors by IoU."""

from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array
from ..._core import bipartite, formulas
from ..protocol import BACKGROUND_MATCH, IGNORED_MATCH, Batch, Force, MatchRule
from ._namespace import XP


class _Wish(NamedTuple):
    """The anchors that can have a box's highest grade."""

    row: int
    best_iou: Any
    anchors: Array
    ious: Array


def match(anchors: Array, rule: MatchRule, batch: Batch, matches: Array) -> None:
    is_valid_gt = formulas.is_valid_gt(batch.boxes.T, batch.labels.T).T
    for image, own in enumerate(matches):
        valid = _start_matches(anchors, batch, image, own)
        boxes = batch.boxes[image]
        rows = is_valid_gt[image].nonzero()[0]
        if valid is None:
            _match_image(anchors, boxes, rows, rule, own)
        else:
            part = own[valid]
            _match_image(anchors[:, valid], boxes, rows, rule, part)
            own[valid] = part


def _start_matches(anchors: Array, batch: Batch, image: int, matches: Array) -> Array:
    """Make an image's anchors background or ignored, and give the mask of valid ones, or None."""
    matches.fill(BACKGROUND_MATCH)
    for region in () if batch.regions is None else batch.regions[image]:
        if formulas.is_valid_box(region):
            matches[formulas.is_mostly_inside(np, anchors, region)] = IGNORED_MATCH
    if batch.sizes is None:
        return None
    valid = formulas.is_centred_within(anchors, *batch.sizes[image])
    matches[~valid] = IGNORED_MATCH
    return valid


def _match_image(
    anchors: Array, boxes: Array, rows: Array, rule: MatchRule, matches: Array
) -> None:
    """Write the ignore band, the threshold matches and the forced matches, each over the last."""
    best_iou = np.zeros(len(matches), np.float32)
    best_row, claims = np.full((2, len(matches)), -1, np.int32)
    wishes = []
    # Under the ties rule, a claimed anchor goes to its own best box, however weak.
    matters_from = 0 if rule.force == Force.TIES else rule.ignore_from
    for row in rows.tolist():
        near, overlap = _overlaps(anchors, boxes[row])
        if not len(near) or not (best := overlap[overlap.argmax()]):
            continue
        close_from = best * bipartite.GRADE_SPAN
        matters = (overlap >= min(matters_from, close_from)).nonzero()[0]
        near, overlap = near[matters], overlap[matters]
        known = best_iou[near]
        best_iou[near], best_row[near[overlap > known]] = np.maximum(known, overlap), row

        if rule.force == Force.BIPARTITE:
            is_close = overlap >= close_from
            wishes.append(_Wish(row, best, near[is_close], overlap[is_close]))
        elif rule.force in (Force.TIES, Force.TIES_LAST):
            claims[near[overlap == best]] = row
        elif rule.force != Force.NONE:
            favourite = near[overlap.argmax()]
            if rule.force == Force.LAST or claims[favourite] < 0:
                claims[favourite] = row

    if wishes:
        _match_bipartite(anchors, boxes, rule, wishes, claims)
    matches[best_iou >= rule.ignore_from] = IGNORED_MATCH
    np.copyto(matches, best_row, where=best_iou >= rule.positive_from)
    np.copyto(matches, best_row if rule.force == Force.TIES else claims, where=claims >= 0)


def _overlaps(anchors: Array, box: Array) -> tuple[Array, Array]:
    """The anchors that a box cuts into, and its IoU with each."""
    x1, y1, x2, y2 = box.tolist()
    near = (anchors[0] < x2) & (anchors[1] < y2) & (anchors[2] > x1) & (anchors[3] > y1)
    near = near.nonzero()[0]
    return near, formulas.iou(XP, tuple(box), tuple(anchors.take(near, axis=1)))


def _match_bipartite(
    anchors: Array, boxes: Array, rule: MatchRule, wishes: list[_Wish], claims: Array
) -> None:
    """Rank the wishes of all boxes at once. Most get their first, and only the rest propose."""
    rows, best_ious, wanted, ious = zip(*wishes, strict=True)
    counts = [len(own) for own in wanted]
    owners, tried = np.array(rows).repeat(counts), np.concatenate(wanted)
    grades = bipartite.grade(XP, np.concatenate(ious), np.array(best_ious).repeat(counts))
    distances = bipartite.distance(np, boxes[owners].T, anchors[:, tried], rule.steps)
    firsts = np.lexsort((distances, -grades, owners))[owners.searchsorted(rows)]

    held = np.zeros((2, len(claims)), np.float32)  # The grade and distance of each claim.
    for row, first in zip(rows, firsts.tolist(), strict=True):
        if claims[anchor := tried[first]] < 0:
            claims[anchor], held[:, anchor] = row, (grades[first], distances[first])
        else:
            _propose(anchors, boxes, rule, row, claims, held)


def _propose(
    anchors: Array, boxes: Array, rule: MatchRule, row: int, claims: Array, held: Array
) -> None:
    """Give a box the best anchor whose holder it beats; a displaced holder then does the same.

    In whatever order boxes propose, they end in the greedy matching of the pairs in their order.
    """
    while row >= 0:
        near, overlap = _overlaps(anchors, boxes[row])
        best = overlap.max()
        # Mostly a box wins one of its best anchors, and the others need not be graded.
        for floor in best * bipartite.GRADE_SPAN, best * 0.7, best * 0:
            chosen = overlap >= floor
            tried, grades = near[chosen], bipartite.grade(np, overlap[chosen], best)
            distances = bipartite.distance(np, boxes[row], anchors.take(tried, axis=1), rule.steps)
            holders = *held.take(tried, axis=1), claims[tried]
            won = bipartite.wins((grades, distances, row), holders)
            choice = np.lexsort((distances, -grades, ~won))[0]
            # No anchor under the floor may share the grade.
            if won[choice] and grades[choice] > bipartite.grade(np, floor, best):
                break
        else:
            return
        anchor = tried[choice]
        held[:, anchor] = grades[choice], distances[choice]
        row, claims[anchor] = claims[anchor], row
