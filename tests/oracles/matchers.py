"""Hungarian matching, proposals and sampling, one number at a time and without SciPy."""

import math
from functools import cache

import numpy as np

from tests.oracles import core as oracle

MASKED = 1e4  # More than all other pairs cost together.


def upright(box):
    cx, cy, w, h = oracle.centre_size(box)
    x1, x2 = (box[0], box[2]) if w > 0 else (cx, cx)
    y1, y2 = (box[1], box[3]) if h > 0 else (cy, cy)
    return [float(value) for value in (x1, y1, x2, y2)]


def quality(query, box):
    return oracle.iou_of_kind(upright(query), box, "iou")


def of_class(scores, label, class_cost, from_logits):
    scores = [float(score) for score in scores]
    p, not_p = scores[label - 1], 1 - scores[label - 1]
    if class_cost == "softmax" and from_logits:
        return -math.exp(p - max(scores)) / sum(math.exp(s - max(scores)) for s in scores)
    if class_cost == "softmax":
        return -p
    if from_logits:
        p, not_p = (1 / (1 + math.exp(min(sign * p, 700))) for sign in (-1, 1))
    return 0.25 * not_p**2 * -math.log(p + 1e-8) - 0.75 * p**2 * -math.log(not_p + 1e-8)


def pair_costs(
    boxes, labels, predicted, scores, weights=(2, 5, 2), class_cost="focal", from_logits=False
):
    """One image's cost for each (query, row) that may be paired."""
    rows = [r for r, box in enumerate(boxes) if oracle.is_valid_box(box)]
    rows = [r for r in rows if 1 <= labels[r] <= scores.shape[1]]
    costs = {}
    for query, (guess, own) in enumerate(zip(predicted, scores, strict=True)):
        read = (
            own if from_logits and class_cost == "softmax" else [own[labels[r] - 1] for r in rows]
        )
        if not all(abs(value) <= 1e18 for value in map(float, guess)) or not all(
            s == -math.inf or (math.isfinite(s) if from_logits else 0 <= s <= 1)
            for s in map(float, read)
        ):
            continue
        for row in rows:
            if own[labels[row] - 1] == -math.inf:
                costs[query, row] = MASKED
                continue
            parts = zip(oracle.centre_size(guess), oracle.centre_size(boxes[row]), strict=True)
            costs[query, row] = (
                weights[0] * of_class(own, labels[row], class_cost, from_logits)
                + weights[1] * sum(abs(a - b) for a, b in parts)
                - weights[2] * oracle.iou_of_kind(upright(guess), boxes[row], "giou")
            )
    return costs


def cheapest(costs):
    """The number of pairs and their least total, by trying every subset of the smaller side."""
    many, few = (sorted({pair[side] for pair in costs}) for side in (0, 1))
    if len(few) > len(many):
        return cheapest({(b, a): cost for (a, b), cost in costs.items()})

    @cache
    def least(start, left):
        if not left or len(many) - start < len(left):
            return math.inf if left else 0
        taking = (costs[many[start], each] + least(start + 1, left - {each}) for each in left)
        return min(least(start + 1, left), *taking)

    return len(few), least(0, frozenset(few))


def match_proposals(proposals, boxes, labels, **settings):
    """One image's labels, offsets and matches."""
    results = (
        np.full(len(proposals), -1),
        np.zeros((len(proposals), 4)),
        np.full(len(proposals), -2),
    )
    real = [index for index, box in enumerate(proposals) if oracle.is_valid_box(box)]
    found = oracle.assign(proposals[real], boxes, labels, force=None, **settings)
    for whole, part in zip(results, found, strict=True):
        whole[real] = part
    return results


def _scramble(bits):
    bits %= 2**32
    for shift, factor in (16, 0x21F0AAAD), (15, 0x735A2D97), (15, 1):
        bits = (bits ^ bits >> shift) * factor % 2**32
    return bits


def sample(labels, count, positive_fraction, seed, image):
    """The indices that one image keeps."""
    high, low = divmod(seed % 2**64, 2**32)
    start = _scramble(_scramble(_scramble(low + 0x3C6EF372) ^ high) + image)
    twist = _scramble(_scramble(_scramble(high + 0x510E527F) ^ low) + start)
    order = sorted(
        range(len(labels)), key=lambda i: -(_scramble(_scramble(i + start) ^ twist) % 2**31)
    )
    positives = [i for i in order if labels[i] > 0][: int(count * positive_fraction)]
    return sorted(positives + [i for i in order if labels[i] == 0][: count - len(positives)])
