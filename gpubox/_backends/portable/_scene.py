"""Some images' boxes, points and predictions in pixels, and the ways to pair them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..._arrays import Adapter, Array
from ..._core import formulas, outputs
from ..._core.formulas import Box
from ..._core.rules import grid as cells
from ..._core.rules import shared
from ..._core.rules.shared import Pair, Point
from ..protocol import Batch, PointRule, Predictions
from ._tiles import TILE, Leaders, Tiles, flat, no_leaders, sweep, with_tiles
from ._truth import Arrays, as_constant, per_image, truth_of

_LEAST_TILES_A_TURN = 64


class Grid(NamedTuple):
    levels: Array  # (9, L) float32: the columns of `cells.Level`.
    layout: Array  # (4, L) int32: the first four, which float32 may not hold.
    points: Array  # (3, A)
    anchors: Array  # (A, 4)


class Runs(NamedTuple):
    """Each box's runs of points: as many for every box, and rising through them all."""

    lengths: Array  # (B, G * per_box)
    per_box: int
    points_of: Callable[[Tiles], Array]


class Pairs(NamedTuple):
    """Boxes with points. But for the rows, which broadcast, all have one shape."""

    rows: Array
    points: Array
    pair: Pair
    is_candidate: Array
    is_sound: Array  # Whether the point's prediction is usable, leaving aside the box's score.
    is_usable: Array
    matching_score: Array  # Minus infinity for a prediction that is not usable.


