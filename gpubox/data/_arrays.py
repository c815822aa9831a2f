"""A raw table from arrays in memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import to_numpy
from ._pictures import Picture
from ._table import MAX_SIDE, Rows, Table, numbered_within


def table_of(boxes: Any, labels: Any, image_shapes: Any, names: Sequence[str]) -> Table:
    """See `Dataset.from_arrays`."""
    if len(boxes) != len(labels) or not len(boxes):
        raise ValueError(
            "expected boxes and labels for each image, and at least one image; "
            f"got {len(boxes)} and {len(labels)}"
        )
    parts = [_image(k, *pair) for k, pair in enumerate(zip(boxes, labels, strict=True))]
    xyxy, classes = map(np.concatenate, zip(*parts, strict=True))
    images, numbers = numbered_within([len(own) for _, own in parts])
    is_valid = xyxy.any(axis=1)
    named = [label for label, name in enumerate(names, 1) if name]
    for wrong, problem in (
        (~np.isfinite(xyxy).all(axis=1), "is not finite"),
        ((xyxy[:, 2:] < xyxy[:, :2]).any(axis=1), "is not xyxy: x1, y1, x2, y2"),
        (~np.isin(classes, named), f"has no class: labels are 1..{len(names)}"),
    ):
        for row in np.flatnonzero(wrong & is_valid)[:1]:
            box = f"{xyxy[row].tolist()} with label {classes[row]:g}"
            raise ValueError(f"image {images[row]}, row {numbers[row] - 1}: {box} {problem}")

    ids = [str(image) for image in range(len(parts))]
    return Table(
        folder=Path("arrays"),
        sources=[],
        ids=ids,
        original_ids=list(range(len(ids))),
        files=[f"image {image}" for image in ids],
        pictures=[Picture((), image, "") for image in ids],
        sizes=_sizes(image_shapes, len(ids)),
        rows=Rows.of(images[is_valid], numbers[is_valid], classes[is_valid] - 1, xyxy[is_valid]),
        names=list(names),
    )


def _image(image: int, boxes: Any, labels: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    boxes, labels = to_numpy(boxes, "boxes"), to_numpy(labels, "labels")
    if labels.ndim != 1 or boxes.shape not in ((len(labels), 4), (0,) * (not labels.size)):
        raise ValueError(
            f"image {image}: expected boxes (G, 4) and labels (G,), "
            f"got {boxes.shape} and {labels.shape}"
        )
    return boxes.astype(float).reshape(-1, 4), labels.astype(float)


def _sizes(image_shapes: Any, count: int) -> NDArray[np.int32]:
    shapes = to_numpy(image_shapes, "image_shapes")
    if shapes.shape not in ((2,), (3,), (count, 2), (count, 3)):
        raise ValueError(
            f"image_shapes must be one (height, width) or one for each of {count} images, "
            f"got shape {shapes.shape}"
        )
    if shapes.shape[-1] == 3 and (shapes[..., 2] > shapes[..., 0]).any():
        raise ValueError("image_shapes seems channels-first: pass (height, width)")
    sizes = np.broadcast_to(shapes[..., 1::-1], (count, 2))
    if not ((sizes >= 1) & (sizes <= MAX_SIDE) & (sizes == np.floor(sizes))).all():
        raise ValueError("image_shapes must be whole numbers above 0")
    return sizes.astype(np.int32)
