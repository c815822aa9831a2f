"""From the claims to the targets, and the points that are forced on top."""

from typing import Any, NamedTuple

import numpy as np

from ...._arrays import Array
from ...._core import formulas
from ...._core.rules import grid, shared
from ...protocol import BACKGROUND_MATCH, IGNORED_LABEL, IGNORED_MATCH
from .._compile import inline
from ..simd import lanes, quick
from ..simd.lanes import WIDTH
from ..simd.memory import box_at, gather, gather_rows, in_every_lane, store
from ._claims import CONTESTED, Claims, highest_bidder
from ._pairs import Image, in_lanes, level_at, list_around, listed_from, pair_at, points_at, runs_of


class PerBox(NamedTuple):
    """Of each box's positives."""

    best_overlap: Array
    best_matching_score: Array
    last: Array  # Its last place in the list, or -1.


@inline
def resolve(image: Image, claims: Claims) -> int:
    """Give each claimed point to one box, wipe its bid, and list it."""
    for place in range(claims.counts[0]):
        point = image.listed[place] = claims.claimed[place]
        if claims.matches[point] == CONTESTED:
            claims.matches[point] = highest_bidder(claims, point)
        claims.bids[point] = 0
    return claims.counts[0]


@inline
def _pairs_of(rule: Any, image: Image, matches: Array, start: int, stop: int) -> Any:
    indices = listed_from(image, start, stop)
    rows = gather(matches, indices)
    box, column = gather_rows(image.boxes, rows), gather(image.columns, rows)
    return rows, pair_at(rule, image, box, column, indices, True)


@inline
def keep_best(
    rule: Any, image: Image, claims: Claims, per_box: PerBox, count: int, keep: int
) -> int:
    """Leave each box its `keep` best usable points in the list, and note their maxima."""
    matches, before, matching_scores = claims.matches, claims.claimed, image.keys.view(np.float32)
    for start in range(0, count, WIDTH):
        _, (pair, usable, matching_score) = _pairs_of(rule, image, matches, start, count)
        store(image.overlaps, start, lanes.where(usable, pair.overlap, -1))
        store(matching_scores, start, matching_score)
    if keep < count:
        for place in range(count):
            if image.overlaps[place] >= 0:
                row = matches[image.listed[place]]
                before[place], per_box.last[row] = per_box.last[row], place

    for place in range(count):
        point, matching_score = image.listed[place], matching_scores[place]
        row, better = matches[point], 0
        other = per_box.last[row] if keep < count else -1
        while other >= 0 and better < keep:
            is_equal = matching_scores[other] == matching_score and image.listed[other] < point
            better, other = (
                better + (matching_scores[other] > matching_score or is_equal),
                before[other],
            )
        if image.overlaps[place] < 0 or better == keep:
            matches[point] = BACKGROUND_MATCH
        else:
            per_box.best_overlap[row] = max(per_box.best_overlap[row], image.overlaps[place])
            per_box.best_matching_score[row] = max(per_box.best_matching_score[row], matching_score)
    kept = 0
    for point in image.listed[:count]:
        image.listed[kept] = point
        kept += matches[point] >= 0
    return kept


@inline
def write_positives(
    rule: Any, image: Image, per_box: PerBox, count: int, are_forced: bool, given: Any, out: Any
) -> None:
    """Write the targets of the listed points, whose matches are known."""
    (boxes, labels), (out_labels, out_boxes, matches, out_quality) = given, out
    for start in range(0, count, WIDTH):
        rows, (pair, _, best_matching_score) = _pairs_of(rule, image, matches, start, count)
        best_overlap = pair.overlap
        if rule.SELECTION == shared.Selection.BEST and not are_forced:
            best_overlap = gather(per_box.best_overlap, rows)
            best_matching_score = gather(per_box.best_matching_score, rows)
        quality = rule.quality(
            quick, pair, best_overlap, best_matching_score, in_lanes(image.settings)
        )
        if are_forced:
            quality = lanes.maximum(quality, rule.FORCED_QUALITY)
        store(image.overlaps, start, quality)
    for place in range(count):
        point = image.listed[place]
        row = matches[point]
        out_labels[point], out_quality[point] = labels[row], image.overlaps[place]
        per_box.last[row] = place
        for axis in range(4):
            out_boxes[point, axis] = boxes[row, axis]


@inline
def nearest_free(rule: Any, image: Image, matches: Array, row: int) -> int:
    """The point to force on a box, or -1."""
    box, levels, first = box_at(image.boxes, row), len(image.levels), 0
    spread, column = in_every_lane(box), lanes.full(image.columns[row])
    for index in range(levels):
        if shared.suits_level(box, level_at(image.levels, index).stride):
            first = index
    for turn in range(levels):
        level, wanted = level_at(image.levels, (first + turn) % levels), 1
        size = level.rows * level.columns * level.per_cell
        while wanted < 4 * size:
            radius = grid.radius_of_nearest(np, level, box, wanted, image.size[0], image.size[1])
            count = list_around(image, level, row, radius, 0)
            # Only within the radius is a point surely nearer than all that are not listed.
            nearest, point = np.float32(-radius * radius if wanted < size else -np.inf), -1
            for start in range(0, count, WIDTH):
                indices = listed_from(image, start, count)
                nearness = shared.nearness(spread, points_at(image, indices))
                nearness = lanes.where(gather(matches, indices) < 0, nearness, -np.inf)
                if lanes.largest(nearness) > nearest:
                    usable = pair_at(rule, image, spread, column, indices, True)[1]
                    nearness = lanes.where(usable, nearness, -np.inf)
                    if lanes.largest(nearness) > nearest:
                        nearest = lanes.largest(nearness)
                        point = lanes.at(indices, lanes.lowest(nearness == nearest))
            if point >= 0:
                return point
            wanted *= 4
    return -1


@inline
def ignore_beyond(image: Image, labels: Array, matches: Array) -> None:
    for index in range(len(image.levels)):
        level = level_at(image.levels, index)
        starts, length = runs_of(image, level, (-np.inf, -np.inf, np.inf, np.inf))
        point = int(level.first)
        for first in starts:
            for beyond in range(point, first):
                labels[beyond], matches[beyond] = IGNORED_LABEL, IGNORED_MATCH
            point = first + length
        for beyond in range(point, int(level.first + level.rows * level.columns * level.per_cell)):
            labels[beyond], matches[beyond] = IGNORED_LABEL, IGNORED_MATCH


@inline
def ignore_region(image: Image, anchors: Array, region: Any, labels: Array, matches: Array) -> None:
    """An anchor that is mostly in a region has its centre there."""
    for index in range(len(image.levels)):
        starts, length = runs_of(image, level_at(image.levels, index), region)
        for first in starts:
            for point in range(first, first + length):
                anchor = in_every_lane(box_at(anchors, point))
                inside = formulas.is_mostly_inside(lanes, anchor, in_every_lane(region))
                if matches[point] < 0 and lanes.bits(inside):
                    labels[point], matches[point] = IGNORED_LABEL, IGNORED_MATCH
