"""Any assigner's ground truth: one image, a padded batch or a list, as a `Batch`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays import Array, get_array_module, library_of, to_plain
from .._backends import named_backend
from .._backends.protocol import Batch
from .._core.arguments import FLOAT32, INT32, INT64, contiguous, require_indexable, same_shape
from .._core.formulas import LABEL_LIMIT
from .route import Route


def is_ragged(boxes: Any) -> bool:
    """Whether `boxes` is a list of images, and not an array or one image's list of rows."""
    if not isinstance(boxes, (list, tuple)) or not boxes:
        return False
    first = boxes[0]
    if isinstance(first, (list, tuple)):
        return not first or isinstance(first[0], (list, tuple)) or np.ndim(first[0]) > 0
    shape = tuple((first if hasattr(first, "shape") else to_plain(first, "boxes")).shape)
    return len(shape) > 1 or shape == (0,)


def take_batch(
    route: Route, boxes: Any, labels: Any, regions: Any = None, sizes: Any = None
) -> tuple[Array, Array, Array, Array]:
    """The arguments as arrays in their own dtypes, with lists padded. None stays None."""
    if type(boxes) is type(labels) and type(boxes).__name__ == "ndarray" and boxes.ndim == 3:
        # The usual call, which has no lists to look into.
        boxes, labels = route.take(boxes, "boxes"), _take_integers(route, labels, "labels")
    else:
        boxes, counts = take_boxes(route, boxes, "boxes")
        labels = None if labels is None else _take_labels(route, labels, counts)
    return (
        boxes,
        labels,
        None if regions is None else take_boxes(route, regions, "ignore_regions")[0],
        None if sizes is None else route.take(sizes, "valid_size"),
    )


def take_boxes(route: Route, boxes: Any, name: str) -> tuple[Array, list[int] | None]:
    """Boxes as one array, and each image's count if they came as a list."""
    boxes = library_of(boxes).as_list(boxes)
    if not isinstance(boxes, (list, tuple)) or not is_ragged(boxes):
        array = route.take(boxes, name)
        return array.reshape(0, 4) if array.ndim == 1 and not array.size else array, None
    images = []
    for index, image in enumerate(_take_each(Route.take, route, boxes, name)):
        shape = image.shape
        if shape[1:] != (4,) and shape != (0,):
            raise ValueError(f"{name}[{index}] must have shape (G, 4), got {shape}")
        images.append(image if len(shape) == 2 else image.reshape(0, 4))
    counts = [len(image) for image in images]
    return _pad(images, counts, name), counts


def _take_labels(route: Route, labels: Any, counts: list[int] | None) -> Array:
    labels = library_of(labels).as_list(labels)
    if counts is None or not isinstance(labels, (list, tuple)):
        return _take_integers(route, labels, "labels")
    if len(labels) != len(counts):
        raise ValueError(f"boxes has {len(counts)} images, but labels has {len(labels)}")
    images = _take_each(_take_integers, route, labels, "labels")
    for index, (image, count) in enumerate(zip(images, counts, strict=True)):
        if image.shape != (count,):
            raise ValueError(f"labels[{index}] must have shape {(count,)}, got {image.shape}")
    return _pad(images, counts, "labels")


def _take_each(take: Callable[..., Array], route: Route, items: Any, name: str) -> list[Array]:
    if route.input_device is not None:  # Usually all are there already, and need no name.
        views = list(map(route.scope.view, items))
        if all(view is not None and view.dtype.kind in "fi" for view in views):
            return views
    return [take(route, item, f"{name}[{index}]") for index, item in enumerate(items)]


def _take_integers(route: Route, labels: Any, name: str) -> Array:
    try:
        return route.take(labels, name)
    except TypeError:
        # Integers beyond 64 bits make an array of objects. They are bad labels like any other.
        objects = np.asarray(labels) if isinstance(labels, (list, tuple, np.ndarray)) else None
        if objects is None or not all(isinstance(label, (int, float)) for label in objects.flat):
            raise
        return route.take(objects.clip(0, LABEL_LIMIT + 1).astype(np.float64), name)


def _pad(images: Sequence[Array], counts: list[int], name: str) -> Array:
    width = max(counts)
    require_indexable(len(counts) * width, name)
    if type(images[0]) is not np.ndarray:
        return named_backend("cuda").pad(images, width)
    rows = np.concatenate(images)
    padded = np.zeros((len(counts), width, *rows.shape[1:]), rows.dtype)
    padded[np.arange(width) < np.array(counts)[:, None]] = rows
    return padded


def check_batch_shapes(boxes: Any, labels: Any, regions: Any = None, sizes: Any = None) -> None:
    shape = boxes.shape
    require_box_batch(shape, "boxes")
    if labels is not None and not same_shape(labels.shape, shape[:-1]):
        raise ValueError(
            f"labels must have shape {shape[:-1]}, one for each box, got {labels.shape}"
        )
    if regions is not None:
        require_box_batch(regions.shape, "ignore_regions")
        if not same_shape(regions.shape[:-2], shape[:-2]):
            wanted = "(R, 4)" if len(shape) == 2 else f"({shape[0]}, R, 4)"
            raise ValueError(
                f"ignore_regions must have shape {wanted}, like boxes, got {regions.shape}"
            )
    if sizes is not None and not same_shape(sizes.shape, (*shape[:-2], 2)):
        raise ValueError(
            f"valid_size must have shape {(*shape[:-2], 2)}, a height and a width for each image, "
            f"got {sizes.shape}"
        )


def require_box_batch(shape: tuple[int, ...], name: str) -> None:
    if len(shape) not in (2, 3) or shape[-1] not in (4, None):
        raise ValueError(
            f"{name} must have shape (G, 4) or (B, G, 4), or be a list of (G, 4) arrays, "
            f"got {shape}"
        )
    require_indexable((shape[0] or 0) * (shape[1] or 1) if len(shape) == 3 else shape[0] or 0, name)


def as_batch(boxes: Array, labels: Array, regions: Array = None, sizes: Array = None) -> Batch:
    """What `take_batch` gave, with a B axis and in the dtypes that backends take."""
    if boxes.ndim == 2:
        boxes, labels, regions, sizes = (
            None if array is None else array[None] for array in (boxes, labels, regions, sizes)
        )
    if labels is None:
        labels = get_array_module(boxes).ones(boxes.shape[:2], INT32)
    return Batch(
        contiguous(boxes, FLOAT32),
        _as_labels(labels),
        None if regions is None else contiguous(regions, FLOAT32),
        None if sizes is None else contiguous(sizes, FLOAT32),
    )


def _as_labels(labels: Array) -> Array:
    """int32, with 0 for a label that it cannot hold. On a GPU, int64 is read where it lies."""
    dtype = labels.dtype
    if dtype == INT32 or (dtype == INT64 and type(labels) is not np.ndarray):
        return contiguous(labels, dtype)
    narrow = contiguous(labels, INT32)
    narrow *= narrow == labels
    return narrow


class GroundTruth(NamedTuple):
    batch: Batch
    """On the backend's device."""
    on_input_device: Batch
    given: Batch
    """In its own dtypes, and for one image without a B axis."""


def ground_truth(route: Route, *arrays: Array) -> GroundTruth:
    """From what `take_batch` gave."""
    batch = near = as_batch(*arrays)
    if route.input_device != route.backend_device:
        batch = as_batch(*route.to_backend(*near))
    return GroundTruth(batch, near, Batch(*arrays))
