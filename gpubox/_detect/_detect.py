"""A network's outputs as detections: the checks and shapes behind `Assigner.detect`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays import Array, get_array_module, gpu
from .._backends.protocol import DetectRule, MatchRule
from .._core.arguments import (
    contiguous,
    height_and_width,
    iou_above,
    number,
    rankable,
    require_indexable,
    whole_number,
)
from .._core.formulas import COORDINATE_LIMIT
from .._core.results import Detections
from .._dispatch.route import Route


def detect_rule(
    background: bool,
    clip: Sequence[float] | None,
    score_threshold: float,
    iou_threshold: float,
    top_k: int,
    max_detections: int,
    match_rule: MatchRule,
) -> DetectRule:
    window = -math.inf, -math.inf, math.inf, math.inf
    if clip is not None:
        height, width = height_and_width(clip, "clip")
        window = 0.0, 0.0, width, height
    require_indexable(whole_number(max_detections, "max_detections", 1), "detections")
    return DetectRule(
        first_class=1 if background else 0,
        score_above=number(score_threshold, "score_threshold"),
        iou_above=iou_above(iou_threshold),
        top_k=whole_number(top_k, "top_k", 1),
        max_detections=int(max_detections),
        window=window,
        variances=match_rule.variances,
    )


def detect(
    route: Route,
    plan: Any,
    anchor_count: int,
    offsets: Array,
    scores: Array,
    rule: DetectRule,
    check: bool,
) -> Detections:
    offsets, scores = route.take(offsets, "offsets"), route.take(scores, "scores")
    _check_shapes(offsets.shape, scores.shape, anchor_count, rule.first_class)
    offsets, scores = contiguous(offsets, np.float32), rankable(scores)
    one_image = offsets.ndim == 2
    if one_image:
        offsets, scores = offsets[None], scores[None]
    if not len(offsets):
        shape, empty = (0, rule.max_detections), route.give_empty
        return Detections(
            empty((*shape, 4), "f4"),
            empty(shape, scores.dtype),
            empty(shape, "i4"),
            empty((0,), "i4"),
        )
    if check:
        _check_values(offsets, scores)

    rule = rule._replace(
        score_above=float(scores.dtype.type(rule.score_above)), top_k=min(rule.top_k, anchor_count)
    )
    found = route.backend.detect(plan, rule, *route.to_site(offsets, scores))
    return Detections._make(route.give(part[0, ...] if one_image else part) for part in found)


def _check_shapes(
    offsets: tuple[int, ...], scores: tuple[int, ...], anchor_count: int, first_class: int
) -> None:
    if len(offsets) > 3 or offsets[-2:] != (anchor_count, 4):
        raise ValueError(
            f"offsets must have shape (B, {anchor_count}, 4) or ({anchor_count}, 4), got {offsets}"
        )
    if scores[:-1] != offsets[:-1]:
        wanted = ", ".join(map(str, offsets[:-1]))
        raise ValueError(f"scores must have shape ({wanted}, C), like offsets, got {scores}")
    if scores[-1] <= first_class:
        raise ValueError(
            f"scores of shape {scores} hold no class. If column 0 is one, pass background=False"
        )
    require_indexable(anchor_count * scores[-1], "scores in an image")
    require_indexable(math.prod(scores) // anchor_count, "score columns in a batch")


def _check_values(offsets: Array, scores: Array) -> None:
    xp = get_array_module(scores)
    # Read as unsigned integers, 0..1 are the lowest floats, so one pass bounds both ends.
    bits = f"u{scores.itemsize}"
    plausible = scores.view(bits).max() <= scores.dtype.type(1).view(bits)
    if plausible & (xp.abs(offsets).max() <= COORDINATE_LIMIT):
        return
    offsets, scores = gpu.move(offsets, None), gpu.move(scores, None)
    for name, values, valid, complaint in (
        ("offsets", offsets, abs(offsets) <= COORDINATE_LIMIT, "is not finite, or beyond 1e18"),
        (
            "scores",
            scores,
            (scores >= 0) & (scores <= 1),
            "is not a probability. Apply softmax or sigmoid to logits first",
        ),
    ):
        if not valid.all():
            image, anchor, column = np.unravel_index(valid.argmin(), valid.shape)
            value = values[image, anchor, column]
            raise ValueError(f"{name}: image {image}, anchor {anchor}: {value!s} {complaint}")
