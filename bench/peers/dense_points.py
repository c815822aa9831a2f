"""The point rules as (B, G, A) array formulas, for `torch.compile` and `jax.jit` to fuse.

Each is `rule(xp, layout, centres, strides, images, boxes, labels, *predictions)`, where `images` is
(B, 1) and counts from 0, and gives gpubox's four results. A top-k takes all that tie with its last.
"""

import math
from functools import lru_cache, partial

import numpy as np

from ..scenes import sigmoid
from .convert import to_jax, to_torch
from .iou import overlaps
from .namespaces import jax_namespace, torch_namespace
from .points import Peer

INF = float("inf")


def as_rows(boxes):
    """(B, G, 4) as four (B, G, 1)."""
    return [boxes[..., i, None] for i in range(4)]


def as_columns(predicted):
    """(B, A, 4) as four (B, 1, A)."""
    return [predicted[:, None, :, i] for i in range(4)]


def to_sides(centres, box):
    x, y = centres[:, 0], centres[:, 1]
    return x - box[0], y - box[1], box[2] - x, box[3] - y


def margin(xp, centres, box):
    left, top, right, bottom = to_sides(centres, box)
    return xp.minimum(xp.minimum(left, top), xp.minimum(right, bottom))


def from_middle(centres, box):
    return [abs(centres[:, i] - (box[i] + box[i + 2]) / 2) for i in (0, 1)]


def of_own_class(scores, images, labels):
    """(B, A, C) as (B, G, A)."""
    return scores.swapaxes(1, 2)[images, (labels - 1).clip(0, None)]


def complete_iou(xp, a, b):
    iou = overlaps(xp, a, b)
    hull = [xp.maximum(a[i + 2], b[i + 2]) - xp.minimum(a[i], b[i]) for i in (0, 1)]
    gap = [(a[i] + a[i + 2] - b[i] - b[i + 2]) / 2 for i in (0, 1)]
    angles = [xp.arctan((c[2] - c[0]) / (c[3] - c[1] + 1e-7)) for c in (a, b)]
    aspect = (2 / math.pi * (angles[0] - angles[1])) ** 2
    distance = (gap[0] ** 2 + gap[1] ** 2) / (hull[0] ** 2 + hull[1] ** 2 + 1e-7)
    return iou - distance - aspect**2 / (1 - iou + aspect + 1e-7)


def _winners(xp, taken, preference):
    """A point's one taker, or where it has several the box that it prefers of all."""
    takers = taken.sum(1)
    contested = xp.where((takers > 1)[:, None], preference, xp.where(taken, 1.0, 0.0))
    return xp.where(takers > 0, contested.argmax(1), -1)


def _results(xp, images, boxes, labels, matches, quality_of):
    rows, is_positive = matches.clip(0, None), matches >= 0
    matched = xp.where(is_positive[..., None], boxes[images, rows], 0.0)
    quality = quality_of([matched[..., i] for i in range(4)])
    labels = xp.where(is_positive, labels[images, rows], 0)
    return labels, matched, matches, xp.where(is_positive, quality, 0.0)


def _centerness(xp, centres, box):
    sides = to_sides(centres, box)
    x, y = (xp.minimum(*sides[i::2]) / xp.maximum(*sides[i::2]) for i in (0, 1))
    return (x * y) ** 0.5


def task_aligned_terms(xp, layout, centres, images, boxes, labels, predicted, scores):
    """Which points are candidates, their overlap and the root of their score."""
    box, least = as_rows(boxes), layout.strides[:2][-1]
    reach = [(box[i + 2] - box[i]).clip(least, None) / 2 for i in (0, 1)]
    x, y = from_middle(centres, box)
    is_candidate = (x < reach[0]) & (y < reach[1]) & (labels[..., None] > 0)
    overlap = xp.at_least_0(complete_iou(xp, box, as_columns(predicted)))
    weight = of_own_class(scores, images, labels) ** 0.5
    return is_candidate, xp.where(is_candidate, overlap, 0.0), weight


def task_aligned(xp, layout, centres, strides, images, boxes, labels, *predictions):
    _, overlap, weight = task_aligned_terms(
        xp, layout, centres, images, boxes, labels, *predictions
    )
    metric = weight * overlap**6
    matches = _winners(xp, (metric >= xp.top(metric, 10)[..., -1:]) & (metric > 0), overlap)
    owned = matches[:, None] == xp.ones_like(labels).cumsum(1)[..., None] - 1
    metric, overlap = xp.where(owned, metric, 0.0), xp.where(owned, overlap, 0.0)
    scale = xp.amax(overlap, 2) / (xp.amax(metric, 2) + 1e-9)
    quality = xp.amax(metric * scale[..., None], 1)
    return _results(xp, images, boxes, labels, matches, lambda _: quality)


