"""Matching without the IoU matrix: each box finds its few anchors, and only those are written."""

from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array
from ..._core import bipartite, formulas
from ..protocol import (
    BACKGROUND_LABEL,
    BACKGROUND_MATCH,
    IGNORED_LABEL,
    IGNORED_MATCH,
    Batch,
    Force,
    MatchRule,
)
from ._compile import helper, inline
from .simd import lanes
from .simd.lanes import WIDTH
from .simd.memory import box_at, in_every_lane, load_boxes, set_bytes, store
from .tree import tournament
from .tree.nodes import Tree, descend, most_covered
from .tree.search import (
    STEP_DOWN,
    Ledger,
    Seeker,
    claim,
    is_valid,
    lowest_tied,
    nearest_tied,
    search,
)

_FIRST_CUT, _NOTHING, _NO_LIMIT = np.float32(0.5), np.float32(0), np.float32(np.inf)


class Claimants(NamedTuple):
    """One thread's notes on an image's boxes."""

    best_iou: Array
    lost_grade: Array  # A tournament. A box that waits for no anchor has 0.
    level_starts: Array


@helper
def new_claimants(rows: int) -> Claimants:
    starts = tournament.level_starts(rows)
    return Claimants(np.empty(rows, np.float32), np.zeros(starts[-1], np.float32), starts)


@inline
def match_image(
    tree: Tree,
    ledger: Ledger,
    rule: MatchRule,
    batch: Batch,
    image: int,
    claimants: Claimants,
    labels: Array,
    matches: Array,
) -> int:
    """Fill an image's labels and matches. Count the positives, whose slots are left in `tied`."""
    set_bytes(labels, BACKGROUND_LABEL)
    set_bytes(matches, BACKGROUND_MATCH)
    size = _ignore_beyond(tree, batch.sizes, image, labels, matches)
    _ignore_regions(tree, ledger.queue, batch.regions, image, labels, matches)
    boxes, box_labels = batch.boxes[image], batch.labels[image]
    if _place_boxes(tree, ledger, rule, boxes, box_labels, size, claimants):
        _place_losers(tree, ledger, rule, boxes, size, claimants)
    return _write_matches(tree, ledger, rule, boxes, box_labels, labels, matches)


@inline
def _ignore_beyond(
    tree: Tree, sizes: Array | None, image: int, labels: Array, matches: Array
) -> tuple[Any, Any]:
    """Gives the valid height and width of the image."""
    if sizes is None:
        return _NO_LIMIT, _NO_LIMIT
    size = sizes[image, 0], sizes[image, 1]
    for start in range(0, tree.xyxy.shape[1], WIDTH):
        anchors = load_boxes(tree.xyxy, start)
        for lane in lanes.each(~is_valid(anchors, size) & (anchors[2] > anchors[0])):
            anchor = tree.anchor_of[start + lane]
            labels[anchor], matches[anchor] = IGNORED_LABEL, IGNORED_MATCH
    return size


@inline
def _ignore_regions(
    tree: Tree, queue: Array, regions: Array | None, image: int, labels: Array, matches: Array
) -> None:
    if regions is None:
        return
    for row in range(regions.shape[1]):
        box = box_at(regions[image], row)
        if formulas.is_valid_box(box):
            region = in_every_lane(box)
            head, tail, _ = descend(tree, queue, most_covered, region, 0.5)
            for tile in queue[head:tail]:
                anchors = load_boxes(tree.xyxy, ~tile)
                for lane in lanes.each(formulas.is_mostly_inside(lanes, anchors, region)):
                    anchor = tree.anchor_of[~tile + lane]
                    labels[anchor], matches[anchor] = IGNORED_LABEL, IGNORED_MATCH


