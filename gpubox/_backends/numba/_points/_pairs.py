"""Listing a box's points, and what a rule makes of each pair.

`rule` is a module of `_core/rules`. Lists hold points in rising order, so that among equals the
first is the lowest.
"""

from typing import Any, NamedTuple

import numpy as np

from ...._arrays import Array
from ...._core import formulas, outputs
from ...._core.rules import grid, shared
from ...._core.rules.shared import Pair, Point
from .._compile import compile_formulas, inline, inline_by_type
from .._select import find_cut, rank_keys
from ..simd import lanes, quick
from ..simd.compact import store_selected
from ..simd.halves import widen
from ..simd.lanes import WIDTH
from ..simd.memory import box_at, gather, gather_rows, in_every_lane, indices_from, load, store

compile_formulas(shared)
compile_formulas(grid)

NEVER = formulas.rank_key(np, np.float32(-np.inf).view(np.int32), 0x7F800000, 2**31 - 1).item()
"""The key of a matching score of minus infinity."""


class Image(NamedTuple):
    """What a thread knows of its image, and its lists. Under a static rule `scores` is empty."""

    levels: Array
    points: Array
    others: Array  # (A, 4): the predicted boxes, or the anchors.
    other_scale: Any
    scores: Array  # (A * C,)
    classes: int
    objectness: Array  # (A,), or empty.
    from_logits: bool
    settings: Any
    size: Any  # The valid height and width.
    boxes: Array  # (G, 4), in pixels.
    columns: Array  # (G,): each box's score column, or -1 if it takes no part.
    point_cost: Array  # (A,)
    listed: Array  # Points. Like the next two it has room for all, and a few vectors more.
    overlaps: Array
    keys: Array  # Of the matching scores.
    is_faulty: Array  # (1,)


@inline_by_type
def in_lanes(settings: Any) -> Any:
    """A rule's `Settings`, with each number in every lane."""
    kind, count = settings.instance_class, len(settings)

    def spread(settings: Any) -> Any:
        four = settings[0], settings[1 % count], settings[2 % count], settings[3 % count]
        return kind(*in_every_lane(four)[:count])

    return spread


@inline
def level_at(levels: Array, index: int) -> grid.Level:
    row = levels[index]
    return grid.Level(row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8])


@inline
def points_from(image: Image, start: int) -> Point:
    table = image.points
    return Point(load(table, (0, start)), load(table, (1, start)), load(table, (2, start)))


@inline
def points_at(image: Image, indices: Any) -> Point:
    table = image.points
    return Point(gather(table[0], indices), gather(table[1], indices), gather(table[2], indices))


@inline
def runs_of(image: Image, level: grid.Level, area: Any) -> tuple[Any, int]:
    """The first point of each row of a level's valid cells in `area`, and the rows' length."""
    left, top, right, bottom = grid.window(np, level, area, image.size[0], image.size[1])
    pitch, length = int(level.columns * level.per_cell), int((right - left) * level.per_cell)
    first = int(level.first + left * level.per_cell)
    return range(first + int(top) * pitch, first + int(bottom) * pitch, pitch), length


@inline
def list_candidates(rule: Any, image: Image, row: int) -> int:
    box, count = box_at(image.boxes, row), 0
    spread, settings = in_every_lane(box), in_lanes(image.settings)
    for index in range(len(image.levels)):
        level = level_at(image.levels, index)
        starts, length = runs_of(
            image, level, rule.search_window(np, box, level.stride, image.settings)
        )
        for first in starts:
            for start in range(first, first + length, WIDTH):
                is_candidate = rule.is_candidate(lanes, spread, points_from(image, start), settings)
                is_candidate = is_candidate & (indices_from(start) < first + length)
                store_selected(image.listed, count, indices_from(start), is_candidate)
                count += lanes.count(is_candidate)
    return count


@inline
def list_around(image: Image, level: grid.Level, row: int, radius: float, count: int) -> int:
    """Add a level's points in the square of a radius about a box's centre to the list."""
    area = shared.around_centre(box_at(image.boxes, row), radius, radius)
    starts, length = runs_of(image, level, area)
    for first in starts:
        for start in range(0, length, WIDTH):
            store(image.listed, count + start, indices_from(first + start))
        count += length
    return count


@inline
def listed_from(image: Image, start: int, stop: int) -> Any:
    """Sixteen points of the list. Past `stop` the first stands in, so that all can be read."""
    return lanes.where(indices_from(start) < stop, load(image.listed, start), image.listed[start])


@inline
def others_at(image: Image, indices: Any) -> Any:
    x1, y1, x2, y2 = gather_rows(image.others, indices)
    return shared.scaled(lanes, (widen(x1), widen(y1), widen(x2), widen(y2)), image.other_scale)


@inline
def as_probability(image: Image, values: Any) -> Any:
    if image.from_logits:
        return shared.probability(quick, widen(values))
    if lanes.bits(outputs.is_misread(widen(values))):
        image.is_faulty[0] = True
    return widen(values)


@inline
def pair_at(
    rule: Any, image: Image, box: Any, column: Any, indices: Any, reads_score: bool
) -> tuple[Pair, Any, Any]:
    """Sixteen pairs, whether each is usable, and its matching score. Unread scores are 1."""
    others = others_at(image, indices)
    score = objectness = lanes.full(np.float32(1))
    point_cost, usable = lanes.full(np.float32(0)), indices >= 0
    if rule.SELECTION >= shared.Selection.BEST:
        if reads_score:
            score = as_probability(image, gather(image.scores, indices * image.classes + column))
        if rule.SELECTION == shared.Selection.DYNAMIC:
            point_cost = gather(image.point_cost, indices)
            if len(image.objectness):
                objectness = as_probability(image, gather(image.objectness, indices))
        usable = shared.is_usable(others, score, objectness) & (point_cost == point_cost)
    overlap = rule.overlap(quick, box, others)
    pair = Pair(box, points_at(image, indices), overlap, score, objectness, point_cost)
    matching_score = rule.matching_score(quick, pair, in_lanes(image.settings))
    return pair, usable, lanes.where(usable, matching_score, -np.inf)


@inline
def rate(rule: Any, image: Image, row: int, first: int, stop: int, reads_score: bool) -> None:
    """Write a box's overlap and matching score for a part of the list."""
    box, column = in_every_lane(box_at(image.boxes, row)), lanes.full(image.columns[row])
    for start in range(first, stop, WIDTH):
        indices = listed_from(image, start, stop)
        pair, _, matching_score = pair_at(rule, image, box, column, indices, reads_score)
        store(image.overlaps, start, pair.overlap)
        store(image.keys, start, rank_keys(matching_score))


@inline
def cut_to_highest(image: Image, first: int, stop: int, wanted: int) -> int:
    """Cut a part of the list down to its `wanted` highest keys, and give its new end."""
    cut, equals = NEVER, 0
    if stop - first > wanted:
        cut, equals = find_cut(image.keys[first:], stop - first, wanted)
        cut, equals = (cut, equals) if cut > NEVER else (NEVER, 0)
    end = first
    for start in range(first, stop, WIDTH):
        keys, exists = load(image.keys, start), indices_from(start) < stop
        chosen = exists & (keys > cut)
        if equals > 0:
            for lane in lanes.each(exists & (keys == cut)):
                chosen = chosen | (indices_from(0) == (lane if equals > 0 else -1))
                equals -= 1
        store_selected(image.listed, end, load(image.listed, start), chosen)
        end += lanes.count(chosen)
    return end
