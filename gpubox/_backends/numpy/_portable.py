"""The portable assigners on NumPy arrays, with SciPy as the solver."""

from collections.abc import Sequence
from functools import partial
from types import ModuleType

import numpy as np

from ..._arrays import PLAIN, Adapter, Array
from ..._core import outputs
from ..._core.formulas import Box
from .. import portable
from ..pairing import linear_sum_assignment
from ..portable._hungarian import Costs
from ..protocol import BACKGROUND_MATCH, Batch, PointGrid, PointRule, Predictions, QueryRule


def match_proposals(
    proposals: Array, positive_from: float, variances: Box, batch: Batch, targets: Sequence[Array]
) -> bool:
    _fill(targets, portable.match_proposals(PLAIN, proposals, positive_from, variances, batch))
    return bool(outputs.is_inverted(proposals.T).any())


def assign_points(
    module: ModuleType,
    rule: PointRule,
    grid: PointGrid,
    batch: Batch,
    predictions: Predictions | None,
    targets: Sequence[Array],
) -> bool:
    _fill(targets, portable.assign_points(PLAIN, module, rule, grid, batch, predictions))
    if predictions is None or rule.from_logits:
        return False
    return any(part is not None and _has_misread(part) for part in predictions[1:])


def match_queries(
    rule: QueryRule, batch: Batch, predicted: Array, scores: Array, targets: Sequence[Array]
) -> bool:
    predicted, scores = (x.reshape(-1, len(batch.boxes), *x.shape[1:]) for x in (predicted, scores))
    # The costs of all groups at once, which only the solver tells apart, are far quicker.
    whole, solve = rule._replace(groups=1), partial(_solve_with_scipy, rule.groups)
    _fill(targets, portable.match_queries(PLAIN, whole, batch, predicted, scores, solve))
    return not rule.from_logits and _has_misread(scores)


def _solve_with_scipy(groups: int, _: Adapter, costs: Costs) -> Array:
    """For the one set of queries that NumPy takes at a time."""
    rows = np.flatnonzero(costs.truth.labels)
    matches = np.full(costs.is_allowed.shape, BACKGROUND_MATCH, np.int32)
    linear_sum_assignment(costs.of(rows[None])[0], rows, costs.is_allowed[0], groups, matches[0])
    return matches


def _fill(targets: Sequence[Array], found: Sequence[Array]) -> None:
    for target, part in zip(targets, found, strict=True):
        target[...] = part.reshape(target.shape)


@np.errstate(all="ignore")
def _has_misread(scores: Array) -> bool:
    are_probabilities = scores.min() >= 0 and scores.max() <= 1  # Far quicker than testing each.
    return not are_probabilities and bool(outputs.is_misread(scores).any())