def simota_terms(xp, centres, strides, images, boxes, labels, predicted, scores, objectness):
    """Which points lie in a box's region, their IoU in the pool, and their unpenalised cost."""
    box, is_valid_box = as_rows(boxes), labels[..., None] > 0
    in_region = (xp.maximum(*from_middle(centres, box)) < 1.5 * strides) & is_valid_box
    in_pool = in_region.any(1)[:, None] & is_valid_box
    iou = xp.where(in_pool, overlaps(xp, box, as_columns(predicted)), 0.0)

    def log(values):
        return xp.log(values).clip(-100, None)

    all_wrong = -log(1 - (scores * objectness[..., None]) ** 0.5).sum(-1)[:, None]
    own = (of_own_class(scores, images, labels) * objectness[:, None]) ** 0.5
    cost = all_wrong + log(1 - own) - log(own) - 3 * xp.log(iou + 1e-8)
    return in_region, iou, xp.where(in_pool, cost, INF)


def simota(xp, layout, centres, strides, images, boxes, labels, predicted, *scores):
    terms = simota_terms(xp, centres, strides, images, boxes, labels, predicted, *scores)
    in_region, iou, cost = terms
    matching_score = -(cost + xp.where(in_region, 0.0, 1e6))
    count, best = xp.top(iou, 10).sum(-1).clip(1, None), xp.top(matching_score, 10)
    last = xp.amin(xp.where(xp.ones_like(best).cumsum(-1) <= count[..., None], best, INF), 2)
    matches = _winners(
        xp, (matching_score >= last[..., None]) & (matching_score > -INF), matching_score
    )
    quality_of = partial(overlaps, xp, [predicted[..., i] for i in range(4)])
    return _results(xp, images, boxes, labels, matches, quality_of)


def levels(layout):
    counts = layout.counts
    return [slice(sum(counts[:i]), sum(counts[: i + 1])) for i in range(len(counts))]


def atss_terms(xp, layout, centres, strides, boxes, labels):
    """Which anchors are centred inside a box, their IoU, and their squared distance."""
    box, half = as_rows(boxes), layout.scale * strides / 2
    anchor = [centres[:, i] + sign * half for sign in (-1, 1) for i in (0, 1)]
    x, y = from_middle(centres, box)
    is_inside = (margin(xp, centres, box) > 0.01) & (labels[..., None] > 0)
    return is_inside, overlaps(xp, box, anchor), x * x + y * y


def atss_threshold(xp, is_near, iou):
    count = is_near.sum(-1)[..., None]
    mean = xp.where(is_near, iou, 0.0).sum(-1)[..., None] / count
    return (
        mean + (xp.where(is_near, (iou - mean) ** 2, 0.0).sum(-1)[..., None] / (count - 1)) ** 0.5
    )


def atss(xp, layout, centres, strides, images, boxes, labels):
    is_inside, iou, distance = atss_terms(xp, layout, centres, strides, boxes, labels)
    nearness = [-distance[..., level] for level in levels(layout)]
    is_near = [own >= xp.top(own, min(9, own.shape[-1]))[..., -1:] for own in nearness]
    is_near = xp.concatenate(is_near, -1)
    claims = xp.where(is_near & is_inside & (iou >= atss_threshold(xp, is_near, iou)), iou, -1.0)
    matches = xp.where(xp.amax(claims, 1) >= 0, claims.argmax(1), -1)
    return _results(xp, images, boxes, labels, matches, partial(_centerness, xp, centres))


def fcos_areas(xp, layout, centres, strides, boxes, labels):
    """A box's area at the points that are eligible for it, and infinity elsewhere."""
    box = as_rows(boxes)
    left, top, right, bottom = to_sides(centres, box)
    reach = xp.maximum(xp.maximum(left, top), xp.maximum(right, bottom))
    is_eligible = (
        (xp.maximum(*from_middle(centres, box)) < 1.5 * strides)
        & (margin(xp, centres, box) > 0)
        & ((reach > 4 * strides) | (strides == layout.strides[0]))
        & ((reach < 8 * strides) | (strides == layout.strides[-1]))
    )
    return xp.where(
        is_eligible & (labels[..., None] > 0), (box[2] - box[0]) * (box[3] - box[1]), INF
    )


def fcos(xp, layout, centres, strides, images, boxes, labels):
    areas = fcos_areas(xp, layout, centres, strides, boxes, labels)
    matches = xp.where(xp.amin(areas, 1) < INF, areas.argmin(1), -1)
    return _results(xp, images, boxes, labels, matches, partial(_centerness, xp, centres))


def arrays_for(formula, layout, scene):
    """What `formula` takes after `layout`, in NumPy."""
    arrays = [*layout.points(), np.arange(len(scene.boxes))[:, None], scene.boxes, scene.labels]
    if formula in (task_aligned, simota):
        arrays += [scene.predicted, sigmoid(scene.logits)]
    return [*arrays, sigmoid(scene.objectness)] if formula is simota else arrays


@lru_cache(1)  # Cases of one shape share their code.
def compiled(formula, layout, compiler="inductor"):
    """`formula` as a peer. `compiler` is "jax", or a backend of `torch.compile`."""
    if compiler == "jax":
        import jax

        convert, call = to_jax, jax.jit(partial(formula, jax_namespace(), layout))
    else:
        import torch

        torch.compiler.reset()
        fused = torch.compile(formula, backend=compiler, dynamic=False, fullgraph=True)
        convert, call = to_torch, partial(fused, torch_namespace(), layout)
    return Peer(
        lambda scene: convert(*arrays_for(formula, layout, scene)),
        call,
        lambda _, result: tuple(map(np.asarray, result[2:])),
    )
