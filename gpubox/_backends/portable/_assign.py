"""Max-IoU assignment. In each turn of a loop, one box of every image meets all anchors."""

import math
from functools import partial

from ..._arrays import Adapter, Array
from ..._core import bipartite, formulas
from ..._core.formulas import Box
from ..protocol import BACKGROUND_MATCH, IGNORED_MATCH, Batch, Force, MatchRule
from ._truth import (
    Arrays,
    Truth,
    as_constant,
    first_true,
    in_regions,
    matched,
    next_row,
    per_image,
    truth_of,
)


def assign(
    library: Adapter, anchors: Array, rule: MatchRule, variances: Box, batch: Batch
) -> Arrays:
    """The labels, offsets and matches of (4, A) anchors, which may be NumPy's."""
    anchors = library.convert(anchors, batch.boxes)
    return library.jit(_assign_anchors, anchors, batch, rule=rule, variances=variances)


def match_proposals(
    library: Adapter, proposals: Array, positive_from: float, variances: Box, batch: Batch
) -> Arrays:
    """`assign` for (B, A, 4) proposals. One that is not `is_valid_box` is ignored."""
    rule = MatchRule(positive_from, positive_from, Force.NONE, (1, 1))
    return library.jit(_assign_proposals, proposals, batch, rule=rule, variances=variances)


def _assign_anchors(
    library: Adapter, columns: Array, batch: Batch, rule: MatchRule, variances: Box
) -> Arrays:
    anchors = columns[0][None], columns[1][None], columns[2][None], columns[3][None]

    def assign_images(batch: Batch) -> Arrays:
        is_valid = None
        if batch.sizes is not None:
            sizes = as_constant(library, batch.sizes)
            is_valid = formulas.is_centred_within(anchors, sizes[:, :1], sizes[:, 1:])
        return _targets(library, rule, variances, anchors, is_valid, batch)

    return library.map(assign_images, batch)


def _assign_proposals(
    library: Adapter, proposals: Array, batch: Batch, rule: MatchRule, variances: Box
) -> Arrays:
    def assign_images(proposals: Array, batch: Batch) -> Arrays:
        anchors = library.coordinates(as_constant(library, proposals))
        return _targets(library, rule, variances, anchors, formulas.is_valid_box(anchors), batch)

    return library.map(assign_images, proposals, batch)


def _targets(
    library: Adapter, rule: MatchRule, variances: Box, anchors: Box, is_valid: Array, batch: Batch
) -> Arrays:
    xp, truth = library.xp, truth_of(library, batch)
    if is_valid is not None:
        anchors = formulas.choose(xp, is_valid, anchors, (0.0, 0.0, 0.0, 0.0))  # It meets no box.
    best_iou, best_row, claims = _visit_boxes(library, rule, anchors, truth)

    is_ignored = best_iou >= rule.ignore_from
    if is_valid is not None:
        is_ignored = is_ignored | ~is_valid
    if batch.regions is not None:
        is_ignored = in_regions(library, anchors, as_constant(library, batch.regions), is_ignored)
    matches = xp.where(is_ignored, IGNORED_MATCH, xp.full_like(claims, BACKGROUND_MATCH))
    matches = xp.where(best_iou >= rule.positive_from, best_row, matches)
    matches = xp.where(claims >= 0, best_row if rule.force == Force.TIES else claims, matches)

    labels, boxes = matched(library, truth, matches)
    offsets = formulas.encode_padded(xp, library.coordinates(boxes), anchors, variances)
    return labels, xp.stack(offsets, axis=-1), matches


def _visit_boxes(library: Adapter, rule: MatchRule, anchors: Box, truth: Truth) -> Arrays:
    """Each anchor's best IoU, the row that has it, and the row that claims it by force or -1."""
    xp, is_bipartite = library.xp, rule.force == Force.BIPARTITE

    def visit(waiting: Array, best_iou: Array, best_row: Array, *held: Array) -> Arrays:
        row, waiting = next_row(library, waiting)
        box = library.coordinates(library.take(truth.boxes, row))
        iou = formulas.unfused_iou(xp, box, anchors)
        best = xp.maximum(best_iou, iou), xp.where(iou > best_iou, row, best_row)
        if not is_bipartite:
            return waiting, *best, _claim(library, rule.force, row, iou, *held)
        grade = bipartite.grade(xp, iou, xp.max(iou, axis=1, keepdims=True))
        bids = grade, bipartite.distance(xp, box, anchors, rule.steps), row
        displaced, held = _propose(library, bids, held)
        rows = library.arange(library.shape(waiting)[1], waiting)
        return waiting | (rows == displaced), *best, *held

    filled = partial(per_image, library, truth.labels, library.shape(anchors[0])[1])
    held = (filled(0.0), filled(0.0), filled(-1)) if is_bipartite else (filled(-1),)
    state = truth.labels > 0, filled(0.0), filled(-1), *held
    _, best_iou, best_row, *_, claims = library.loop(lambda waiting, *_: waiting, visit, state)
    return best_iou, best_row, claims


def _claim(library: Adapter, force: int, row: Array, iou: Array, claims: Array) -> Array:
    xp = library.xp
    if force == Force.NONE:
        return claims
    best = xp.max(iou, axis=1, keepdims=True)
    if force in (Force.TIES, Force.TIES_LAST):
        return xp.where((iou == best) & (best > 0.0), row, claims)
    favourite, gets_it = first_true(library, iou == best), best > 0.0
    if force == Force.FIRST:
        gets_it = gets_it & (library.take(claims, favourite) < 0)
    return library.scatter(claims, favourite, row, gets_it)


def _propose(library: Adapter, bids: Arrays, held: Arrays) -> tuple[Array, Arrays]:
    """Give a box the best anchor whose holder it beats, and tell who that was, or -1.

    A displaced holder must propose again. In whatever order boxes do so, they end in the greedy
    matching of the pairs in their order.
    """
    xp, (grade, distance, row) = library.xp, bids
    grade = xp.where(bipartite.wins(bids, held), grade, 0.0)
    top = xp.max(grade, axis=1, keepdims=True)
    distance = xp.where(grade == top, distance, math.inf)
    least = xp.min(distance, axis=1, keepdims=True)
    anchor, wins = first_true(library, distance == least), top > 0.0
    won = zip(held, (top, least, row), strict=True)
    displaced = xp.where(wins, library.take(held[2], anchor), -1)
    return displaced, tuple(library.scatter(old, anchor, new, wins) for old, new in won)
