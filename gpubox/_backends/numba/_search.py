"""Finding a box's anchors in the tiles."""

from typing import Any, NamedTuple

import numpy as np

from ... import _formulas as formulas
from ..._arrays import Array
from . import lanes
from ._compile import helper, inline
from ._memory import load, load_boxes, store
from ._tiles import Tiles, most_iou
from .lanes import WIDTH

LEAST_IOU = np.finfo(np.float32).smallest_normal
STEP_DOWN = np.float32(0.7)  # How far a sweep reaches below the best bound that is left.


class Ledger(NamedTuple):
    """One thread's notes on one image, by slot. A row means nothing where its IoU is 0."""

    best_iou: Array
    best_row: Array
    claim_iou: Array
    claim_row: Array
    touched: Array  # For each group, a bit for each tile that has notes.
    tied: Array  # (tiles, 2): first slot and lane bits of a search's best anchors.


@helper
def new_ledger(tiles: Tiles) -> Ledger:
    slots = tiles.corners.shape[1]
    return Ledger(
        np.zeros(slots, np.float32),
        np.empty(slots, np.int32),
        np.zeros(slots, np.float32),
        np.empty(slots, np.int32),
        np.zeros(tiles.tile_summaries.shape[1] // WIDTH, np.int32),
        np.empty((slots // WIDTH, 2), np.int64),
    )


@inline
def touch(ledger: Ledger, slot: int) -> None:
    tile = slot // WIDTH
    ledger.touched[tile // WIDTH] |= 1 << tile % WIDTH


@inline
def search(
    tiles: Tiles, ledger: Ledger, box: Any, row: int, cut: Any, note_from: Any, must_win: bool
) -> tuple[Any, int]:
    """A box's highest IoU, and how many rows of `ledger.tied` list the anchors that have it.

    Each sweep visits the unseen tiles whose bound reaches `cut`, and the cut falls until the best
    IoU found is above every bound left. IoUs from `note_from` up go into the ledger on the way.
    With `must_win`, the box instead sees only anchors whose claim it would win.
    """
    best, ties, ceiling = LEAST_IOU, 0, np.float32(2)
    while True:
        left = lanes.full(np.float32(0))
        for first_group in range(0, tiles.group_summaries.shape[1], WIDTH):
            group_bounds = most_iou(tiles.group_summaries, first_group, box)
            left = lanes.where(group_bounds < cut, lanes.maximum(left, group_bounds), left)
            for group in lanes.each(group_bounds >= cut):
                first_tile = (first_group + group) * WIDTH
                bounds = most_iou(tiles.tile_summaries, first_tile, box)
                left = lanes.where(bounds < cut, lanes.maximum(left, bounds), left)
                for tile in lanes.each((bounds >= cut) & (bounds < ceiling)):
                    start = (first_tile + tile) * WIDTH
                    iou = formulas.iou(lanes, box, load_boxes(tiles.corners, start))
                    if must_win:
                        held, holder = load(ledger.claim_iou, start), load(ledger.claim_row, start)
                        iou = lanes.where(wins(iou, row, held, holder), iou, 0)
                    elif lanes.bits(iou >= note_from):
                        _note(ledger, start, lanes.where(iou >= note_from, iou, 0), row)
                    best, ties = _track_best(ledger.tied, start, iou, best, ties)
        best_left = lanes.largest(left)
        if best_left < best:
            return best, ties
        ceiling, cut = cut, max(best, best_left * STEP_DOWN)


@inline
def wins(iou: Any, row: Any, held: Any, holder: Any) -> Any:
    """Whether a box takes an anchor from its holder under the bipartite rule."""
    return (iou > held) | ((iou == held) & (row < holder))


@inline
def _note(ledger: Ledger, start: int, iou: Any, row: int) -> None:
    known = load(ledger.best_iou, start)
    store(ledger.best_row, start, lanes.where(iou > known, row, load(ledger.best_row, start)))
    store(ledger.best_iou, start, lanes.maximum(iou, known))
    touch(ledger, start)


@inline
def _track_best(tied: Array, start: int, iou: Any, best: Any, ties: int) -> tuple[Any, int]:
    if not lanes.bits(iou >= best):
        return best, ties
    top = lanes.largest(iou)
    ties = ties if top == best else 0
    tied[ties, 0], tied[ties, 1] = start, lanes.bits(iou == top)
    return top, ties + 1


@inline
def lowest_tied(tiles: Tiles, ledger: Ledger, ties: int) -> int:
    """The slot of the lowest anchor that the last search listed."""
    lowest = -1
    for entry in range(ties):
        slot = ledger.tied[entry, 0] + next(lanes.each(ledger.tied[entry, 1]))
        if lowest < 0 or tiles.anchor_of[slot] < tiles.anchor_of[lowest]:
            lowest = slot
    return lowest
