"""The point rules: claims, what each box keeps of them, forced points, and the targets."""

import math
from types import ModuleType

import numpy as np

from ..._arrays import Adapter, Array
from ..._core.rules import shared
from ..._core.rules.shared import Selection
from ..protocol import BACKGROUND_MATCH, IGNORED_MATCH, Batch, PointGrid, PointRule, Predictions
from ._claims import resolve_claims
from ._scene import Grid, Pairs, Scene
from ._truth import Arrays, argmax, as_constant, in_regions, matched, next_row

_LEAST_SCORE = float(np.finfo(np.float32).min)


def assign_points(
    library: Adapter,
    module: ModuleType,
    rule: PointRule,
    grid: PointGrid,
    batch: Batch,
    predictions: Predictions | None,
) -> Arrays:
    """The labels, boxes, matches and quality. The grid's levels are NumPy's, and the rest may be.

    A prediction that is not `is_usable` is never chosen.
    """
    levels, points = grid.levels.T, grid.points[:, : len(grid.anchors)]
    parts = levels.astype(np.float32), levels[:4].astype(np.int32), points, grid.anchors
    own = Grid(*(library.convert(part, batch.boxes) for part in parts))
    return library.jit(_assign_points, own, batch, predictions, module=module, rule=rule)


def _assign_points(
    library: Adapter,
    grid: Grid,
    batch: Batch,
    predictions: Predictions | None,
    module: ModuleType,
    rule: PointRule,
) -> Arrays:
    def assign_images(batch: Batch, predictions: Predictions | None) -> Arrays:
        scene = Scene(library, module, rule, grid, batch, predictions)
        matches, quality = _positives(scene, resolve_claims(scene))
        if rule.forces:
            matches, quality = _force(scene, matches, quality)
        is_ignored = (matches < 0) & _ignored(scene, batch.regions)
        matches = library.xp.where(is_ignored, IGNORED_MATCH, matches)
        return *matched(library, scene.truth, matches), matches, quality

    return library.map(assign_images, batch, predictions)


def _positives(scene: Scene, winners: Array) -> Arrays:
    """The matches that stay, and their quality."""
    library, xp, is_best = scene.library, scene.xp, scene.module.SELECTION == Selection.BEST
    pairs = scene.pairs(xp.maximum(winners, 0), is_live=winners >= 0)
    is_positive, best = pairs.is_usable, (pairs.pair.overlap, pairs.matching_score)
    if is_best and scene.rule.keep < scene.count:
        is_positive = _kept(scene, winners)
    if is_best:
        none = xp.full_like(scene.boxes[0], -math.inf)
        maxima = (library.scatter(none, pairs.rows, part, is_positive, "max") for part in best)
        best = tuple(library.take(part, pairs.rows) for part in maxima)
    quality = scene.module.quality(xp, pairs.pair, *best, scene.settings)
    return xp.where(is_positive, winners, BACKGROUND_MATCH), xp.where(is_positive, quality, 0.0)


def _kept(scene: Scene, winners: Array) -> Array:
    """Whether a point is among the best that its box has won."""
    library, xp = scene.library, scene.xp

    def score_of(pairs: Pairs) -> Array:
        is_own = pairs.is_usable & (library.take(winners, pairs.points) == pairs.rows)
        return scene.only(is_own, xp.maximum(pairs.matching_score, _LEAST_SCORE))

    scores, points = scene.leaders(scene.candidates(), scene.rule.keep, score_of)
    return library.scatter(scene.per_point(0), points, xp.ones_like(points), scores > -math.inf) > 0


def _force(scene: Scene, matches: Array, quality: Array) -> Arrays:
    """In row order, give each box without a positive the free point nearest its centre."""
    library, xp, module = scene.library, scene.xp, scene.module
    levels = library.arange(scene.level_count, matches)
    has_begun = library.arange(scene.count, matches) >= scene.grid.layout[0][:, None]
    level_of = xp.sum(has_begun, axis=0, dtype=xp.int32) - 1

    def visit(waiting: Array, matches: Array, quality: Array) -> Arrays:
        is_waiting = xp.any(waiting, axis=1, keepdims=True)
        row, waiting = next_row(library, waiting)
        pairs = scene.pairs(row, is_live=is_waiting & scene.is_valid_point & (matches < 0))
        suits = shared.suits_level(pairs.pair.box, scene.level.stride)
        first = xp.max(xp.where(suits, levels, 0), axis=1, keepdims=True)
        # How many levels on from the one that suits, starting over after the last.
        detour = xp.where(level_of < first, level_of + scene.level_count, level_of)
        detour = xp.where(pairs.is_usable, detour, 2 * scene.level_count)
        is_open = pairs.is_usable & (detour == xp.min(detour, axis=1, keepdims=True))
        point = argmax(xp, scene.only(is_open, shared.nearness(pairs.pair.box, scene.points)))

        own, is_found = scene.pairs(row, point), library.take(is_open, point)
        alone = module.quality(xp, own.pair, own.pair.overlap, own.matching_score, scene.settings)
        alone = xp.where(alone > module.FORCED_QUALITY, alone, module.FORCED_QUALITY)
        matches = library.scatter(matches, point, row, is_found)
        return waiting, matches, library.scatter(quality, point, alone, is_found)

    lacks_one = library.scatter(scene.truth.labels, matches, xp.zeros_like(matches), matches >= 0)
    height, width = scene.rule.image_shape
    view = xp.minimum(scene.height, float(height)), xp.minimum(scene.width, float(width))
    waiting = (lacks_one > 0) & shared.is_in_view(scene.boxes, *view)
    return library.loop(lambda waiting, *_: waiting, visit, (waiting, matches, quality))[1:]


def _ignored(scene: Scene, regions: Array) -> Array:
    library, xp = scene.library, scene.xp
    if regions is None:
        return ~scene.is_valid_point
    given = library.coordinates(as_constant(library, regions))
    regions = xp.stack(shared.to_pixels(xp, given, scene.rule.scale), axis=-1)
    anchors = library.coordinates(scene.grid.anchors)
    return in_regions(library, anchors, regions, ~scene.is_valid_point)
