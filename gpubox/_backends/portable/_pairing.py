"""The cheapest pairs of rows and columns, by shortest augmenting paths in static shapes.

A row's costs are worked out when a path reaches it, so there is no matrix. Rows join one at a
time, as in Jonker and Volgenant's method, and only columns have prices.
"""

import math
from collections.abc import Callable

from ..._arrays import Adapter, Array
from ._truth import Arrays, argmax, next_row, per_image


def cheapest_pairs(
    library: Adapter, costs_of: Callable[[Array], Array], waiting: Array, width: int
) -> Array:
    """Each column's row or -1, as (B, width): as many pairs as can be, at the least total cost.

    `waiting` is the (B, G) mask of the rows that count, of which the last is not one. `costs_of`
    gives the (B, width) costs of (B, 1) rows, and infinity for a pair that may not be made.
    """

    def add_row(waiting: Array, prices: Array, holders: Array) -> Arrays:
        is_waiting = library.xp.any(waiting, axis=1, keepdims=True)
        row, waiting = next_row(library, waiting)
        end, previous, prices = _search(library, costs_of, row, is_waiting, prices, holders)
        return waiting, prices, _shift(library, row, end, previous, holders)

    state = waiting, per_image(library, waiting, width, 0.0), per_image(library, waiting, width, -1)
    if isinstance(width, int) and not width:
        return state[2]
    return library.loop(lambda waiting, *_: waiting, add_row, state)[2]


def _search(
    library: Adapter,
    costs_of: Callable[[Array], Array],
    start: Array,
    is_searching: Array,
    prices: Array,
    holders: Array,
) -> Arrays:
    """The column where the cheapest path from a new row ends, those before, and the new prices.

    If no free column can be reached, it ends at that of the row which is best left out. Column -1
    stands for the new row.
    """
    xp, columns = library.xp, library.arange(library.shape(prices)[1], prices)

    def at(x: Array, column: Array, of_start: Array) -> Array:
        return xp.where(column < 0, of_start, library.take(x, xp.maximum(column, 0)))

    def extend(is_searching: Array, column: Array, *state: Array) -> Arrays:
        distances, previous, is_visited, least_loss, loser = state
        costs = costs_of(xp.maximum(at(holders, column, start), 0)) - prices
        # What the total changes by if the path ends with this column's holder going without.
        loss = at(distances, column, 0.0) - at(costs, column, 0.0)
        loses = is_searching & (loss < least_loss)
        least_loss, loser = xp.where(loses, loss, least_loss), xp.where(loses, column, loser)

        is_nearer = is_searching & ~is_visited & (costs + loss < distances)
        distances = xp.where(is_nearer, costs + loss, distances)
        previous = xp.where(is_nearer, column, previous)
        # Among equals a free column comes first, as that ends the search.
        nearness = xp.where(is_visited, -math.inf, -distances)
        place = argmax(
            xp, xp.concat([xp.where(holders < 0, nearness, -math.inf), nearness], axis=1)
        )
        nearest = place % library.shape(prices)[1]
        moves = is_searching & (library.take(nearness, nearest) > -math.inf)
        column = xp.where(moves, nearest, column)
        is_visited = is_visited | (columns == column)
        is_searching = moves & (library.take(holders, nearest) >= 0)
        return is_searching, column, distances, previous, is_visited, least_loss, loser

    state = (
        *(is_searching, xp.full_like(start, -1)),
        *(xp.full_like(prices, math.inf), xp.full_like(holders, -1), holders < -1),
        *(xp.zeros_like(prices[:, :1]), xp.full_like(start, -1)),
    )
    _, last, distances, previous, is_visited, _, loser = library.loop(
        lambda is_searching, *_: is_searching, extend, state
    )
    prices = prices + xp.where(is_visited, distances - at(distances, last, 0.0), 0.0)
    return xp.where(at(holders, last, start) < 0, last, loser), previous, prices


def _shift(library: Adapter, start: Array, end: Array, previous: Array, holders: Array) -> Array:
    """Move each row along the path to the next column, from the end backwards."""
    xp = library.xp

    def step(column: Array, holders: Array) -> Arrays:
        before = xp.where(column < 0, -1, library.take(previous, xp.maximum(column, 0)))
        row = xp.where(before < 0, start, library.take(holders, xp.maximum(before, 0)))
        return before, library.scatter(holders, column, row, column >= 0)

    return library.loop(lambda column, _: column >= 0, step, (end, holders))[1]
