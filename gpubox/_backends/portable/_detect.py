"""Detection: a walk down an image's scores, a block at a time, until enough boxes survive.

A *run* is a few neighbouring anchors' scores of one class. A score's *place* counts through the
runs, class by class, which is the order of equal scores. The K highest scores lie in the K runs of
highest peak, so after one pass for the peaks, the walk reads little else.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Adapter, Array
from ..._core import formulas, outputs
from ..protocol import DetectRule
from ._inputs import padded, widened
from ._nms import BLOCK, keep_survivors

RUN = 16


class Walk(NamedTuple):
    kept: Array  # (B, D) places
    count: Array  # (B, 1)
    peaks: Array  # (B, runs): the highest score that is still ahead in each run, or 0.
    last_score: Array  # (B, 1)
    last_place: Array  # (B, 1)
    passed: Array  # (B, classes): how many scores are behind.


def detect(
    library: Adapter, anchors: Array, rule: DetectRule, boxes: Array, scores: Array, most: int
) -> tuple[Array, ...]:
    """Boxes (B, most, 4), scores (B, most), labels (B, most) and counts (B,), with no gradient.

    `boxes` (B, A, 4) and `scores` (B, A, C) may have any real dtype, and are not checked.
    `anchors` is (A, 4) float32, or None. The rule's `top_k` may exceed A.
    """
    anchors = None if anchors is None else library.convert(anchors, boxes)
    return library.jit(_detect, anchors, boxes, scores, rule=rule, most=most)


def _detect(
    library: Adapter, anchors: Array, boxes: Array, scores: Array, rule: DetectRule, most: int
) -> tuple[Array, ...]:
    boxes, scores = library.stop_gradient(boxes), library.stop_gradient(scores)
    return library.map(partial(_detect_images, library, anchors, rule, most), boxes, scores)


def _detect_images(
    library: Adapter, anchors: Array, rule: DetectRule, most: int, boxes: Array, scores: Array
) -> tuple[Array, ...]:
    xp, table = library.xp, _Table(library, anchors, rule, boxes, scores)

    def full(width: int, value: int) -> Array:
        return library.full((library.shape(scores)[0], width), value, xp.int32, scores)

    def more(*state: Array) -> Array:
        walk = Walk(*state)
        return (walk.count < most) & (walk.last_score > 0)

    def next_block(*state: Array) -> Walk:
        walk, block, best = _read_block(table, Walk(*state))
        is_detectable = library.take(table.is_detectable, table.anchor_of(block)) > 0
        is_candidate = is_detectable & (best > 0) & (best < table.ceiling)
        if table.needs_top_k:
            walk, ranks = _count_block(table, walk, block)
            is_candidate = is_candidate & (ranks <= rule.top_k)
        kept, count = keep_survivors(
            library, table.look_up, rule.iou_above, block, is_candidate, walk.kept, walk.count
        )
        return Walk(kept, count, *walk[2:])

    peaks = table.peaks()
    top = xp.max(peaks, axis=1, keepdims=True)
    start = Walk(full(most, 0), full(1, 0), peaks, top, full(1, -1), full(rule.classes, 0))
    kept, count, *_ = library.loop(more, next_block, start)
    is_found = library.arange(most, kept) < count
    boxes, classes = table.look_up(kept)
    return (
        xp.where(is_found[:, :, None], boxes, 0.0),
        xp.where(is_found, table.read(kept, 1)[:, :, 0], 0.0),
        xp.where(is_found, classes + 1, 0),
        count[:, 0],
    )


class _Table:
    """Decoded boxes and scores, by their place.

    Sizes are read where they are used: a loop of `torch.export` cannot take one from outside.
    """

    def __init__(
        self, library: Adapter, anchors: Array, rule: DetectRule, boxes: Array, scores: Array
    ) -> None:
        xp, length = library.xp, library.shape(scores)[1]
        corners = predicted = library.coordinates(xp.astype(boxes, xp.float32))
        if anchors is not None:
            corners = formulas.decode(xp, predicted, library.coordinates(anchors), rule.variances)
        boxes = xp.stack(formulas.clip(xp, corners, rule.window), axis=-1)
        is_detectable = xp.astype(outputs.is_detectable(predicted, corners, score=0.0), xp.int32)
        parts = boxes, is_detectable, widened(library, scores)
        is_known = isinstance(length, int) and length > 0
        if not is_known:  # Nothing can be taken from no anchors.
            parts = tuple(padded(library, part, 1) for part in parts)
        self.boxes, self.is_detectable, self.scores = parts
        self.library, self.rule = library, rule
        # It stands for infinity, which LiteRT's scatter would turn into NaN.
        self.ceiling = float(np.finfo(library.dtype_name(self.scores)).max)
        self.needs_top_k = not is_known or rule.top_k < length

    def length(self) -> Any:
        return self.library.shape(self.scores)[1]

    def runs(self) -> Any:
        """Of one class. Empty ones at the end make sure that all classes have a block of them."""
        return self.length() // RUN + math.ceil(BLOCK / self.rule.classes)

    def anchor_of(self, places: Array) -> Array:
        return self.library.xp.minimum(places % (self.runs() * RUN), self.length() - 1)

    def class_of(self, places: Array) -> Array:
        return places // (self.runs() * RUN)

    def look_up(self, places: Array) -> tuple[Array, Array]:
        return self.library.take(self.boxes, self.anchor_of(places)), self.class_of(places)

    def read(self, starts: Array, count: int) -> Array:
        """The `count` scores from each of (B, K) places on, or 0 for those that do not pass."""
        library, xp = self.library, self.library.xp
        images, length, columns = library.shape(self.scores)
        anchors = (starts % (self.runs() * RUN))[:, :, None] + library.arange(count, starts)
        column = self.class_of(starts)[:, :, None] + self.rule.first_class
        flat = xp.reshape(self.scores, (images, length * columns))
        scores = library.take(flat, xp.minimum(anchors, length - 1) * columns + column)
        passes = (anchors < length) & (scores > self.rule.score_above)
        return xp.where(passes, xp.minimum(scores, self.ceiling), 0.0)

    def peaks(self) -> Array:
        library, xp, rule = self.library, self.library.xp, self.rule
        images, length, _ = library.shape(self.scores)
        whole, columns = length // RUN, slice(rule.first_class, rule.first_class + rule.classes)

        def peaks_of(scores: Array, runs: Any) -> Array:
            passing = xp.where(scores > rule.score_above, scores, 0.0)
            by_run = xp.reshape(passing, (images, runs, RUN, library.shape(scores)[2]))
            return xp.permute_dims(xp.max(by_run, axis=2)[:, :, columns], (0, 2, 1))

        rest = padded(library, self.scores[:, whole * RUN :], self.runs() * RUN - length)
        parts = peaks_of(self.scores[:, : whole * RUN], whole), peaks_of(rest, self.runs() - whole)
        peaks = xp.minimum(xp.concat(parts, axis=2), self.ceiling)
        return xp.reshape(peaks, (images, rule.classes * self.runs()))


def _read_block(table: _Table, walk: Walk) -> tuple[Walk, Array, Array]:
    """The walk after the next (B, BLOCK) scores, their places, and those scores."""
    library, xp = table.library, table.library.xp
    runs = -library.select_top_k(-library.select_top_k(walk.peaks, BLOCK)[1], BLOCK)[
        0
    ]  # Rising, for the ties.
    places = runs[:, :, None] * RUN + library.arange(RUN, runs)
    scores = table.read(runs * RUN, RUN)

    def after(score: Array, place: Array) -> Array:
        score, place = score[:, :, None], place[:, :, None]
        return xp.where((scores < score) | ((scores == score) & (places > place)), scores, 0.0)

    ahead = xp.reshape(after(walk.last_score, walk.last_place), (-1, BLOCK * RUN))
    best, chosen = library.select_top_k(ahead, BLOCK)
    block = library.take(xp.reshape(places, (-1, BLOCK * RUN)), chosen)
    # For a slice of `best`, XLA would sort all the scores.
    last = xp.min(best, axis=1, keepdims=True), block[:, -1:]
    peaks = library.scatter(walk.peaks, runs, xp.max(after(*last), axis=2), runs >= 0)
    return Walk(walk.kept, walk.count, peaks, *last, walk.passed), block, best


def _count_block(table: _Table, walk: Walk, block: Array) -> tuple[Walk, Array]:
    """The walk without the classes that have had their `top_k`, and ranks within a class."""
    library, xp, rule = table.library, table.library.xp, table.rule
    is_own = table.class_of(block)[:, :, None] == library.arange(rule.classes, block)
    counts = walk.passed[:, None, :] + xp.cumulative_sum(is_own, axis=1, dtype=xp.int32)
    passed, runs = counts[:, -1], table.runs()
    by_class = xp.reshape(walk.peaks, (-1, rule.classes, runs))
    by_class = xp.where((passed < rule.top_k)[:, :, None], by_class, 0.0)
    peaks = xp.reshape(by_class, (-1, rule.classes * runs))
    ranks = xp.max(xp.where(is_own, counts, 0), axis=2)
    return Walk(walk.kept, walk.count, peaks, walk.last_score, walk.last_place, passed), ranks
