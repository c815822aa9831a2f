"""How a box claims its points, for each kind of `Selection`."""

from typing import Any, NamedTuple

import numpy as np

from ...._arrays import Array
from ...._core import outputs
from ...._core.rules import grid, shared
from ...._core.rules.shared import Selection
from ...protocol import BACKGROUND_MATCH
from .._compile import inline
from .._select import find_cut, rank_keys
from ..simd import lanes, quick
from ..simd.compact import store_selected
from ..simd.lanes import WIDTH
from ..simd.memory import (
    box_at,
    in_every_lane,
    indices_from,
    load,
    load_boxes,
    load_or,
    store,
)
from ._pairs import (
    NEVER,
    Image,
    as_probability,
    cut_to_highest,
    in_lanes,
    level_at,
    list_around,
    list_candidates,
    listed_from,
    others_at,
    points_at,
    rate,
)

CONTESTED = -3
_WORTH_PRUNING = 3 * WIDTH


class Claims(NamedTuple):
    matches: Array  # (A,): a point's one claimer, or `CONTESTED`.
    bids: Array  # (A,) int64: the highest key, and below it the complement of its row; or 0.
    claimed: Array  # The points that have a claim.
    pool: Array  # Under a dynamic rule, the usable candidates of all boxes,
    pool_boxes: Array  # and their (4, ...) predicted boxes.
    counts: Array  # (2,): of `claimed` and of `pool`.


@inline
def _bid(image: Image, claims: Claims, row: int, count: int, keys: Array) -> None:
    for place in range(count):
        point = np.uint32(image.listed[place])
        bid = (np.int64(keys[place]) - NEVER) << 31 | (row ^ 0x7FFFFFFF)
        claims.bids[point] = max(claims.bids[point], bid)


@inline
def highest_bidder(claims: Claims, point: int) -> int:
    return claims.bids[point] & 0x7FFFFFFF ^ 0x7FFFFFFF


@inline
def _claim(image: Image, claims: Claims, row: int, count: int) -> None:
    claimed = claims.counts[0]
    for point in image.listed[:count]:
        is_first = claims.matches[point] == BACKGROUND_MATCH
        claims.matches[point], claims.claimed[claimed] = row if is_first else CONTESTED, point
        claimed += is_first
    claims.counts[0] = claimed


@inline
def _claim_all(rule: Any, image: Image, claims: Claims, row: int, _: int) -> None:
    count = list_candidates(rule, image, row)
    rate(rule, image, row, 0, count, True)
    _bid(image, claims, row, count, image.keys)
    _claim(image, claims, row, count)


@inline
def _claim_over_the_mean(rule: Any, image: Image, claims: Claims, row: int, top_k: int) -> None:
    box, count = box_at(image.boxes, row), 0
    spread, settings = in_every_lane(box), in_lanes(image.settings)
    for index in range(len(image.levels)):
        level = level_at(image.levels, index)
        radius = grid.radius_of_nearest(np, level, box, top_k, image.size[0], image.size[1])
        stop = list_around(image, level, row, radius, count)
        for start in range(count, stop, WIDTH):
            nearness = shared.nearness(spread, points_at(image, listed_from(image, start, stop)))
            store(image.keys, start, rank_keys(nearness))
        count = cut_to_highest(image, count, stop, top_k)

    total = squares = lanes.full(0.0)
    for start in range(0, count, WIDTH):
        overlap = rule.overlap(quick, spread, others_at(image, listed_from(image, start, count)))
        store(image.overlaps, start, overlap)
        wide = lanes.astype(lanes.where(indices_from(start) < count, overlap, 0), np.float64)
        total, squares = total + wide, squares + wide * wide
    threshold = shared.adaptive_threshold(np, lanes.total(total), lanes.total(squares), count)

    kept = 0
    for start in range(0, count, WIDTH):
        indices, overlap = listed_from(image, start, count), load(image.overlaps, start)
        chosen = rule.is_candidate(lanes, spread, points_at(image, indices), settings)
        chosen = chosen & (overlap >= threshold) & (indices_from(start) < count)
        store_selected(image.listed, kept, indices, chosen)
        store_selected(image.keys, kept, lanes.as_integers(overlap), chosen)
        kept += lanes.count(chosen)
    _bid(image, claims, row, kept, image.keys)
    _claim(image, claims, row, kept)


@inline
def _claim_best(rule: Any, image: Image, claims: Claims, row: int, top_k: int) -> None:
    count = list_candidates(rule, image, row)
    # Scores lie far apart in memory. Taking each for 1 gives a bound that rules out most.
    prunes = count > _WORTH_PRUNING and top_k <= WIDTH
    rate(rule, image, row, 0, count, not prunes)
    _bid(image, claims, row, count, image.overlaps.view(np.int32))
    if prunes:
        count = _prune(rule, image, row, count, top_k)
        rate(rule, image, row, 0, count, True)
    _claim(image, claims, row, cut_to_highest(image, 0, count, top_k))


