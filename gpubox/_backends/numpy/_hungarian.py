"""Hungarian matching: each image's costs, their cheapest pairs, and the pairs' targets."""

from collections.abc import Sequence

import numpy as np

from ..._arrays import Array
from ..._core import formulas, outputs, queries
from ..pairing import linear_sum_assignment
from ..protocol import BACKGROUND_MATCH, Batch, QueryRule


@np.errstate(all="ignore")
def match_queries(
    rule: QueryRule, batch: Batch, predicted: Array, scores: Array, targets: Sequence[Array]
) -> bool:
    labels, boxes, matches, quality = targets
    for part in labels, boxes, quality:
        part.fill(0)
    matches.fill(BACKGROUND_MATCH)
    counts = formulas.is_valid_gt(batch.boxes.T, batch.labels.T).T
    counts &= batch.labels <= scores.shape[2]
    is_faulty = False
    for index, own in enumerate(matches):
        image = index % len(counts)
        if not len(rows := np.flatnonzero(counts[image])):
            continue
        truth, classes = batch.boxes[image], batch.labels[image]
        guesses = predicted[index].T.astype(np.float32)
        of_class, is_sound = _class_costs(rule, scores[index], classes[rows] - 1)
        is_sound &= formulas.is_finite(guesses)
        costs = queries.pair_cost(np, of_class, guesses, truth[rows].T[..., None], rule.weights)
        linear_sum_assignment(costs, rows, is_sound, rule.groups, own)
        if not (rule.from_logits or is_sound.all()):
            is_faulty |= bool(outputs.is_misread(scores[index][:, classes[rows] - 1]).any())

        paired = np.flatnonzero(own >= 0)
        labels[index, paired], boxes[index, paired] = classes[own[paired]], truth[own[paired]]
        quality[index, paired] = queries.pair_quality(np, guesses[:, paired], truth[own[paired]].T)
    return is_faulty


def _class_costs(rule: QueryRule, scores: Array, columns: Array) -> tuple[Array, Array]:
    """The (G, A) costs, and for each query whether the scores that went into them are sound."""
    read = own = scores.T[columns].astype(np.float32)
    log_total = None
    if rule.from_logits and not rule.is_focal:
        read = scores.T.astype(np.float32)
        peak = read.max(axis=0)
        log_total = peak + np.log(np.exp(read - peak).sum(axis=0))
    costs = queries.class_cost(np, own, log_total, rule.is_focal, rule.from_logits)
    return costs, queries.is_score(read, rule.from_logits).all(axis=0)
