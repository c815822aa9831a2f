"""Assignment: each image's matches, then SSD's encoding of its few positives."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core import formulas
from ..protocol import Batch, MatchRule
from ._compile import inline, kernel
from ._match import match_image, new_claimants
from ._threads import draw, run_threaded
from .simd.memory import box_at, set_bytes
from .tree.nodes import Plan, Tree
from .tree.search import new_ledger


def assign(
    plan: Plan,
    rule: MatchRule,
    variances: tuple[float, ...],
    batch: Batch,
    targets: Sequence[Array],
) -> None:
    box_count = int(np.count_nonzero(batch.labels))
    plan.note_call(box_count)
    nanoseconds = 0.25 * targets[0].size + 300 * box_count
    arguments = plan.tree, tuple(rule), variances, tuple(batch), tuple(targets)
    run_threaded(_assign, len(batch.boxes), nanoseconds, *arguments)


@kernel
def _assign(
    counter: Array, nodes: Any, settings: Any, variances: Any, arrays: Any, targets: Any
) -> None:
    tree, rule, batch = Tree(*nodes), MatchRule(*settings), Batch(*arrays)
    ledger = new_ledger(tree)
    claimants = new_claimants(batch.boxes.shape[1])
    for image in draw(counter, len(batch.boxes)):
        labels, offsets, matches = targets[0][image], targets[1][image], targets[2][image]
        positives = match_image(tree, ledger, rule, batch, image, claimants, labels, matches)
        _encode(tree, ledger.tied[:positives], batch.boxes[image], matches, variances, offsets)


@inline
def _encode(
    tree: Tree, slots: Array, boxes: Array, matches: Array, variances: Any, offsets: Array
) -> None:
    set_bytes(offsets, 0)
    for slot in slots:
        anchor = tree.anchor_of[slot]
        box = box_at(boxes, matches[anchor])
        encoded = formulas.encode(np, box, box_at(tree.xyxy.T, slot), variances)
        for axis in range(4):
            offsets[anchor, axis] = encoded[axis]