@inline
def _prune(rule: Any, image: Image, row: int, count: int, top_k: int) -> int:
    """Drop the points whose bound is under what `top_k` of sixteen good ones reach."""
    best, seeds = load(image.keys, 0), load(image.listed, 0)
    for start in range(WIDTH, count, WIDTH):
        is_better = (load(image.keys, start) > best) & (indices_from(start) < count)
        best = lanes.where(is_better, load(image.keys, start), best)
        seeds = lanes.where(is_better, load(image.listed, start), seeds)
    store(image.listed, count, seeds)
    rate(rule, image, row, count, count + WIDTH, True)
    floor = max(find_cut(image.keys[count:], WIDTH, top_k)[0], NEVER + 1)

    kept = 0
    for start in range(0, count, WIDTH):
        chosen = (load(image.keys, start) >= floor) & (indices_from(start) < count)
        store_selected(image.listed, kept, load(image.listed, start), chosen)
        kept += lanes.count(chosen)
    return kept


@inline
def fill_pool(rule: Any, image: Image, claims: Claims) -> None:
    """List the usable candidates of all boxes, and work out their costs."""
    for row in range(len(image.boxes)):
        if image.columns[row] >= 0:
            for point in image.listed[: list_candidates(rule, image, row)]:
                claims.bids[point] = 1  # Under any real bid.
    count, classes = 0, image.classes
    for first in range(0, len(claims.matches), WIDTH):
        for lane in lanes.each(load_or(claims.bids, first, 0) > 0):
            point, costs, sound = first + lane, lanes.full(np.float32(0)), indices_from(0) >= 0
            objectness = lanes.full(np.float32(1))
            if len(image.objectness):
                objectness = as_probability(image, lanes.full(image.objectness[point]))
            own_scores = image.scores[point * classes : (point + 1) * classes]
            for start in range(0, classes, WIDTH):
                scores = as_probability(image, load_or(own_scores, start, 0))
                scores = outputs.unmasked(lanes, scores)
                sound = sound & outputs.is_probability(scores)
                terms = rule.class_cost(quick, scores, objectness)
                costs = costs + lanes.where(indices_from(start) < classes, terms, 0)
            predicted = others_at(image, lanes.full(np.int32(point)))
            if lanes.count(sound & shared.is_usable(predicted, objectness, objectness)) < WIDTH:
                image.point_cost[point] = np.nan
                continue
            image.point_cost[point], claims.pool[count] = lanes.total(costs), point
            for axis in range(4):
                claims.pool_boxes[axis, count] = lanes.first(predicted[axis])
            count += 1
    claims.counts[1] = count


@inline
def _dynamic_count(rule: Any, image: Image, claims: Claims, row: int) -> int:
    box, pooled, count = in_every_lane(box_at(image.boxes, row)), claims.counts[1], 0
    for start in range(0, pooled, WIDTH):
        overlap = rule.overlap(quick, box, load_boxes(claims.pool_boxes, start))
        counts = (overlap > 0) & (indices_from(start) < pooled)
        store_selected(image.keys, count, lanes.as_integers(overlap), counts)
        count += lanes.count(counts)
    cut, equals = 0, 0
    if count > shared.DYNAMIC_SUMMANDS:
        cut, equals = find_cut(image.keys, count, shared.DYNAMIC_SUMMANDS)
    total = lanes.full(0.0)
    for start in range(0, count, WIDTH):
        keys = load(image.keys, start)
        keys = lanes.where((keys > cut) & (indices_from(start) < count), keys, 0)
        total = total + lanes.astype(lanes.as_floats(keys), np.float64)
    at_the_cut = lanes.first(lanes.as_floats(lanes.full(np.int32(cut))))
    return max(int(lanes.total(total) + equals * np.float64(at_the_cut)), 1)


@inline
def _claim_dynamic(rule: Any, image: Image, claims: Claims, row: int, _: int) -> None:
    wanted, count = _dynamic_count(rule, image, claims, row), list_candidates(rule, image, row)
    rate(rule, image, row, 0, count, True)
    _bid(image, claims, row, count, image.keys)
    taken = cut_to_highest(image, 0, count, wanted)
    if taken < wanted:
        box, count = in_every_lane(box_at(image.boxes, row)), taken
        for point in claims.pool[: claims.counts[1]]:
            own = points_at(image, lanes.full(point))
            image.listed[count] = point
            count += not lanes.bits(rule.is_candidate(lanes, box, own, in_lanes(image.settings)))
        rate(rule, image, row, taken, count, True)
        taken = cut_to_highest(image, taken, count, wanted - taken)
    _claim(image, claims, row, taken)


CLAIM = {
    Selection.ALL: _claim_all,
    Selection.ADAPTIVE: _claim_over_the_mean,
    Selection.BEST: _claim_best,
    Selection.DYNAMIC: _claim_dynamic,
}
