"""How well a set of anchors serves a dataset, and what would serve it better."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import box_iou
from ..anchors._levels import levels_of
from ..anchors._search import reachable
from ..data import Dataset
from ._matching import Matcher, Outcome

_IOUS_PER_CHUNK = 2**20
_WORTHWHILE = 0.05  # the gain in the share of boxes for which advice is given


class Coverage(NamedTuple):
    """An entry for each box of a dataset."""

    labels: NDArray[np.int32]
    boxes: NDArray[np.float32]  # normalized to the network's input
    best_iou: NDArray[np.float32]
    outcomes: NDArray[np.int8]

    @property
    def share(self) -> float:
        """Of the boxes that keep an anchor over the threshold."""
        return float(np.mean(self.outcomes == Outcome.OVER_THRESHOLD))


class Prospects(NamedTuple):
    """Estimates of the share of boxes that could pass the threshold; None where none was made."""

    fitted_shapes: float | None
    half_stride: float | None
    advice: list[str]


def measure(data: Dataset, matcher: Matcher) -> Coverage:
    """Assign every image, and keep what became of each box."""
    parts = []
    for images in matcher.batches(data):
        padded, labels = data.batch(images, letterbox=matcher.letterbox)
        is_valid = labels > 0
        boxes, outcomes = padded[is_valid], matcher.matches(padded).outcomes[is_valid]
        parts.append(Coverage(labels[is_valid], boxes, _best_iou(boxes, matcher.anchors), outcomes))
    return Coverage(*map(np.concatenate, zip(*parts, strict=True)))


def prospects(coverage: Coverage, matcher: Matcher, is_fitted: bool = False) -> Prospects:
    """Whether the shapes or the strides hold the anchors back."""
    threshold = matcher.threshold or 0
    now = float(np.mean(coverage.best_iou > threshold)) if len(coverage.boxes) else 1
    if now > 1 - _WORTHWHILE or not 0 < threshold < 1 or not (levels := levels_of(matcher.anchors)):
        return Prospects(None, None, [])
    fitted = now if is_fitted else max(now, reachable(coverage.boxes, levels, threshold))
    finer = reachable(coverage.boxes, [level.halved() for level in levels], threshold)

    advice = []
    if fitted >= now + _WORTHWHILE:
        advice.append(
            f"Other shapes on the same grids would reach about {fitted:.0%}: see `gpubox fit`."
        )
    if finer >= fitted + _WORTHWHILE:
        lead = "Beyond that, the stride is the limit" if advice else "The stride is the limit"
        stride = "half the strides"
        if matcher.input_shape:
            finest = min(level.step[0] for level in levels) * matcher.input_shape[1]
            stride += f" ({finest / 2:.3g} pixels at the finest, not {finest:.3g})"
        advice.append(
            f"{lead}, not the shapes: {stride}, or an input of twice the size, would reach about "
            f"{finer:.0%}."
        )
    return Prospects(round(fitted, 4), round(finer, 4), advice)


def sides(boxes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Width and height of `(N, 4)` xyxy."""
    return boxes[:, 2:] - boxes[:, :2]


def sizes(boxes: NDArray[np.float32]) -> NDArray[np.float32]:
    """The side of the square with the same area."""
    return np.sqrt(sides(boxes).prod(axis=1))


def _best_iou(boxes: NDArray[np.float32], anchors: NDArray[np.float32]) -> NDArray[np.float32]:
    best = np.empty(len(boxes), np.float32)
    step = max(1, _IOUS_PER_CHUNK // len(anchors))
    for start in range(0, len(boxes), step):
        best[start : start + step] = box_iou(boxes[start : start + step], anchors).max(axis=1)
    return best
