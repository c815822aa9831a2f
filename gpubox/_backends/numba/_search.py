"""Finding a box's anchors in the tree, and keeping notes on them."""

from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Array
from ..._core import formulas
from . import lanes
from ._compact import store_selected
from ._compile import helper, inline
from ._memory import indices_from, load, load_boxes, store
from ._tree import LEAST, Tree, descend, most_iou, new_queue
from .lanes import WIDTH

STEP_DOWN = np.float32(0.7)  # How far a sweep reaches below the best bound that is left.


class Ledger(NamedTuple):
    """One thread's notes on one image. A row means nothing where its IoU is 0."""

    best_iou: Array  # (slots,)
    best_row: Array
    claim_iou: Array
    claim_row: Array
    noted: Array  # The count of slots that have notes, then those slots, each at most twice.
    tied: Array  # The slots that are best for the last box searched.
    overlaps: Array  # The last sweep's IoUs.
    queue: Array


@helper
def new_ledger(tree: Tree) -> Ledger:
    slots = tree.corners.shape[1]
    noted = np.empty(2 * slots + WIDTH + 1, np.int32)
    noted[0] = 0
    return Ledger(
        np.zeros(slots, np.float32),
        np.empty(slots, np.int32),
        np.zeros(slots, np.float32),
        np.empty(slots, np.int32),
        noted,
        np.empty(slots + WIDTH, np.int32),
        np.empty(slots, np.float32),
        new_queue(tree),
    )


@inline
def search(
    tree: Tree, ledger: Ledger, box: Any, row: int, cut: Any, note_from: Any, must_win: bool
) -> tuple[Any, int]:
    """A box's highest IoU, and how many slots have it. They are left in `ledger.tied`.

    A sweep visits the tiles whose bound reaches `cut`, and the cut falls until the best IoU found
    is above every bound left. IoUs from `note_from` up go into the ledger on the way. With
    `must_win`, the box instead sees only anchors whose claim it would win.
    """
    while True:
        head, tail, passed_over = descend(tree, ledger.queue, most_iou, box, cut)
        highest = lanes.full(LEAST)
        for visit in range(tail - head):
            start = ~ledger.queue[head + visit]
            iou = formulas.iou(lanes, box, load_boxes(tree.corners, start))
            if must_win:
                held, holder = load(ledger.claim_iou, start), load(ledger.claim_row, start)
                iou = lanes.where(formulas.wins(iou, row, held, holder), iou, 0)
            else:
                _note(ledger, start, iou, row, note_from)
            store(ledger.overlaps, visit * WIDTH, iou)
            highest = lanes.maximum(highest, iou)
        best = lanes.largest(highest)
        if passed_over < best:
            break
        cut = max(best, passed_over * STEP_DOWN)

    ties = 0
    for visit in range(tail - head):
        is_best = load(ledger.overlaps, visit * WIDTH) == best
        store_selected(ledger.tied, ties, indices_from(~ledger.queue[head + visit]), is_best)
        ties += lanes.count(is_best)
    return best, ties


@inline
def _note(ledger: Ledger, start: int, iou: Any, row: int, note_from: Any) -> None:
    known = load(ledger.best_iou, start)
    better = (iou >= note_from) & (iou > known)
    store(ledger.best_row, start, lanes.where(better, row, load(ledger.best_row, start)))
    store(ledger.best_iou, start, lanes.where(better, iou, known))
    store_selected(ledger.noted, ledger.noted[0] + 1, indices_from(start), better & (known == 0))
    ledger.noted[0] += lanes.count(better & (known == 0))


@inline
def claim(ledger: Ledger, slot: int, row: int, iou: Any) -> None:
    ledger.noted[ledger.noted[0] + 1] = slot
    ledger.noted[0] += (ledger.claim_iou[slot] == 0) & (ledger.best_iou[slot] == 0)
    ledger.claim_iou[slot], ledger.claim_row[slot] = iou, row


@inline
def lowest_tied(tree: Tree, ledger: Ledger, ties: int) -> int:
    """The slot of the lowest anchor that the last search listed."""
    lowest = 1 << 62
    for slot in ledger.tied[:ties]:
        lowest = min(lowest, np.int64(tree.anchor_of[slot]) << 32 | slot)
    return lowest & 0xFFFFFFFF
