"""Average precision by the Pascal VOC protocol."""

import math
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core.arguments import number, one_of
from ._dataset import Dataset, Indices, Shape
from ._detections import Batches, in_pixels
from ._overlaps import NO_BOX, best_overlaps

_LAST_PIXEL = np.array([0, 0, 1, 1])  # The development kit counts both ends of a side.


class AveragePrecision(NamedTuple):
    """The result of `average_precision`."""

    per_class: dict[str, float]
    """By class name. NaN for a class with no box to find in these images."""
    mean: float
    """Over the classes that are not NaN."""


def average_precision(
    detections: Batches,
    data: Dataset,
    indices: Indices,
    *,
    iou_threshold: float = 0.5,
    method: Literal["all-point", "11-point"] = "all-point",
    letterbox: Shape | None = None,
) -> AveragePrecision:
    """Score detections against a dataset of any format, as the VOC development kit does.

    Detections are taken by falling score, in the order given on ties. Each looks at the box of
    its class and image that it overlaps most. It is a hit if their IoU is at least
    `iou_threshold` and no earlier detection took that box. Difficult boxes and crowds count
    neither way, whichever `difficult` mode `data` was loaded with: they need not be found, and a
    detection that finds one is passed over.

    >>> data = gpubox.load("examples/sample_coco")
    >>> found = gpubox.detect(data.batch([0])[0], [[[0, 0.25, 0.75]]], score_threshold=0.5)
    >>> gpubox.voc.average_precision(found, data, [0])
    AveragePrecision(per_class={'bird': nan, 'dog': 1.0}, mean=1.0)

    Args:
        detections: A batch from `detect` with normalized boxes, or a list of such batches.
        data: The ground truth.
        indices: The image of `data` that each image of `detections` shows.
        iou_threshold: The least IoU of a hit.
        method: `"all-point"` is the area under the interpolated precision-recall curve (VOC2010
            and later). `"11-point"` is its mean at recall 0, 0.1, ..., 1 (VOC2007).
        letterbox: The network's input `(height, width)`, if the images were letterboxed into it.
    """
    one_of(method, ("all-point", "11-point"), "method")
    if not number(iou_threshold, "iou_threshold"):
        raise ValueError("iou_threshold must be above 0")
    images, class_count = data.positions(indices), len(data.class_names)
    detected = in_pixels(detections, data.shapes_of(images), class_count, letterbox)
    gt = data.objects(images)
    difficult = gt.difficult | gt.crowd
    found = best_overlaps(
        detected.boxes + _LAST_PIXEL,
        detected.images * class_count + detected.labels,
        gt.boxes + _LAST_PIXEL,
        gt.images * class_count + gt.labels,
        iou_threshold,
    )

    # By class, then by falling score.
    ranking = np.lexsort((-detected.scores, detected.labels))
    ranking = ranking[~np.isin(found[ranking], np.flatnonzero(difficult))]
    found = found[ranking]
    hits = np.zeros(len(found), bool)
    hits[np.unique(found, return_index=True)[1]] = True
    hits &= found != NO_BOX

    to_find = np.bincount(gt.labels[~difficult], minlength=class_count + 1)[1:]
    by_class = np.split(hits, detected.labels[ranking].searchsorted(np.arange(2, class_count + 1)))
    per_class = {
        name: _area(class_hits, count, method) if count else math.nan
        for name, class_hits, count in zip(data.class_names, by_class, to_find, strict=False)
        if name
    }
    defined = [value for value in per_class.values() if not math.isnan(value)]
    return AveragePrecision(per_class, sum(defined) / len(defined) if defined else math.nan)


def _area(hits: NDArray[np.bool_], to_find: int, method: str) -> float:
    """The average precision of one class, from whether each of its ranked detections hit."""
    ranks = np.flatnonzero(hits) + 1
    # Precision at the k-th hit, and 0 for the boxes never found; then the best at any later hit.
    precision = np.zeros(to_find)
    precision[: len(ranks)] = np.arange(1, len(ranks) + 1) / ranks
    precision = np.maximum.accumulate(precision[::-1])[::-1]
    if method == "11-point":
        hits_needed = np.ceil(np.arange(11) * to_find / 10).astype(int)
        precision = precision[np.maximum(hits_needed, 1) - 1]
    return float(precision.mean())
