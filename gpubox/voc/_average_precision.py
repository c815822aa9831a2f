"""Average precision by the Pascal VOC protocol."""

import math
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import to_numpy
from .._core.arguments import number, one_of
from .._core.results import Detections
from ._dataset import Dataset, Indices
from ._overlaps import NO_BOX, best_overlaps

_Image = tuple[NDArray[np.float32], NDArray[np.float64], NDArray[np.intp]]  # boxes, scores, labels


class AveragePrecision(NamedTuple):
    """The result of `average_precision`."""

    per_class: dict[str, float]
    """By class name. NaN for a class with no box to find in these images."""
    mean: float
    """Over the classes that are not NaN."""


def average_precision(
    detections: Detections | Iterable[Detections],
    data: Dataset,
    indices: Indices,
    *,
    iou_threshold: float = 0.5,
    method: Literal["all-point", "11-point"] = "all-point",
) -> AveragePrecision:
    """Score detections against a dataset.

    Detections are taken by falling score, in the order given on ties. Each looks at the box of
    its class and image that it overlaps most. It is a hit if their IoU is at least
    `iou_threshold` and no earlier detection took that box. Difficult boxes count neither way,
    whichever `difficult` mode `data` was loaded with: they need not be found, and a detection
    that finds one is passed over.

    Args:
        detections: A batch from `Assigner.detect` with boxes in 0..1, or a list of such batches.
        data: The ground truth.
        indices: The image of `data` that each image of `detections` shows.
        iou_threshold: The least IoU of a hit.
        method: `"all-point"` is the area under the interpolated precision-recall curve (VOC2010
            and later). `"11-point"` is its mean at recall 0, 0.1, ..., 1 (VOC2007).
    """
    one_of(method, ("all-point", "11-point"), "method")
    if not number(iou_threshold, "iou_threshold"):
        raise ValueError("iou_threshold must be above 0")
    batches = [detections] if isinstance(detections, Detections) else detections
    detected = [image for batch in batches for image in _unpadded(batch, len(data.class_names))]
    images = data._positions(indices)
    if len(detected) != len(images) or not detected:
        raise ValueError(
            "expected one index for each image of the detections, and at least one; "
            f"got {len(images)} indices for {len(detected)} images"
        )

    found, true_labels, difficult = _match(detected, data, images, iou_threshold)
    _, scores, labels = (np.concatenate(column) for column in zip(*detected, strict=True))
    ranking = np.argsort(-scores, kind="stable")
    ranking = ranking[~np.isin(found[ranking], np.flatnonzero(difficult))]
    found, labels = found[ranking], labels[ranking]
    hits = np.zeros(len(found), bool)
    hits[np.unique(found, return_index=True)[1]] = True
    hits &= found != NO_BOX

    to_find = np.bincount(true_labels[~difficult], minlength=len(data.class_names) + 1)
    per_class = {
        name: _area(hits[labels == label], to_find[label], method) if to_find[label] else math.nan
        for label, name in enumerate(data.class_names, 1)
        if name
    }
    defined = [value for value in per_class.values() if not math.isnan(value)]
    return AveragePrecision(per_class, sum(defined) / len(defined) if defined else math.nan)


def _unpadded(batch: Detections, class_count: int) -> Iterator[_Image]:
    """The checked detections of each image."""
    if not isinstance(batch, Detections):
        raise TypeError(f"detections must be gpubox.Detections, got {type(batch).__name__}")
    boxes, scores, labels, counts = map(to_numpy, batch)
    if counts.ndim == 0:
        boxes, scores, labels, counts = boxes[None], scores[None], labels[None], counts[None]
    shape = scores.shape
    if len(shape) != 2 or (boxes.shape, labels.shape, counts.shape) != (
        (*shape, 4),
        shape,
        shape[:1],
    ):
        raise ValueError(
            "expected boxes (B, N, 4), scores (B, N), labels (B, N) and counts (B,), got "
            f"{boxes.shape}, {scores.shape}, {labels.shape} and {counts.shape}"
        )
    if ((counts < 0) | (counts > shape[1])).any():
        raise ValueError(f"counts must lie in 0..{shape[1]}, got {counts.min()}..{counts.max()}")

    real = np.arange(shape[1]) < counts[:, None]
    if np.isnan(scores[real]).any() or not np.isfinite(boxes[real]).all():
        raise ValueError("the detections hold NaN or infinite values; has the model diverged?")
    if not np.isin(labels[real], np.arange(1, class_count + 1)).all():
        raise ValueError(
            f"the dataset has labels 1..{class_count}, but the detections have "
            f"{labels[real].min()}..{labels[real].max()}"
        )
    if (boxes[real][:, 2:] < boxes[real][:, :2]).any():
        raise ValueError(
            "some detections have x2 < x1 or y2 < y1; boxes must be corners, as box_convert gives"
        )
    # An untrained model gives a few wild boxes too, so the typical one decides.
    if real.any() and np.median(boxes[real][:, :2] + boxes[real][:, 2:]) / 2 > 4:
        raise ValueError("the detections seem to be in pixels, but the dataset's boxes are in 0..1")
    columns = boxes.astype(np.float32), scores.astype(np.float64), labels.astype(np.intp)
    for image, count in enumerate(counts.astype(int)):
        yield columns[0][image, :count], columns[1][image, :count], columns[2][image, :count]


def _match(
    detected: list[_Image], data: Dataset, images: NDArray[np.intp], iou_threshold: float
) -> tuple[NDArray[np.intp], NDArray[np.int32], NDArray[np.bool_]]:
    """Which true box each detection finds, and the label and difficult flag of each true box."""
    truth = data._objects
    rows = np.concatenate([np.arange(*truth.starts[image : image + 2]) for image in images])
    boxes, _, labels = (np.concatenate(column) for column in zip(*detected, strict=True))
    first_group = np.arange(len(images)) * len(data.class_names)
    found = best_overlaps(
        boxes.astype(np.float64),
        np.repeat(first_group, [len(scores) for _, scores, _ in detected]) + labels,
        truth.boxes[rows].astype(np.float64),
        np.repeat(first_group, np.diff(truth.starts)[images]) + truth.labels[rows],
        iou_threshold,
    )
    return found, truth.labels[rows], data._is_difficult[rows]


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
