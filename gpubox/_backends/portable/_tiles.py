"""Ragged work in static shapes.

Each image has a list of runs, such as the points that one box can reach on one level. Runs are cut
into tiles of one length, and each turn of a loop takes an image's next so many. Time then follows
the length of the runs, and memory only the size of a turn.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from ..._arrays import Adapter, Array
from ._truth import Arrays, per_image

TILE = 64


class Tiles(NamedTuple):
    """One turn's N tiles, in the order of the runs."""

    runs: Array  # (B, N, 1)
    places: Array  # (B, N, TILE): within the run, or 0 past its end.
    is_live: Array  # (B, N, TILE): whether not past its end.


def sweep(
    library: Adapter, lengths: Array, per_turn: int, visit: Callable[..., Arrays], state: Arrays
) -> Arrays:
    """`state = visit(tiles, *state)` until all places of runs with (B, R) lengths are visited."""
    xp, counts = library.xp, (lengths + (TILE - 1)) // TILE
    ends = xp.cumulative_sum(counts, axis=1, dtype=xp.int32)
    starts, last_run = ends - counts, library.shape(lengths)[1] - 1

    def turn(done: Array, *state: Array) -> Arrays:
        # A tile's run is the number of runs that end before it.
        ahead, none = xp.maximum(ends - done, 0), per_image(library, lengths, per_turn, 0)
        ended = library.scatter(none, ahead, xp.ones_like(ahead), ahead < per_turn, "add")
        runs = xp.minimum(xp.cumulative_sum(ended, axis=1, dtype=xp.int32), last_run)[..., None]
        tiles = (done + library.arange(per_turn, done))[..., None] - library.take(starts, runs)
        places = tiles * TILE + library.arange(TILE, done)
        is_live = places < library.take(lengths, runs)
        return done + per_turn, *visit(Tiles(runs, xp.where(is_live, places, 0), is_live), *state)

    state = per_image(library, lengths, 1, 0), *state
    return library.loop(lambda done, *_: done < ends[:, -1:], turn, state)[1:]


class Leaders(NamedTuple):
    """For each of an image's groups, the k highest scores so far, falling, and their points."""

    scores: Array  # (B, groups, k), with minus infinity where there are fewer.
    points: Array  # (B, groups, k)


def no_leaders(library: Adapter, like: Array, k: int) -> Leaders:
    """For as many groups as `like` has columns."""
    xp, shape = library.xp, (*library.shape(like), k)
    return Leaders(
        library.full(shape, -math.inf, xp.float32, like), library.full(shape, 0, xp.int32, like)
    )


def with_tiles(
    library: Adapter, leaders: Leaders, groups: Array, scores: Array, points: Array
) -> Leaders:
    """The leaders after a turn whose tiles are of (B, N, 1) rising groups. The first equal wins."""
    xp, (count, group_count, k) = library.xp, library.shape(leaders.scores)
    scores, places = library.top_k(scores, min(k, TILE))
    entrants = scores, xp.take_along_axis(points, places, axis=-1), groups + xp.zeros_like(places)
    # Only the first group can have begun in an earlier turn.
    first = groups[:, 0]
    earlier = [library.take(part, first[:, 0]) for part in leaders]
    scores, points, groups = (
        xp.concat([old, flat(library, new)], axis=1)
        for old, new in zip((*earlier, first + xp.zeros_like(earlier[1])), entrants, strict=True)
    )

    width = library.shape(scores)[1]
    order = library.top_k(scores, width)[1]
    order = library.take(order, library.top_k(-library.take(groups, order), width)[1])
    places = library.arange(width, groups) + xp.zeros_like(groups)
    none = per_image(library, groups, group_count, width)
    starts = library.scatter(none, groups, places, groups >= 0, "min")
    ranks = places - library.take(starts, groups)

    def entered(table: Array, values: Array) -> Array:
        values = library.take(values, order)
        table = library.scatter(flat(library, table), groups * k + ranks, values, ranks < k)
        return xp.reshape(table, (count, group_count, k))

    return Leaders(entered(leaders.scores, scores), entered(leaders.points, points))


def flat(library: Adapter, x: Array) -> Array:
    """(B, M, N) as (B, M * N)."""
    count, rows, columns = library.shape(x)
    return library.xp.reshape(x, (count, rows * columns))
