"""The point rules, a box at a time against all points of its image."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from ..._arrays import Array
from ..._core import formulas, outputs
from ..._core.ranking import falling_order
from ..._core.rules import grid as cells
from ..._core.rules import shared
from ..._core.rules.shared import Pair, Point, Selection
from ..protocol import (
    BACKGROUND_MATCH,
    IGNORED_MATCH,
    Batch,
    PointGrid,
    PointRule,
    Predictions,
)
from ._assign import write_labels


@np.errstate(all="ignore")
def assign_points(
    module: ModuleType,
    rule: PointRule,
    grid: PointGrid,
    batch: Batch,
    predictions: Predictions | None,
    targets: Sequence[Array],
) -> bool:
    labels, boxes, matches, quality = targets
    is_faulty = False
    for index in range(len(labels)):
        image = _Image(module, rule, grid, batch, predictions, index)
        matches[index], quality[index] = image.assign()
        is_faulty |= image.is_faulty
    images, positives, rows = write_labels(batch, matches, labels)
    boxes.fill(0)
    boxes[images, positives] = batch.boxes[images, rows]
    return is_faulty


class _Image:
    def __init__(
        self,
        module: Any,
        rule: PointRule,
        grid: PointGrid,
        batch: Batch,
        predictions: Predictions | None,
        index: int,
    ) -> None:
        self.module, self.rule, self.is_faulty = module, rule, False
        self.settings, self.anchors = rule.settings, grid.anchors
        self.points = Point(*grid.points[:, : len(grid.anchors)])
        self.predictions: Any = predictions and [x if x is None else x[index] for x in predictions]
        self.point_cost = np.zeros(len(grid.anchors), np.float32)

        self.labels, given = batch.labels[index], batch.boxes[index].T
        is_valid_gt = formulas.is_valid_gt(given, self.labels)
        if predictions:
            is_valid_gt &= self.labels <= predictions.scores.shape[-1]
        self.rows = np.flatnonzero(is_valid_gt).tolist()
        self.boxes = np.transpose(shared.to_pixels(np, given, rule.scale))
        regions: Array = (
            np.empty((0, 4), np.float32) if batch.regions is None else batch.regions[index]
        )
        regions = regions[formulas.is_valid_box(regions.T)]
        self.regions = np.transpose(shared.to_pixels(np, regions.T, rule.scale))

        size = (
            np.full(2, np.inf)
            if batch.sizes is None
            else batch.sizes[index] * np.array(rule.scale[1::-1], np.float32)
        )
        self.view = np.minimum(size, rule.image_shape)
        self.levels = [_valid_points(cells.Level(*row), *size) for row in grid.levels]
        self.strides = grid.levels[:, -1]
        self.valid = np.concatenate(self.levels)

    def assign(self) -> tuple[Array, Array]:
        matches = self._settle_claims()
        quality = np.zeros(len(matches), np.float32)
        for row in self.rows:
            own = np.flatnonzero(matches == row)
            matches[own] = BACKGROUND_MATCH
            own = own[self._pair(row, own)[1]]
            if self.module.SELECTION == Selection.BEST:
                own = own[falling_order(self._matching_score(row, own))[: self.rule.keep]]
            matches[own], quality[own] = row, self._quality(row, own)
        if self.rule.forces:
            for row in np.setdiff1d(self.rows, matches).astype(int).tolist():
                if len(point := self._nearest_free(row, matches)):
                    forced = np.maximum(self.module.FORCED_QUALITY, self._quality(row, point))
                    matches[point], quality[point] = row, forced

        is_ignored = np.ones(len(matches), bool)
        is_ignored[self.valid] = False
        for region in self.regions:
            is_ignored |= formulas.is_mostly_inside(np, self.anchors.T, region)
        matches[is_ignored & (matches < 0)] = IGNORED_MATCH
        return matches, quality

    def _settle_claims(self) -> Array:
        """Each point's box: the one that claims it, or if several do, the highest bidder."""
        selection, count = self.module.SELECTION, len(self.anchors)
        candidates = {row: self._admitted(row, self.valid) for row in self.rows}
        pool = self._prepare_pool(candidates) if selection == Selection.DYNAMIC else None
        claims, highest = np.zeros(count, int), np.full(count, -np.inf, np.float32)
        claimer, bidder = np.full((2, count), BACKGROUND_MATCH, np.int32)
        for row, own in candidates.items():
            if selection == Selection.ADAPTIVE:
                claimed = own = self._over_the_mean(row)
            elif selection == Selection.DYNAMIC:
                claimed = self._dynamic_best(row, own, pool)
            else:
                claimed = self._best(row, own, self.rule.top_k)
            claims[claimed] += 1
            claimer[claimed] = row

            by_matching_score = selection in (Selection.ALL, Selection.DYNAMIC)
            bids = (
                self._matching_score(row, own)
                if by_matching_score
                else self._pair(row, own)[0].overlap
            )
            higher = bids > highest[own]
            highest[own[higher]], bidder[own[higher]] = bids[higher], row
        return np.where(claims > 1, bidder, claimer)

    def _admitted(self, row: int, points: Array) -> Array:
        point = Point(*(part[points] for part in self.points))
        return points[self.module.is_candidate(np, self.boxes[row], point, self.settings)]

    def _best(self, row: int, points: Array, count: int) -> Array:
        matching_score = self._matching_score(row, points)
        order = falling_order(matching_score)[:count]
        return points[order[matching_score[order] > -np.inf]]

    def _over_the_mean(self, row: int) -> Array:
        nearest = np.concatenate([self._best(row, own, self.rule.top_k) for own in self.levels])
        overlap = self._pair(row, nearest)[0].overlap.astype(np.float64)
        sums = overlap.sum(), (overlap**2).sum(), np.float64(len(overlap))
        return self._admitted(
            row, nearest[overlap >= np.float32(shared.adaptive_threshold(np, *sums))]
        )

    def _prepare_pool(self, candidates: dict[int, Array]) -> Array:
        """The usable candidates of all boxes, whose costs this works out."""
        pool = np.unique(np.concatenate([self.valid[:0], *candidates.values()]))
        predicted, scores, objectness = self._read(pool, slice(None))
        scores = outputs.unmasked(np, scores)
        usable = shared.is_usable(predicted, 0, objectness) & outputs.is_probability(scores).all(1)
        costs = self.module.class_cost(np, scores, objectness[:, None]).sum(axis=1)
        self.point_cost[pool] = np.where(usable, costs, np.nan)
        return pool[usable]

    def _dynamic_best(self, row: int, own: Array, pool: Array) -> Array:
        overlaps = np.sort(self._pair(row, pool)[0].overlap)[-shared.DYNAMIC_SUMMANDS :]
        count = max(int(overlaps.sum(dtype=np.float64)), 1)
        claimed = self._best(row, own, count)
        if len(claimed) == count:
            return claimed
        others = self._best(row, np.setdiff1d(pool, own), count - len(claimed))
        return np.concatenate([claimed, others])

    def _nearest_free(self, row: int, matches: Array) -> Array:
        box = self.boxes[row]
        first = max(np.flatnonzero(shared.suits_level(box, self.strides)), default=0)
        for level in self.levels[first:] + self.levels[:first]:
            free = level[matches[level] < 0] if shared.is_in_view(box, *self.view) else level[:0]
            nearness = shared.nearness(box, Point(*(part[free] for part in self.points)))
            for point in free[falling_order(nearness), None]:
                if self._pair(row, point)[1]:
                    return point
        return self.valid[:0]

    def _read(self, points: Array, column: Any) -> tuple[formulas.Box, Array, Array]:
        """The boxes that these points are compared by, their scores, and their objectness."""
        ones = np.ones(len(points), np.float32)
        if not self.predictions:
            return self.anchors[points].T, ones, ones
        boxes, scores, objectness = self.predictions

        def as_probabilities(values: Array) -> Array:
            values = values.astype(np.float32)
            if self.rule.from_logits:
                return shared.probability(np, values)
            self.is_faulty |= bool(outputs.is_misread(values).any())
            return values

        return (
            shared.scaled(np, boxes[points].astype(np.float32).T, self.rule.scale),
            as_probabilities(scores[points, column]),
            ones if objectness is None else as_probabilities(objectness[points]),
        )

    def _pair(self, row: int, points: Array) -> tuple[Pair, Array]:
        """A box with each of some points, and whether their predictions are usable."""
        others, score, objectness = self._read(points, self.labels[row] - 1)
        box: Any = tuple(np.full(len(points), side) for side in self.boxes[row])
        overlap = self.module.overlap(np, box, others)
        usable = shared.is_usable(others, score, objectness) & ~np.isnan(self.point_cost[points])
        point = Point(*(part[points] for part in self.points))
        return Pair(box, point, overlap, score, objectness, self.point_cost[points]), usable

    def _matching_score(self, row: int, points: Array) -> Array:
        pair, usable = self._pair(row, points)
        return np.where(usable, self.module.matching_score(np, pair, self.settings), -np.inf)

    def _quality(self, row: int, points: Array) -> Array:
        pair, matching_score = self._pair(row, points)[0], self._matching_score(row, points)
        best = pair.overlap, matching_score
        if self.module.SELECTION == Selection.BEST and len(points):
            best = pair.overlap.max(), matching_score.max()
        return self.module.quality(np, pair, *best, self.settings)


def _valid_points(level: cells.Level, height: float, width: float) -> Array:
    shape = int(level.rows), int(level.columns), int(level.per_cell)
    rows = int(cells.valid_cells(np, level.y, level.step_y, level.rows, height))
    columns = int(cells.valid_cells(np, level.x, level.step_x, level.columns, width))
    return int(level.first) + np.arange(np.prod(shape)).reshape(shape)[:rows, :columns].ravel()
