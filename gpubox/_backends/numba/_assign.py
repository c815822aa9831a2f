"""Assignment without the IoU matrix: each box finds its few anchors, and only those are written."""

from heapq import heapify, heappop, heappush
from typing import Any

import numpy as np

from ..._arrays import Array, aligned_empty
from ..._core import formulas
from ..protocol import (
    BACKGROUND_LABEL,
    BACKGROUND_MATCH,
    IGNORED_LABEL,
    IGNORED_MATCH,
    Force,
    MatchRule,
)
from . import lanes
from ._compile import helper, inline, kernel
from ._memory import box_at, in_every_lane, load_boxes, set_bytes, store
from ._search import STEP_DOWN, Ledger, claim, lowest_tied, new_ledger, search
from ._threads import draw, run_threaded
from ._tree import Plan, Tree, descend, most_covered
from .lanes import WIDTH

_NO_REGIONS = np.empty((0, 0, 4), np.float32)
_FIRST_CUT = np.float32(0.5)


def assign(
    plan: Plan, rule: MatchRule, boxes: Array, labels: Array, regions: Array = None
) -> tuple[Array, Array, Array]:
    shape = len(boxes), plan.columns.shape[1]
    targets = (
        aligned_empty(shape, np.int32),
        aligned_empty((*shape, 4), np.float32),
        aligned_empty(shape, np.int32),
    )
    box_count = int(np.count_nonzero(labels))
    plan.note_call(box_count)
    regions = _NO_REGIONS if regions is None else regions
    nanoseconds = 0.25 * shape[0] * shape[1] + 300 * box_count
    run_threaded(
        _assign, len(boxes), nanoseconds, plan.tree, tuple(rule), boxes, labels, regions, targets
    )
    return targets


@kernel
def _assign(
    tickets: Array, parts: Any, settings: Any, boxes: Array, labels: Array, regions: Array, out: Any
) -> None:
    tree, rule = Tree(*parts), MatchRule(*settings)
    ledger = new_ledger(tree)
    losers = np.empty(boxes.shape[1], np.float32)
    for image in draw(tickets, len(boxes)):
        targets = out[0][image], out[1][image], out[2][image]
        _fill_background(targets)
        if len(regions):
            _ignore_regions(tree, ledger.queue, regions[image], targets)
        if _place_boxes(tree, ledger, rule, boxes[image], labels[image], losers):
            _place_losers(tree, ledger, boxes[image], losers)
        _write_targets(tree, ledger, rule, boxes[image], labels[image], targets)


@inline
def _fill_background(targets: Any) -> None:
    set_bytes(targets[0], BACKGROUND_LABEL)
    set_bytes(targets[1], 0)
    set_bytes(targets[2], BACKGROUND_MATCH)


@inline
def _ignore_regions(tree: Tree, queue: Array, regions: Array, targets: Any) -> None:
    for row in range(len(regions)):
        if formulas.is_real(box_at(regions, row)):
            region = in_every_lane(box_at(regions, row))
            head, tail, _ = descend(tree, queue, most_covered, region, 0.5)
            for tile in queue[head:tail]:
                covered = formulas.iof(lanes, load_boxes(tree.corners, ~tile), region)
                for lane in lanes.each(covered > 0.5):
                    _ignore(tree.anchor_of[~tile + lane], targets)


@inline
def _ignore(anchor: int, targets: Any) -> None:
    targets[0][anchor], targets[2][anchor] = IGNORED_LABEL, IGNORED_MATCH


