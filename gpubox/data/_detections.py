"""A network's detections, checked and brought back to the pixels of their images."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays import to_numpy
from .._boxes import letterbox_window, uncrop_boxes
from .._core.formulas import UNIT_LIMIT
from .._core.results import Detections

Batches = Detections | Iterable[Detections]


class Found(NamedTuple):
    """Detections without their padding, end to end."""

    images: NDArray[np.intp]  # counted through all batches
    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]
    labels: NDArray[np.intp]


def in_pixels(
    detections: Batches, shapes: NDArray[np.int32], classes: int, letterbox: Sequence[int] | None
) -> Found:
    """The detections in the pixels of their images, whose `(height, width)` are `shapes`."""
    found = _unpadded(detections, len(shapes), classes)
    if not len(found.boxes):
        return found
    boxes, sizes = found.boxes, shapes[:, ::-1].astype(float)
    spans = sizes  # of the network's input, in the image's pixels
    if letterbox is not None:
        windows = letterbox_window(shapes.astype(float), letterbox)
        boxes = uncrop_boxes(boxes[:, None], windows[found.images])[:, 0].clip(0, 1)
        spans = (windows[:, 2:] - windows[:, :2]) * sizes
    pixels = boxes * np.tile(sizes, 2).take(found.images, axis=0)
    return found._replace(boxes=_snapped(pixels, spans.max(axis=1)[found.images, None] * 2.0**-22))


def _snapped(pixels: NDArray[np.float64], noise: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round values as far as float32 has blurred them, or an IoU of exactly 0.5 could miss."""
    snapped = pixels.copy()
    for decimals in (2, 0):
        rounded = pixels.round(decimals)
        np.copyto(snapped, rounded, where=np.abs(pixels - rounded) <= noise)
    return snapped


def _unpadded(detections: Batches, image_count: int, class_count: int) -> Found:
    """The valid rows of one batch or several, which must show `image_count` images in all."""
    parts, shown = [], 0
    for batch in [detections] if isinstance(detections, Detections) else detections:
        boxes, scores, labels, counts = _as_batch(batch)
        kept = np.arange(scores.shape[1]) < counts[:, None]
        parts.append((shown + kept.nonzero()[0], boxes[kept], scores[kept], labels[kept]))
        shown += len(counts)
    if shown != image_count or not shown:
        raise ValueError(
            "expected one index for each image of the detections, and at least one; "
            f"got {image_count} indices for {shown} images"
        )
    images, boxes, scores, labels = map(np.concatenate, zip(*parts, strict=True))
    if len(images):
        _check_values(boxes, scores, labels, class_count)
    return Found(images, boxes.astype(float), scores.astype(float), labels.astype(np.intp))


def _as_batch(batch: Detections) -> Detections:
    if not isinstance(batch, Detections):
        raise TypeError(f"detections must be gpubox.Detections, got {type(batch).__name__}")
    boxes, scores, labels, counts = map(to_numpy, batch)
    if counts.ndim == 0:
        boxes, scores, labels, counts = boxes[None], scores[None], labels[None], counts[None]
    shape = scores.shape
    expected = (*shape, 4), shape, shape[:1]
    if len(shape) != 2 or (boxes.shape, labels.shape, counts.shape) != expected:
        raise ValueError(
            "expected boxes (B, N, 4), scores (B, N), labels (B, N) and counts (B,), got "
            f"{boxes.shape}, {scores.shape}, {labels.shape} and {counts.shape}"
        )
    if ((counts < 0) | (counts > shape[1])).any():
        raise ValueError(f"counts must lie in 0..{shape[1]}, got {counts.min()}..{counts.max()}")
    return Detections(boxes, scores, labels, counts)


def _check_values(
    boxes: NDArray[np.float32], scores: NDArray[np.float32], labels: NDArray[np.int32], classes: int
) -> None:
    if np.isnan(scores).any() or not np.isfinite(boxes).all():
        raise ValueError("the detections hold NaN or infinite values; has the model diverged?")
    if not np.isin(labels, np.arange(1, classes + 1)).all():
        raise ValueError(
            f"the dataset has labels 1..{classes}, but the detections have "
            f"{labels.min()}..{labels.max()}"
        )
    x1, y1, x2, y2 = boxes.T
    if (x2 < x1).any() or (y2 < y1).any():
        raise ValueError(
            "some detections have x2 < x1 or y2 < y1; boxes must be xyxy, as box_convert gives"
        )
    # An untrained model gives a few wild boxes too, so the typical one decides.
    if np.mean(np.maximum(x1 + x2, y1 + y2) / 2 > UNIT_LIMIT) > 0.5:
        raise ValueError(
            "the detections seem to be in pixels, but must be normalized like the dataset's boxes: "
            "use normalize_bboxes with the network's input shape"
        )