@inline
def _place_boxes(
    tree: Tree,
    ledger: Ledger,
    rule: MatchRule,
    boxes: Array,
    labels: Array,
    size: Any,
    claimants: Claimants,
) -> bool:
    """Note each anchor's best box and each box's claim, and tell whether a box lost its claim."""
    note_from, any_lost = np.float32(rule.ignore_from), False
    span = bipartite.GRADE_SPAN if rule.force == Force.BIPARTITE else np.float32(1)
    for row in range(len(boxes)):
        if not formulas.is_valid_gt(box_at(boxes, row), labels[row]):
            continue
        box = in_every_lane(box_at(boxes, row))
        seeker = Seeker(box, row, np.float32(0), size, rule.steps)
        iou, ties = search(tree, ledger, seeker, min(note_from, _FIRST_CUT), span, note_from)
        if not ties or rule.force == Force.NONE:
            continue
        if rule.force == Force.BIPARTITE:
            claimants.best_iou[row] = iou
            seeker = Seeker(box, row, iou, size, rule.steps)
            slot, grade, distance = nearest_tied(tree, ledger, seeker, iou, ties)
            held = ledger.claim_grade[slot], ledger.claim_distance[slot], ledger.claim_row[slot]
            any_lost |= held[0] > 0
            if not bipartite.wins((grade, distance, row), held):
                claimants.lost_grade[row] = grade
                continue
            if held[0] > 0:
                claimants.lost_grade[held[2]] = held[0]
            claim(ledger, slot, grade, distance, row)
        elif rule.force == Force.TIES or rule.force == Force.TIES_LAST:
            for slot in ledger.tied[:ties]:
                claim(ledger, slot, iou, _NOTHING, row)
        else:
            slot = lowest_tied(tree, ledger, ties)
            if rule.force == Force.LAST or ledger.claim_grade[slot] == 0:
                claim(ledger, slot, iou, _NOTHING, row)
    return any_lost


@inline
def _place_losers(
    tree: Tree, ledger: Ledger, rule: MatchRule, boxes: Array, size: Any, claimants: Claimants
) -> None:
    """Let each loser claim the best anchor that it can win, which may make another loser.

    This is the Suitor algorithm of Manne and Halappanavar. Any order ends in the greedy matching;
    the strongest first displaces the fewest.
    """
    best_iou, waiting, starts = claimants
    tournament.play(waiting, starts)
    while True:
        row, lost = tournament.winner(waiting, starts)
        if lost == 0:
            return
        tournament.replace(waiting, starts, row, _NOTHING)
        seeker = Seeker(in_every_lane(box_at(boxes, row)), row, best_iou[row], size, rule.steps)
        iou, ties = search(tree, ledger, seeker, lost * STEP_DOWN, bipartite.GRADE_SPAN, None)
        if ties:
            slot, grade, distance = nearest_tied(tree, ledger, seeker, iou, ties)
            if ledger.claim_grade[slot] > 0:
                loser = np.int64(ledger.claim_row[slot])
                tournament.replace(waiting, starts, loser, ledger.claim_grade[slot])
            claim(ledger, slot, grade, distance, row)


@inline
def _write_matches(
    tree: Tree,
    ledger: Ledger,
    rule: MatchRule,
    boxes: Array,
    box_labels: Array,
    labels: Array,
    matches: Array,
) -> int:
    """Turn the notes into matches, and wipe them for the next image."""
    reviewed, positives = -1, 0
    for slot in ledger.noted[: ledger.noted_count[0]]:
        iou, claimed = ledger.best_iou[slot], ledger.claim_grade[slot] > 0
        ledger.best_iou[slot] = ledger.claim_grade[slot] = 0
        anchor = tree.anchor_of[slot]
        if not claimed and iou < rule.positive_from:
            if iou > 0:
                labels[anchor], matches[anchor] = IGNORED_LABEL, IGNORED_MATCH
            continue
        if rule.force == Force.TIES and iou == 0 and slot // WIDTH != reviewed:
            reviewed = slot // WIDTH  # This anchor's own best box was too weak to be noted.
            start = reviewed * WIDTH
            store(ledger.best_row, start, _best_rows(tree, start, boxes, box_labels))
        goes_by_claim = claimed and rule.force != Force.TIES
        row = ledger.claim_row[slot] if goes_by_claim else ledger.best_row[slot]
        labels[anchor], matches[anchor] = box_labels[row], row
        ledger.tied[positives] = slot
        positives += 1
    ledger.noted_count[0] = 0
    return positives


@inline
def _best_rows(tree: Tree, start: int, boxes: Array, labels: Array) -> Any:
    anchors = load_boxes(tree.xyxy, start)
    best, rows = lanes.full(np.float32(0)), lanes.full(np.int32(0))
    for row in range(len(boxes)):
        if formulas.is_valid_gt(box_at(boxes, row), labels[row]):
            best, rows = take_if_better(best, rows, anchors, boxes, row)
    return rows


@inline
def take_if_better(best: Any, rows: Any, anchors: Any, boxes: Array, row: int) -> tuple[Any, Any]:
    """Each anchor's highest IoU and its row, after one more box."""
    iou = formulas.iou(lanes, in_every_lane(box_at(boxes, np.uint32(row))), anchors)
    return lanes.maximum(iou, best), lanes.where(iou > best, row, rows)