@inline
def _place_boxes(
    tree: Tree, ledger: Ledger, rule: MatchRule, boxes: Array, labels: Array, losers: Array
) -> bool:
    """Note each anchor's best box and each box's claim, and tell whether a box lost its claim.

    `losers` gets, for each row, the IoU of the bipartite claim that it lost, or 0.
    """
    note_from, any_lost = np.float32(rule.ignore_from), False
    for row in range(len(boxes)):
        losers[row] = 0
        if not formulas.takes_part(box_at(boxes, row), labels[row]):
            continue
        box = in_every_lane(box_at(boxes, row))
        iou, ties = search(tree, ledger, box, row, min(note_from, _FIRST_CUT), note_from, False)
        if not ties or rule.force == Force.NONE:
            continue
        if rule.force == Force.TIES or rule.force == Force.TIES_LAST:
            for slot in ledger.tied[:ties]:
                claim(ledger, slot, row, iou)
            continue

        slot = lowest_tied(tree, ledger, ties)
        held, holder = ledger.claim_iou[slot], ledger.claim_row[slot]
        if held == 0 or rule.force == Force.LAST:
            claim(ledger, slot, row, iou)
        elif rule.force == Force.BIPARTITE:
            any_lost = True
            if formulas.wins(iou, row, held, holder):
                claim(ledger, slot, row, iou)
                losers[holder] = held
            else:
                losers[row] = iou
    return any_lost


@helper
def _place_losers(tree: Tree, ledger: Ledger, boxes: Array, losers: Array) -> None:
    """Let each loser claim the best anchor that it can win, which may make another loser.

    This is the Suitor algorithm of Manne and Halappanavar. Any order ends in the greedy matching;
    the strongest first displaces the fewest.
    """
    waiting: list[Any] = [(-losers[row], row) for row in range(len(losers)) if losers[row] > 0]
    heapify(waiting)
    while waiting:
        negated, row = heappop(waiting)
        box, cut = in_every_lane(box_at(boxes, row)), -negated * STEP_DOWN
        iou, ties = search(tree, ledger, box, row, cut, cut, True)
        if ties:
            slot = lowest_tied(tree, ledger, ties)
            if ledger.claim_iou[slot] > 0:
                heappush(waiting, (-ledger.claim_iou[slot], np.int64(ledger.claim_row[slot])))
            claim(ledger, slot, row, iou)


@inline
def _write_targets(
    tree: Tree, ledger: Ledger, rule: MatchRule, boxes: Array, labels: Array, targets: Any
) -> None:
    """Turn the notes into targets, and wipe them for the next image."""
    reviewed = -1
    for slot in ledger.noted[1 : ledger.noted[0] + 1]:
        iou, claimed = ledger.best_iou[slot], ledger.claim_iou[slot] > 0
        ledger.best_iou[slot] = ledger.claim_iou[slot] = 0
        anchor = tree.anchor_of[slot]
        if not claimed and iou < rule.positive_from:
            if iou > 0:
                _ignore(anchor, targets)
            continue
        if rule.force == Force.TIES and iou == 0 and slot // WIDTH != reviewed:
            reviewed = slot // WIDTH  # This anchor's own best box was too weak to be noted.
            store(
                ledger.best_row, reviewed * WIDTH, _best_rows(tree, reviewed * WIDTH, boxes, labels)
            )
        row = (
            ledger.claim_row[slot]
            if claimed and rule.force != Force.TIES
            else ledger.best_row[slot]
        )
        offsets = formulas.encode(
            np, box_at(boxes, row), box_at(tree.corners.T, slot), rule.variances
        )
        targets[0][anchor], targets[2][anchor] = labels[row], row
        for axis in range(4):
            targets[1][anchor, axis] = offsets[axis]
    ledger.noted[0] = 0


@inline
def _best_rows(tree: Tree, start: int, boxes: Array, labels: Array) -> Any:
    anchors = load_boxes(tree.corners, start)
    best, rows = lanes.full(np.float32(0)), lanes.full(np.int32(0))
    for row in range(len(boxes)):
        if formulas.takes_part(box_at(boxes, row), labels[row]):
            iou = formulas.iou(lanes, in_every_lane(box_at(boxes, row)), anchors)
            best, rows = lanes.maximum(iou, best), lanes.where(iou > best, row, rows)
    return rows
