"""Finding a box's anchors in the tree, and keeping notes on them."""

from typing import Any, NamedTuple

import numpy as np

from ...._arrays import Array
from ...._core import bipartite, formulas
from .._compile import helper, inline
from ..simd import lanes
from ..simd.compact import store_selected
from ..simd.lanes import WIDTH
from ..simd.memory import (
    box_at,
    gather_boxes,
    in_every_lane,
    indices_from,
    load,
    load_boxes,
    store,
)
from .nodes import LEAST, Tree, descend, most_iou, new_queue

STEP_DOWN = np.float32(0.7)  # How far a sweep reaches below the best bound that is left.


class Ledger(NamedTuple):
    """One thread's notes on one image. A row means nothing where its IoU or grade is 0."""

    best_iou: Array  # (slots,)
    best_row: Array
    claim_grade: Array
    claim_distance: Array
    claim_row: Array
    noted: Array  # The slots that have notes, each at most twice.
    noted_count: Array  # (1,)
    tied: Array  # The slots that are best for the last box searched.
    overlaps: Array  # The last sweep's IoUs.
    queue: Array


class Seeker(NamedTuple):
    """A box that looks for anchors."""

    box: Any  # In every lane.
    row: int
    best_iou: Any  # With any anchor, once that is known.
    size: Any  # The valid height and width of its image, or infinity twice.
    steps: Any


@helper
def new_ledger(tree: Tree) -> Ledger:
    slots = tree.xyxy.shape[1]
    return Ledger(
        np.zeros(slots, np.float32),
        np.empty(slots, np.int32),
        np.zeros(slots, np.float32),
        np.empty(slots, np.float32),
        np.empty(slots, np.int32),
        np.empty(2 * slots + WIDTH, np.int32),
        np.zeros(1, np.int32),
        np.empty(slots + WIDTH, np.int32),
        np.empty(slots, np.float32),
        new_queue(tree),
    )


@inline
def search(
    tree: Tree, ledger: Ledger, seeker: Seeker, cut: Any, span: Any, note_from: Any
) -> tuple[Any, int]:
    """A box's highest IoU, and how many slots reach `span` times it. They are left in `tied`.

    A sweep visits the tiles whose bound reaches `cut`, and the cut falls until those slots are
    above every bound left. IoUs from `note_from` up go into the ledger on the way. If that is None,
    the box instead sees only anchors whose claim it would win.
    """
    while True:
        head, tail, passed_over = descend(tree, ledger.queue, most_iou, seeker.box, cut)
        highest = lanes.full(LEAST)
        for visit in range(tail - head):
            start = ~ledger.queue[head + visit]
            anchors = load_boxes(tree.xyxy, start)
            iou = formulas.iou(lanes, seeker.box, anchors)
            if not seeker.size[0] == seeker.size[1] == np.inf:
                iou = lanes.where(is_valid(anchors, seeker.size), iou, 0)
            if note_from is None:
                iou = lanes.where(_would_win(ledger, start, seeker, anchors, iou), iou, 0)
            else:
                _note(ledger, start, iou, seeker.row, note_from)
            store(ledger.overlaps, visit * WIDTH, iou)
            highest = lanes.maximum(highest, iou)
        best = lanes.largest(highest)
        floor = max(best * span, LEAST)
        if passed_over < floor:
            break
        cut = max(floor, passed_over * STEP_DOWN)

    ties = 0
    for visit in range(tail - head):
        is_best = load(ledger.overlaps, visit * WIDTH) >= floor
        store_selected(ledger.tied, ties, indices_from(~ledger.queue[head + visit]), is_best)
        ties += lanes.count(is_best)
    return best, ties


@inline
def is_valid(anchors: Any, size: Any) -> Any:
    return formulas.is_centred_within(anchors, lanes.full(size[0]), lanes.full(size[1]))


@inline
def _would_win(ledger: Ledger, start: int, seeker: Seeker, anchors: Any, iou: Any) -> Any:
    grade = bipartite.grade(lanes, iou, lanes.full(seeker.best_iou))
    held = load(ledger.claim_grade, start)
    if not lanes.bits(grade == held):
        return grade > held
    bid = grade, bipartite.distance(lanes, seeker.box, anchors, seeker.steps), seeker.row
    holder = held, load(ledger.claim_distance, start), load(ledger.claim_row, start)
    return bipartite.wins(bid, holder)


@inline
def _note(ledger: Ledger, start: int, iou: Any, row: int, note_from: Any) -> None:
    known = load(ledger.best_iou, start)
    better = (iou >= note_from) & (iou > known)
    store(ledger.best_row, start, lanes.where(better, row, load(ledger.best_row, start)))
    store(ledger.best_iou, start, lanes.where(better, iou, known))
    store_selected(ledger.noted, ledger.noted_count[0], indices_from(start), better & (known == 0))
    ledger.noted_count[0] += lanes.count(better & (known == 0))


@inline
def claim(ledger: Ledger, slot: int, grade: Any, distance: Any, row: int) -> None:
    ledger.noted[ledger.noted_count[0]] = slot
    ledger.noted_count[0] += (ledger.claim_grade[slot] == 0) & (ledger.best_iou[slot] == 0)
    ledger.claim_grade[slot], ledger.claim_distance[slot] = grade, distance
    ledger.claim_row[slot] = row


@inline
def lowest_tied(tree: Tree, ledger: Ledger, ties: int) -> int:
    """The slot of the lowest anchor that the last search listed."""
    lowest = 1 << 62
    for slot in ledger.tied[:ties]:
        lowest = min(lowest, np.int64(tree.anchor_of[slot]) << 32 | slot)
    return lowest & 0xFFFFFFFF


@inline
def nearest_tied(
    tree: Tree, ledger: Ledger, seeker: Seeker, iou: Any, ties: int
) -> tuple[int, Any, Any]:
    """Of those listed with the grade of `iou`, the first in the bipartite order.

    Gives its slot, the grade and its distance.
    """
    best_iou = lanes.full(seeker.best_iou)
    top = bipartite.grade(lanes, lanes.full(iou), best_iou)
    if ties == 1:
        slot = ledger.tied[0]
        anchor = in_every_lane(box_at(tree.xyxy.T, slot))
        distances = bipartite.distance(lanes, seeker.box, anchor, seeker.steps)
        return slot, lanes.first(top), lanes.first(distances)

    store(ledger.tied, ties, lanes.full(ledger.tied[0]))
    nearest, count = np.float32(np.inf), 0
    for start in range(0, ties, WIDTH):
        slots = load(ledger.tied, start)
        anchors = gather_boxes(tree.xyxy, slots)
        grades = bipartite.grade(lanes, formulas.iou(lanes, seeker.box, anchors), best_iou)
        distances = bipartite.distance(lanes, seeker.box, anchors, seeker.steps)
        distances = lanes.where(grades == top, distances, np.inf)
        # The list shrinks in place to the nearest so far.
        least = lanes.smallest(distances)
        if least < nearest:
            nearest, count = least, 0
        is_nearest = (distances == nearest) & (grades == top)
        store_selected(ledger.tied, count, slots, is_nearest)
        count += lanes.count(is_nearest)
    return lowest_tied(tree, ledger, count), lanes.first(top), nearest
