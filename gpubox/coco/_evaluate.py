"""COCO's list of results, and its twelve figures."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data import Dataset
from ..data._dataset import Indices
from ..data._detections import Batches, in_pixels

_BEYOND_ALL_SIZES = 1e11  # The evaluator passes over a box whose area is in none of its ranges.


class Evaluation(NamedTuple):
    """COCO's figures, in its usual order. One with no box to find is -1, as in pycocotools."""

    ap: float
    """Average precision over the IoUs 0.5, 0.55, ..., 0.95."""
    ap50: float
    ap75: float
    ap_small: float
    """Of objects under 32 x 32 pixels."""
    ap_medium: float
    ap_large: float
    """Of objects over 96 x 96 pixels."""
    ar1: float
    """Average recall with one detection for each image and class."""
    ar10: float
    ar100: float
    ar_small: float
    ar_medium: float
    ar_large: float


def results(
    detections: Batches, data: Dataset, indices: Indices, *, letterbox: Sequence[int] | None = None
) -> list[dict[str, Any]]:
    """COCO's list of results, in the images' own pixels and ids, ready for `json.dump`.

    The arguments are those of `evaluate`.
    """
    images = data.positions(indices)
    found = in_pixels(detections, data.shapes_of(images), len(data.class_names), letterbox)
    ids = [data.original_ids[image] for image in images.tolist()]
    if len(set(ids)) < len(np.unique(images)):
        raise ValueError("some of these images are of different splits and share an id: load one")
    for label in np.unique(found.labels).tolist():
        if data.category_ids[label - 1] is None:
            raise ValueError(f"the files have no category for {data.class_names[label - 1]!r}")
    columns = found.images, found.labels, _with_sides(found.boxes), found.scores
    return [
        {"image_id": ids[k], "category_id": data.category_ids[label - 1], "bbox": box, "score": s}
        for k, label, box, s in zip(*(column.tolist() for column in columns), strict=True)
    ]


def evaluate(
    detections: Batches, data: Dataset, indices: Indices, *, letterbox: Sequence[int] | None = None
) -> Evaluation:
    """Score detections as COCO does, on a dataset of any format. It needs the `coco` extra.

    A detection inside a crowd counts neither way, and nor does one that finds a difficult box.

    Args:
        detections: A batch from `detect` with boxes in 0..1, or a list of such batches.
        data: The ground truth.
        indices: The image of `data` that each image of `detections` shows.
        letterbox: The network's input `(height, width)`, if the images were letterboxed into it.
    """
    try:
        import hotcoco
    except ImportError:
        raise ImportError("coco.evaluate needs the 'coco' extra: pip install hotcoco") from None

    images, class_count = data.positions(indices), len(data.class_names)
    shapes, truth = data.shapes_of(images), data.objects(images)
    found = in_pixels(detections, shapes, class_count, letterbox)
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
        image_ids=ranks[truth.images],
        category_ids=truth.labels,
        boxes=_with_sides(truth.boxes),
        area=np.where(truth.difficult, _BEYOND_ALL_SIZES, truth.areas),
        iscrowd=truth.crowd,
    )
    table = np.c_[ranks[found.images], _with_sides(found.boxes), found.scores, found.labels]
    evaluator = hotcoco.COCOeval(known, known.load_res(table), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summary_lines()
    return Evaluation(*map(float, evaluator.stats))


def _with_sides(corners: NDArray[np.float64]) -> NDArray[np.float64]:
    """`x, y, width, height`. Rounding gives back the sides that a file had."""
    return np.c_[corners[:, :2], (corners[:, 2:] - corners[:, :2]).round(9)]
