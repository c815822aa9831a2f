"""Which box each point goes to, for each kind of `Selection`."""

import math
from collections.abc import Callable

from ..._arrays import Array
from ..._core import outputs
from ..._core.rules import shared
from ..._core.rules.shared import Selection
from ..protocol import BACKGROUND_MATCH
from ._scene import Pairs, Runs, Scene
from ._tiles import Leaders, Tiles, no_leaders, sweep, with_tiles
from ._truth import Arrays

_POOL_TILES_A_TURN = 4  # Each of their points has a score for every class.


def resolve_claims(scene: Scene) -> Array:
    """The (B, A) rows, or -1."""
    return _SELECTIONS[scene.module.SELECTION](scene)


def _all(scene: Scene) -> Array:
    def visit(_: Array, pairs: Pairs, *held: Array) -> Arrays:
        return _outbid(scene, pairs, scene.only(pairs.is_candidate, pairs.matching_score), *held)

    return scene.sweep(scene.candidates(), visit, _no_bids(scene))[1]


def _adaptive(scene: Scene) -> Array:
    xp, k = scene.xp, scene.rule.top_k
    nearest = scene.leaders(scene.nearest(k), k, lambda pairs: pairs.matching_score, per_run=True)
    shape = *scene.library.shape(scene.truth.labels), scene.level_count * k
    scores, points = (xp.reshape(part, shape) for part in nearest)
    is_near = scores > -math.inf
    pairs = scene.pairs(_rows_of(scene, points), points, is_near)
    overlap = pairs.pair.overlap

    # Measured from the highest, overlaps that are all but equal need no float64.
    peak = xp.max(xp.where(is_near, overlap, 0.0), axis=-1, keepdims=True)
    below = xp.where(is_near, overlap - peak, 0.0)
    terms = below, below * below, xp.astype(is_near, xp.float32)
    sums = (xp.sum(term, axis=-1, keepdims=True) for term in terms)
    is_claimed = pairs.is_candidate & (overlap >= peak + shared.adaptive_threshold(xp, *sums))
    return _outbid(scene, pairs, scene.only(is_claimed, overlap), *_no_bids(scene))[1]


def _best(scene: Scene) -> Array:
    best, bidders = _compete(scene, scene.rule.top_k, lambda pairs: pairs.pair.overlap)
    return _winners(scene, best.points, best.scores > -math.inf, bidders)


def _dynamic(scene: Scene) -> Array:
    library, xp, k = scene.library, scene.xp, shared.DYNAMIC_SUMMANDS
    pool, size = _pool(scene)

    def pool_for(boxes: Array) -> Runs:
        return Runs(xp.where(boxes, size, 0), 1, lambda tiles: library.take(pool, tiles.places))

    is_valid_gt = scene.truth.labels > 0
    overlaps = scene.leaders(
        pool_for(is_valid_gt), k, lambda pairs: scene.only(pairs.is_sound, pairs.pair.overlap)
    )
    wanted = xp.maximum(_whole_part_of_sum(scene, xp.maximum(overlaps.scores, 0.0)), 1)

    def first(leaders: Leaders, count: Array) -> Array:
        return (leaders.scores > -math.inf) & (library.arange(k, count) < count[..., None])

    own, bidders = _compete(scene, k, lambda pairs: pairs.matching_score)
    lacking = wanted - xp.sum(first(own, wanted), axis=-1, dtype=xp.int32)
    others = scene.leaders(
        pool_for(is_valid_gt & (lacking > 0)),
        k,
        lambda pairs: scene.only(~pairs.is_candidate, pairs.matching_score),
    )
    points = xp.concat([own.points, others.points], axis=-1)
    is_claimed = xp.concat([first(own, wanted), first(others, lacking)], axis=-1)
    return _winners(scene, points, is_claimed, bidders)


_SELECTIONS = {
    Selection.ALL: _all,
    Selection.ADAPTIVE: _adaptive,
    Selection.BEST: _best,
    Selection.DYNAMIC: _dynamic,
}


