"""COCO's list of results, and its twelve figures."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from .._core.arguments import whole_number
from ..data import Dataset
from ..data._dataset import Indices
from ..data._detections import Batches, in_pixels
from ..data._table import Id

_BEYOND_ALL_SIZES = 1e11  # The evaluator passes over a box whose area is in none of its ranges.


class Evaluation(NamedTuple):
    """COCO's figures, in its usual order. One with no box to find is -1, as in pycocotools.

    Attributes:
        ap, ap50, ap75: Average precision over the IoUs 0.5, 0.55, ..., 0.95; at 0.5; at 0.75.
        ap_small, ap_medium, ap_large: `ap` of objects under 32 x 32 pixels, to 96 x 96, and over.
        ar1, ar10, ar100: Average recall with 1, 10 and `max_detections` for each image and class.
        ar_small, ar_medium, ar_large: `ar100` by size.
    """

    ap: float
    ap50: float
    ap75: float
    ap_small: float
    ap_medium: float
    ap_large: float
    ar1: float
    ar10: float
    ar100: float
    ar_small: float
    ar_medium: float
    ar_large: float


class Result(TypedDict):
    """One detection, with the files' own ids, and xywh in the image's pixels."""

    image_id: Id
    category_id: Id
    bbox: list[float]
    score: float


def results(
    detections: Batches, data: Dataset, indices: Indices, *, letterbox: Sequence[int] | None = None
) -> list[Result]:
    """COCO's list of results, in the images' own pixels and ids, ready for `json.dump`.

    >>> data = gpubox.load("examples/sample_coco")
    >>> found = gpubox.detect(data.batch([0])[0], [[[0, 0.25, 0.75]]], score_threshold=0.5)
    >>> gpubox.coco.results(found, data, [0])
    [{'image_id': 7, 'category_id': 18, 'bbox': [50.0, 25.0, 100.0, 50.0], 'score': 0.75}]

    Args:
        detections, data, indices, letterbox: As for `evaluate`.
    """
    images = data.positions(indices)
    found = in_pixels(detections, data.shapes_of(images), len(data.class_names), letterbox)
    ids = [data.original_ids[image] for image in images.tolist()]
    if len(set(ids)) < len(np.unique(images)):
        raise ValueError("some of these images are of different splits and share an id: load one")
    categories = {k: own for k, own in enumerate(data.category_ids, 1) if own is not None}
    for label in np.setdiff1d(found.labels, list(categories)).tolist():
        raise ValueError(f"the files have no category for {data.class_names[label - 1]!r}")
    columns = found.images, found.labels, _as_xywh(found.boxes), found.scores
    return [
        {"image_id": ids[k], "category_id": categories[label], "bbox": box, "score": s}
        for k, label, box, s in zip(*(column.tolist() for column in columns), strict=True)
    ]


def evaluate(
    detections: Batches,
    data: Dataset,
    indices: Indices,
    *,
    letterbox: Sequence[int] | None = None,
    max_detections: int = 100,
) -> Evaluation:
    """Score detections as COCO does, on a dataset of any format. It needs the `coco` extra.

    A detection inside a crowd counts neither way, and nor does one that finds a difficult box.

    >>> data = gpubox.load("examples/sample_coco")
    >>> found = gpubox.detect(data.batch([0])[0], [[[0, 0.25, 0.75]]], score_threshold=0.5)
    >>> round(gpubox.coco.evaluate(found, data, [0]).ap, 3)
    1.0

    Args:
        detections: A batch from `detect` with normalized boxes, or a list of such batches.
        data: The ground truth.
        indices: The image of `data` that each image of `detections` shows.
        letterbox: The network's input `(height, width)`, if the images were letterboxed into it.
        max_detections: How many of an image's best detections of each class count. A warning says
            if the ground truth has more boxes than that.
    """
    try:
        import hotcoco
    except ImportError:
        raise ImportError("coco.evaluate needs the 'coco' extra: pip install hotcoco") from None

    images, class_count = data.positions(indices), len(data.class_names)
    shapes, gt = data.shapes_of(images), data.objects(images)
    found = in_pixels(detections, shapes, class_count, letterbox)
    cap = whole_number(max_detections, "max_detections", 1)
    groups = (gt.images * class_count + gt.labels)[~gt.crowd & ~gt.difficult]
    if (most := np.unique(groups, return_counts=True)[1].max(initial=0)) > cap:
        warnings.warn(
            f"an image has {most} boxes of one class, but only {cap} detections count, so even "
            f"perfect ones score below 1. Pass max_detections={most} or more",
            stacklevel=2,
        )
    # Equal scores rank by image id, so the evaluator's ids keep the order of the real ones.
    ids = [data.original_ids[image] for image in images.tolist()]
    order = sorted(range(len(ids)), key=lambda k: (isinstance(ids[k], str), ids[k]))
    ranks = np.argsort(order) + 1

    known = hotcoco.COCO.from_arrays(
        images=[
            {"id": rank, "height": height, "width": width, "file_name": ""}
            for rank, (height, width) in zip(ranks.tolist(), shapes.tolist(), strict=True)
        ],
        categories=[{"id": label, "name": str(label)} for label in range(1, class_count + 1)],
        image_ids=ranks[gt.images],
        category_ids=gt.labels,
        boxes=_as_xywh(gt.boxes),
        area=np.where(gt.difficult, _BEYOND_ALL_SIZES, gt.areas),
        iscrowd=gt.crowd,
    )
    table = np.c_[ranks[found.images], _as_xywh(found.boxes), found.scores, found.labels]
    evaluator = hotcoco.COCOeval(known, known.load_res(table), "bbox")
    evaluator.params.max_dets = [1, min(10, cap), cap]
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summary_lines()
    return Evaluation(*map(float, evaluator.stats))


def _as_xywh(xyxy: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rounding gives back the sides that a file had."""
    return np.c_[xyxy[:, :2], (xyxy[:, 2:] - xyxy[:, :2]).round(9)]
