"""Assignment without the IoU matrix: each box finds its few anchors, and only those are written."""

from heapq import heapify, heappop, heappush
from typing import Any

import numpy as np

from ... import _formulas as formulas
from ..._arrays import Array, aligned_empty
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
from ._memory import box_at, in_every_lane, load, load_boxes, store
from ._search import STEP_DOWN, Ledger, lowest_tied, new_ledger, search, touch, wins
from ._threads import draw, share
from ._tiles import Plan, Tiles, most_covered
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
    plan.note_call(labels.size)
    regions = _NO_REGIONS if regions is None else regions
    nanoseconds = 0.4 * shape[0] * shape[1] + 150 * labels.size
    share(
        _assign, len(boxes), nanoseconds, plan.tiles, tuple(rule), boxes, labels, regions, targets
    )
    return targets


@kernel
def _assign(
    tickets: Array, parts: Any, settings: Any, boxes: Array, labels: Array, regions: Array, out: Any
) -> None:
    tiles, rule = Tiles(*parts), MatchRule(*settings)
    ledger = new_ledger(tiles)
    losers = np.empty(boxes.shape[1], np.float32)
    for image in draw(tickets, len(boxes)):
        targets = out[0][image], out[1][image], out[2][image]
        _fill_background(targets)
        if len(regions):
            _ignore_regions(tiles, regions[image], targets)
        if _place_boxes(tiles, ledger, rule, boxes[image], labels[image], losers):
            _place_losers(tiles, ledger, boxes[image], losers)
        _write_targets(tiles, ledger, rule, boxes[image], labels[image], targets)


@inline
def _fill_background(targets: Any) -> None:
    targets[0][:] = BACKGROUND_LABEL
    targets[1].fill(0)
    targets[2][:] = BACKGROUND_MATCH


@inline
def _ignore_regions(tiles: Tiles, regions: Array, targets: Any) -> None:
    for row in range(len(regions)):
        if not formulas.is_real(box_at(regions, row)):
            continue
        region = in_every_lane(box_at(regions, row))
        for first_group in range(0, tiles.group_summaries.shape[1], WIDTH):
            for group in lanes.each(most_covered(tiles.group_summaries, first_group, region) > 0.5):
                first_tile = (first_group + group) * WIDTH
                for tile in lanes.each(
                    most_covered(tiles.tile_summaries, first_tile, region) > 0.5
                ):
                    start = (first_tile + tile) * WIDTH
                    covered = formulas.iof(lanes, load_boxes(tiles.corners, start), region)
                    _ignore(tiles, start, covered > 0.5, targets)


@inline
def _ignore(tiles: Tiles, start: int, mask: Any, targets: Any) -> None:
    for lane in lanes.each(mask):
        anchor = tiles.anchor_of[start + lane]
        targets[0][anchor], targets[2][anchor] = IGNORED_LABEL, IGNORED_MATCH


@inline
def _place_boxes(
    tiles: Tiles, ledger: Ledger, rule: MatchRule, boxes: Array, labels: Array, losers: Array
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
        iou, ties = search(tiles, ledger, box, row, min(note_from, _FIRST_CUT), note_from, False)
        if not ties or rule.force == Force.NONE:
            continue
        if rule.force == Force.TIES or rule.force == Force.TIES_LAST:
            for entry in range(ties):
                for lane in lanes.each(ledger.tied[entry, 1]):
                    _claim(ledger, ledger.tied[entry, 0] + lane, row, iou)
            continue

        slot = lowest_tied(tiles, ledger, ties)
        held, holder = ledger.claim_iou[slot], ledger.claim_row[slot]
        if held == 0 or rule.force == Force.LAST:
            _claim(ledger, slot, row, iou)
        elif rule.force == Force.BIPARTITE:
            any_lost = True
            if wins(iou, row, held, holder):
                _claim(ledger, slot, row, iou)
                losers[holder] = held
            else:
                losers[row] = iou
    return any_lost


@inline
def _claim(ledger: Ledger, slot: int, row: int, iou: Any) -> None:
    ledger.claim_iou[slot], ledger.claim_row[slot] = iou, row
    touch(ledger, slot)


@helper
def _place_losers(tiles: Tiles, ledger: Ledger, boxes: Array, losers: Array) -> None:
    """Let each loser claim the best anchor that it can win, which may make another loser.

    This is the Suitor algorithm of Manne and Halappanavar. Any order ends in the greedy matching;
    the strongest first displaces the fewest.
    """
    waiting: list[Any] = [(-losers[row], row) for row in range(len(losers)) if losers[row] > 0]
    heapify(waiting)
    while waiting:
        negated, row = heappop(waiting)
        box, cut = in_every_lane(box_at(boxes, row)), -negated * STEP_DOWN
        iou, ties = search(tiles, ledger, box, row, cut, cut, True)
        if ties:
            slot = lowest_tied(tiles, ledger, ties)
            if ledger.claim_iou[slot] > 0:
                heappush(waiting, (-ledger.claim_iou[slot], np.int64(ledger.claim_row[slot])))
            _claim(ledger, slot, row, iou)


@inline
def _write_targets(
    tiles: Tiles, ledger: Ledger, rule: MatchRule, boxes: Array, labels: Array, targets: Any
) -> None:
    """Turn the notes into targets, and wipe them for the next image."""
    for group in range(len(ledger.touched)):
        for tile in lanes.each(ledger.touched[group]):
            start = (group * WIDTH + tile) * WIDTH
            iou, claimed = load(ledger.best_iou, start), load(ledger.claim_iou, start) > 0
            if rule.force != Force.TIES:
                claims, rows = load(ledger.claim_row, start), load(ledger.best_row, start)
                store(ledger.best_row, start, lanes.where(claimed, claims, rows))
            elif lanes.bits(claimed & (iou == 0)):  # Its best box was too weak to be noted.
                store(ledger.best_row, start, _best_rows(tiles, start, boxes, labels))

            _ignore(tiles, start, (iou > 0) & (iou < rule.positive_from), targets)
            for lane in lanes.each(claimed | (iou >= rule.positive_from)):
                row = ledger.best_row[start + lane]
                anchor = tiles.anchor_of[start + lane]
                corners = box_at(tiles.corners.T, start + lane)
                offsets = formulas.encode(np, box_at(boxes, row), corners, rule.variances)
                targets[0][anchor], targets[2][anchor] = labels[row], row
                for axis in range(4):
                    targets[1][anchor, axis] = offsets[axis]

            store(ledger.best_iou, start, lanes.full(np.float32(0)))
            store(ledger.claim_iou, start, lanes.full(np.float32(0)))
        ledger.touched[group] = 0


@inline
def _best_rows(tiles: Tiles, start: int, boxes: Array, labels: Array) -> Any:
    anchors = load_boxes(tiles.corners, start)
    best, rows = lanes.full(np.float32(0)), lanes.full(np.int32(0))
    for row in range(len(boxes)):
        if formulas.takes_part(box_at(boxes, row), labels[row]):
            iou = formulas.iou(lanes, in_every_lane(box_at(boxes, row)), anchors)
            best, rows = lanes.maximum(iou, best), lanes.where(iou > best, row, rows)
    return rows