class Scene:
    def __init__(
        self,
        library: Adapter,
        module: Any,
        rule: PointRule,
        grid: Grid,
        batch: Batch,
        predictions: Predictions | None,
    ) -> None:
        self.library, self.xp, self.module, self.rule = library, library.xp, module, rule
        xp, like = library.xp, batch.boxes
        self.grid, self.level = grid, cells.Level(*(grid.levels[i] for i in range(9)))
        self.count, self.level_count = grid.anchors.shape[0], grid.levels.shape[1]
        self.settings = module.Settings(
            *(library.full((), float(x), xp.float32, like) for x in rule.settings)
        )
        self.point_cost = zeros = per_image(library, like, self.count, 0.0)
        self.points = Point(*(zeros + grid.points[i] for i in range(3)))

        self.scores, self.objectness, self.classes = None, zeros + 1.0, formulas.LABEL_LIMIT
        if predictions is None:
            self.others = tuple(zeros + side for side in library.coordinates(grid.anchors))
        else:
            predicted = library.coordinates(as_constant(library, predictions.boxes))
            self.others = shared.scaled(xp, predicted, rule.scale)
            self.scores = library.stop_gradient(predictions.scores)
            self.flat_scores = flat(library, self.scores)  # Once, as it may be a copy.
            self.classes = library.shape(self.scores)[2]
            if predictions.objectness is not None:
                self.objectness = self.as_probabilities(predictions.objectness)

        self.truth = truth_of(library, batch, self.classes)
        self.boxes = shared.to_pixels(xp, library.coordinates(self.truth.boxes), rule.scale)
        self.rows = library.arange(library.shape(self.truth.labels)[1], like)[None]
        sizes = per_image(library, like, 2, math.inf) if batch.sizes is None else batch.sizes
        sizes = as_constant(library, sizes)
        self.height, self.width = sizes[:, :1] * rule.scale[1], sizes[:, 1:] * rule.scale[0]
        self.is_valid_point = (self.points.x < self.width * formulas.EDGE) & (
            self.points.y < self.height * formulas.EDGE
        )

    def as_probabilities(self, values: Array) -> Array:
        values = as_constant(self.library, values)
        return shared.probability(self.xp, values) if self.rule.from_logits else values

    def pairs(self, rows: Array, points: Array = None, is_live: Array = None) -> Pairs:
        """Of these boxes with these points, or with all. What is not live is not usable."""
        library, xp, module = self.library, self.xp, self.module
        parts = *self.points, self.objectness, self.point_cost, *self.others
        if points is None:
            points = library.arange(self.count, rows) + xp.zeros_like(rows)
        else:
            parts = tuple(library.take(part, points) for part in parts)
        point, (objectness, point_cost), others = Point(*parts[:3]), parts[3:5], parts[5:]
        score = objectness
        if self.scores is not None:
            columns = xp.maximum(library.take(self.truth.labels, rows) - 1, 0)
            score = library.take(self.flat_scores, points * self.classes + columns)
            score = self.as_probabilities(score)

        box = tuple(library.take(side, rows) for side in self.boxes)
        pair = Pair(box, point, module.overlap(xp, box, others), score, objectness, point_cost)
        is_candidate = module.is_candidate(xp, box, point, self.settings)
        is_sound = shared.is_usable(others, objectness, objectness) & ~xp.isnan(point_cost)
        if is_live is not None:
            is_candidate, is_sound = is_candidate & is_live, is_sound & is_live
        is_usable = is_sound & outputs.is_probability(score)
        matching_score = module.matching_score(xp, pair, self.settings)
        matching_score = xp.where(is_usable & ~xp.isnan(matching_score), matching_score, -math.inf)
        return Pairs(rows, points, pair, is_candidate, is_sound, is_usable, matching_score)

    def candidates(self) -> Runs:
        """Runs that hold every candidate."""
        boxes, *_ = self._by_level()
        return self._windows(
            self.module.search_window(self.xp, boxes, self.level.stride, self.settings)
        )

    def nearest(self, count: int) -> Runs:
        """Runs that hold the points nearest to each box's centre, so many on each level."""
        boxes, *size = self._by_level()
        radius = cells.radius_of_nearest(self.xp, self.level, boxes, float(count), *size)
        return self._windows(shared.around_centre(boxes, radius, radius))

    def _by_level(self) -> tuple[Any, Array, Array]:
        """The boxes, heights and widths with an axis for the levels."""
        boxes = tuple(side[..., None] for side in self.boxes)
        return boxes, self.height[..., None], self.width[..., None]

    def _windows(self, areas: Box) -> Runs:
        """A run for each box and level: the valid points in a (B, G, L) rectangle, row by row."""
        library, xp = self.library, self.xp
        window = cells.window(xp, self.level, areas, *self._by_level()[1:])
        left, top, right, bottom = (xp.astype(side, xp.int32) for side in window)
        first, _, columns, per_cell = (self.grid.layout[i] for i in range(4))
        widths, heights = xp.maximum(right - left, 0) * per_cell, xp.maximum(bottom - top, 0)
        lengths = xp.where(self.truth.labels[..., None] > 0, widths * heights, 0)
        starts = xp.where(lengths > 0, first + (top * columns + left) * per_cell, 0)
        tables = starts, xp.maximum(widths, 1), columns * per_cell - widths
        tables = tuple(flat(library, table) for table in tables)

        def points_of(tiles: Tiles) -> Array:
            start, width, gap = (library.take(table, tiles.runs) for table in tables)
            return start + tiles.places + tiles.places // width * gap

        return Runs(flat(library, lengths), self.level_count, points_of)

    def sweep(self, runs: Runs, visit: Callable[..., Arrays], state: Arrays) -> Arrays:
        """`state = visit(runs, pairs, *state)`, a turn at a time, for all pairs of these runs."""

        def turn(tiles: Tiles, *state: Array) -> Arrays:
            pairs = self.pairs(tiles.runs // runs.per_box, runs.points_of(tiles), tiles.is_live)
            return visit(tiles.runs, pairs, *state)

        per_turn = max(self.count // (2 * TILE), _LEAST_TILES_A_TURN)  # Half an image.
        return sweep(self.library, runs.lengths, per_turn, turn, state)

    def leaders(
        self, runs: Runs, k: int, score_of: Callable[[Pairs], Array], per_run: bool = False
    ) -> Leaders:
        """The k points of highest score for each box, or for each run."""

        def visit(run: Array, pairs: Pairs, *leaders: Array) -> Arrays:
            entrants = run if per_run else pairs.rows, score_of(pairs), pairs.points
            return with_tiles(self.library, Leaders(*leaders), *entrants)

        none = no_leaders(self.library, runs.lengths if per_run else self.truth.labels, k)
        return Leaders(*self.sweep(runs, visit, tuple(none)))

    def per_point(self, value: float) -> Array:
        return per_image(self.library, self.truth.labels, self.count, value)

    def only(self, mask: Array, scores: Array) -> Array:
        return self.xp.where(mask, scores, -math.inf)
