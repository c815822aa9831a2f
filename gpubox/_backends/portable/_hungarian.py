"""Hungarian matching: the costs, their cheapest pairs, and the pairs' targets."""

import math
from collections.abc import Callable
from typing import Any

from ..._arrays import Adapter, Array
from ..._core import formulas, queries
from ..protocol import Batch, QueryRule
from ._pairing import cheapest_pairs
from ._truth import Arrays, Truth, as_constant, matched, per_image, truth_of


def match_queries(
    library: Adapter,
    rule: QueryRule,
    batch: Batch,
    predicted: Array,
    scores: Array,
    solve: Callable[..., Array] | None = None,
) -> Arrays:
    """The labels, boxes, matches and quality of (B, A, ...) or (L, B, A, ...) predictions.

    `solve` takes the place of `solve_in_loops`, for a library that has a solver of its own.
    """
    solve = solve or solve_in_loops
    return library.jit(_match_layers, batch, predicted, scores, rule=rule, solve=solve)


class Costs:
    """What it costs to pair the boxes of N sets of queries with those queries."""

    def __init__(
        self, library: Adapter, rule: QueryRule, truth: Truth, predicted: Array, scores: Array
    ) -> None:
        self.library, self.rule, self.truth, xp = library, rule, truth, library.xp
        self.queries = library.coordinates(as_constant(library, predicted))
        self.scores = xp.permute_dims(as_constant(library, scores), (0, 2, 1))
        is_sound = queries.is_score(self.scores, rule.from_logits)
        if rule.from_logits and not rule.is_focal:
            peak = xp.max(self.scores, axis=1, keepdims=True)
            self.log_total = peak[:, 0] + xp.log(xp.sum(xp.exp(self.scores - peak), axis=1))
        else:
            self.log_total = self.queries[0]  # It is not read.
            is_sound = is_sound | ~columns_in_use(library, truth, scores)[..., None]
        self.is_allowed = xp.all(is_sound, axis=1) & formulas.is_finite(self.queries)

    def of(self, rows: Array) -> Array:
        """From (N, M) rows, (N, M, A) costs."""
        library, xp, rule = self.library, self.library.xp, self.rule
        own = library.take(self.scores, xp.maximum(library.take(self.truth.labels, rows) - 1, 0))
        log_total, *query = (part[:, None] for part in (self.log_total, *self.queries))
        of_class = queries.class_cost(xp, own, log_total, rule.is_focal, rule.from_logits)
        box = library.coordinates(library.take(self.truth.boxes, rows)[:, :, None])
        return queries.pair_cost(xp, of_class, query, box, rule.weights)  # type: ignore[arg-type]


def columns_in_use(library: Adapter, truth: Truth, scores: Array) -> Array:
    """The (N, C) mask of the score columns that some label names."""
    labels, none = truth.labels, per_image(library, scores, library.shape(scores)[2], 0)
    return library.scatter(none, labels - 1, labels, labels > 0) > 0


def solve_in_loops(library: Adapter, costs: Costs) -> Array:
    """The (N, A) matches."""
    xp = library.xp

    def costs_of(row: Array) -> Array:
        found = costs.of(row)[:, 0]
        return xp.where(costs.is_allowed & (found != queries.MASKED_COST), found, math.inf)

    width = library.shape(costs.is_allowed)[1]
    return cheapest_pairs(library, costs_of, costs.truth.labels > 0, width)


def _match_layers(
    library: Adapter, batch: Batch, predicted: Array, scores: Array, rule: QueryRule, solve: Any
) -> Arrays:
    xp, is_layered = library.xp, len(predicted.shape) == 4
    if not is_layered:
        predicted, scores = predicted[None], scores[None]
    layers, images, count, classes = library.shape(scores)
    # Each group of each layer is a set of its own. Images lead, so that shards stay in place.
    sets, width = layers * rule.groups, count // rule.groups

    def as_sets(x: Array) -> Array:
        shape = images * sets, width, library.shape(x)[3]
        return xp.reshape(xp.permute_dims(x, (1, 0, 2, 3)), shape)

    def for_each_set(x: Array) -> Array:
        rest = library.shape(x)[1:]
        repeated = xp.broadcast_to(x[:, None], (images, sets, *rest))
        return xp.reshape(repeated, (images * sets, *rest))

    def as_layers(x: Array) -> Array:
        x = xp.reshape(x, (images, layers, count, *library.shape(x)[2:]))
        return xp.permute_dims(x, (1, 0, *range(2, len(x.shape)))) if is_layered else x[:, 0]

    def match_sets(truth: Truth, predicted: Array, scores: Array) -> Arrays:
        costs = Costs(library, rule, truth, predicted, scores)
        matches = solve(library, costs)
        labels, boxes = matched(library, truth, matches)
        quality = queries.pair_quality(xp, costs.queries, library.coordinates(boxes))
        return labels, boxes, matches, xp.where(matches >= 0, quality, 0.0)

    truth = Truth(*map(for_each_set, truth_of(library, batch, classes)))
    targets = library.map(match_sets, truth, as_sets(predicted), as_sets(scores))
    return tuple(map(as_layers, targets))
