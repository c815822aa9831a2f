"""One image, a padded batch or a ragged list, as the padded batch that backends take."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays import Array, get_array_module, gpu, library_of, to_plain
from .._core.arguments import contiguous, require_indexable
from .route import Route


def is_ragged(boxes: Any) -> bool:
    """Whether `boxes` is a list of images, and not an array or one image's list of rows."""
    if not isinstance(boxes, list | tuple) or not boxes:
        return False
    first = boxes[0]
    if isinstance(first, list | tuple):
        return not first or isinstance(first[0], list | tuple) or np.ndim(first[0]) > 0
    shape = tuple((first if hasattr(first, "shape") else to_plain(first, "boxes")).shape)
    return len(shape) > 1 or shape == (0,)


def gather_boxes(route: Route, boxes: Any, name: str) -> tuple[Array, list[int] | None]:
    """Float32 (G, 4) or (B, G, 4) boxes, and each image's count if they came as a list."""
    boxes = library_of(boxes).as_list(boxes)
    if not is_ragged(boxes):
        return contiguous(_take_boxes(route, boxes, name), np.float32), None
    images = [_take_boxes(route, item, f"{name}[{i}]") for i, item in enumerate(boxes)]
    for index, image in enumerate(images):
        if image.ndim != 2:
            raise ValueError(f"{name}[{index}] must have shape (G, 4), got {image.shape}")
    counts = [len(image) for image in images]
    return contiguous(_pad(route, images, counts), np.float32), counts


def _take_boxes(route: Route, boxes: Any, name: str) -> Array:
    array = route.take(boxes, name)
    if array.shape == (0,):
        return array.reshape(0, 4)
    if array.ndim not in (2, 3) or array.shape[-1] != 4:
        raise ValueError(
            f"{name} must have shape (G, 4) or (B, G, 4), or be a list of (G, 4) arrays, "
            f"got {array.shape}"
        )
    require_indexable(max(array.size // 4, len(array)), name)
    return array


def gather_labels(route: Route, labels: Any, boxes: Array, counts: list[int] | None) -> Array:
    """An int32 label for each row of `boxes`. One that int32 cannot hold becomes 0."""
    if labels is None:
        return get_array_module(boxes).ones(boxes.shape[:-1], np.int32)
    labels = library_of(labels).as_list(labels)
    if counts is not None and isinstance(labels, list | tuple):
        images = [route.take(item, f"labels[{i}]") for i, item in enumerate(labels)]
        if len(images) != len(counts):
            raise ValueError(f"boxes has {len(counts)} images, but labels has {len(images)}")
        for index, (image, count) in enumerate(zip(images, counts, strict=True)):
            if image.shape != (count,):
                raise ValueError(f"labels[{index}] must have shape {(count,)}, got {image.shape}")
        given = _pad(route, images, counts)
    else:
        given = route.take(labels, "labels")
        if given.shape != boxes.shape[:-1]:
            raise ValueError(
                f"labels must have shape {boxes.shape[:-1]}, one for each box, got {given.shape}"
            )
    narrow = contiguous(given, np.int32)
    if given.dtype != np.int32:
        narrow *= narrow == given
    return narrow


def gather_regions(route: Route, regions: Any, boxes: Array) -> Array:
    """Ignore regions for the same images as `boxes`."""
    array, _ = gather_boxes(route, regions, "ignore_regions")
    if array.shape[:-2] != boxes.shape[:-2]:
        wanted = "(R, 4)" if boxes.ndim == 2 else f"({len(boxes)}, R, 4)"
        raise ValueError(f"ignore_regions must have shape {wanted}, like boxes, got {array.shape}")
    return array


def _pad(route: Route, images: Sequence[Array], counts: list[int]) -> Array:
    xp = get_array_module(images[0])
    rows, width = xp.concatenate(images), max(counts)
    padded = xp.zeros((len(counts) * width, *rows.shape[1:]), rows.dtype)
    places = np.flatnonzero(np.arange(width) < np.array(counts)[:, None])
    padded[gpu.move(places, route.source)] = rows
    return padded.reshape(len(counts), width, *rows.shape[1:])