def _compete(scene: Scene, k: int, bid_of: Callable[[Pairs], Array]) -> tuple[Leaders, Array]:
    """Each box's k candidates of highest matching score, and each point's highest bidder."""

    def visit(_: Array, pairs: Pairs, *state: Array) -> Arrays:
        scores = scene.only(pairs.is_candidate, pairs.matching_score)
        leaders = with_tiles(scene.library, Leaders(*state[:2]), pairs.rows, scores, pairs.points)
        bids = scene.only(pairs.is_candidate, bid_of(pairs))
        return *leaders, *_outbid(scene, pairs, bids, *state[2:])

    state = *no_leaders(scene.library, scene.truth.labels, k), *_no_bids(scene)
    scores, points, _, bidders = scene.sweep(scene.candidates(), visit, state)
    return Leaders(scores, points), bidders


def _no_bids(scene: Scene) -> Arrays:
    return scene.per_point(-math.inf), scene.per_point(BACKGROUND_MATCH)


def _outbid(scene: Scene, pairs: Pairs, bids: Array, highest: Array, bidders: Array) -> Arrays:
    """Each point's highest bid, and the lowest row that made it, given that rows come in order."""
    library, xp, points = scene.library, scene.xp, pairs.points
    counts = bids > -math.inf
    raised = library.scatter(highest, points, bids, counts, "max")
    rows, leads = pairs.rows + xp.zeros_like(points), bids >= library.take(raised, points)
    lowest = library.scatter(scene.per_point(2**31 - 1), points, rows, counts & leads, "min")
    return raised, xp.where(raised > highest, lowest, bidders)


def _winners(scene: Scene, points: Array, is_claimed: Array, bidders: Array) -> Array:
    """Each point's claimer, or if it has several, its highest bidder. Claims are (B, G, k)."""
    scatter, xp = scene.library.scatter, scene.xp
    claims = scatter(scene.per_point(0), points, xp.ones_like(points), is_claimed, "add")
    rows = _rows_of(scene, points) + xp.zeros_like(points)
    claimers = scatter(scene.per_point(BACKGROUND_MATCH), points, rows, is_claimed)
    return xp.where(claims > 1, bidders, claimers)


def _rows_of(scene: Scene, points: Array) -> Array:
    return scene.rows[..., None] + scene.xp.zeros_like(points[..., :1])


def _pool(scene: Scene) -> tuple[Array, Array]:
    """The candidates of all boxes, first in (B, A), and their number. It sets `point_cost`."""
    library, xp = scene.library, scene.xp

    def mark(_: Array, pairs: Pairs, marks: Array) -> Arrays:
        points = pairs.points
        return (library.scatter(marks, points, xp.ones_like(points), pairs.is_candidate),)

    (marks,) = scene.sweep(scene.candidates(), mark, (scene.per_point(0),))
    counts = xp.cumulative_sum(marks, axis=1, dtype=xp.int32)
    every_point = library.arange(scene.count, marks) + xp.zeros_like(marks)
    pool = library.scatter(scene.per_point(0), counts - 1, every_point, marks > 0)

    def add_costs(tiles: Tiles, costs: Array) -> Arrays:
        points = library.take(pool, tiles.places)
        scores = outputs.unmasked(xp, scene.as_probabilities(library.take(scene.scores, points)))
        objectness = library.take(scene.objectness, points)[..., None]
        total = xp.sum(scene.module.class_cost(xp, scores, objectness), axis=-1)
        total = xp.where(xp.all(outputs.is_probability(scores), axis=-1), total, math.nan)
        return (library.scatter(costs, points, total, tiles.is_live),)

    size = counts[:, -1:]
    (scene.point_cost,) = sweep(library, size, _POOL_TILES_A_TURN, add_costs, (scene.point_cost,))
    return pool, size


def _whole_part_of_sum(scene: Scene, overlaps: Array) -> Array:
    """As float64 would give it: leading digits add up exactly, and the rest is summed apart."""
    xp, fine = scene.xp, overlaps * 2.0**16
    leading = xp.floor(fine)
    total = xp.sum(leading, axis=-1) + xp.floor(xp.sum(fine - leading, axis=-1))
    return xp.astype(total, xp.int32) // 2**16
