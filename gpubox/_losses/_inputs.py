"""What the losses ask of a network's outputs and of labels."""

from typing import Any

import numpy as np

from .._arrays import Adapter, Array, library_of, to_numpy
from .._core.arguments import INT32, INT64, contiguous, is_half, require_indexable, same_shape
from .._core.losses import is_no_target
from .._core.ranking import ranking_dtype
from .._core.units import locate
from .._dispatch.checks import Verdict


def check_logits_and_labels(logits: Any, labels: Any, has_background: bool) -> None:
    shape, columns = tuple(logits.shape), "1 + C" if has_background else "C"
    if len(shape) < 2 or not same_shape(shape[:-1], tuple(labels.shape)):
        raise ValueError(
            f"logits must have shape (B, A, {columns}) and labels (B, A), with the classes last "
            f"and no one-hot targets, got {shape} and {tuple(labels.shape)}"
        )
    if "float" in str(labels.dtype):
        raise TypeError(f"labels must be integers, got dtype {labels.dtype}")
    if shape[-1] is not None:
        if shape[-1] <= int(has_background):
            raise ValueError(f"logits must have shape (B, A, {columns}) with a class, got {shape}")
        require_indexable(shape[-1], "classes")


def gradient_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which outputs are read and get their gradient: for floats, their own."""
    return dtype if is_half(dtype) else ranking_dtype(dtype)


def as_rows(outputs: Array) -> Array:
    """(..., C) outputs as `Rows`. A slice of a wider head's output stays where it lies."""
    dtype, width = gradient_dtype(outputs.dtype), outputs.shape[-1]
    if outputs.dtype == dtype and not outputs.flags.c_contiguous:
        outputs = outputs.reshape(-1, width)  # A copy, where no one stride leads from row to row.
        stride, step = outputs.strides
        has_gaps = len(outputs) > 1 and stride > width * dtype.itemsize
        is_aligned = type(outputs) is not np.ndarray or outputs.flags.aligned
        if has_gaps and is_aligned and (step == dtype.itemsize or width == 1):
            return outputs
    return contiguous(outputs, dtype).reshape(-1, width)


def as_labels(labels: Array, classes: int) -> Array:
    """Flat int32 or int64. Those on a GPU stay unchecked, as finding out would synchronize."""
    if type(labels) is np.ndarray and labels.max() > classes:
        place = tuple(np.argwhere(labels > classes)[0])
        raise ValueError(
            f"labels: {locate(place, 'anchor')}: label {labels[place]} has no column in logits, "
            f"whose last class is label {classes}"
        )
    dtype = INT32 if labels.dtype == INT32 or labels.itemsize < 4 else INT64
    return contiguous(labels, dtype).reshape(-1)


def as_quality(quality: Array, labels: Array, dtype: np.dtype[Any]) -> Array:
    """Flat. On a GPU, a positive's that is no target makes the loss NaN."""
    flat = as_flat(quality, dtype)
    # The extremes are far quicker to find than each positive.
    if type(flat) is np.ndarray and not (flat.min() >= 0 and flat.max() <= 1):
        places = np.argwhere(is_no_target(flat.reshape(labels.shape)) & (labels > 0))
        if len(places):
            place = tuple(places[0])
            raise ValueError(
                f"quality: {locate(place, 'anchor')}: {quality[place]!s} is not within 0..1, "
                "as the target of a sigmoid must be"
            )
    return flat


def judge_targets(
    library: Adapter, labels: Array, classes: Any, quality: Array = None
) -> Verdict | None:
    """Only on the host: anywhere else they make the loss NaN, and nothing synchronizes."""
    if not library_of(labels).is_on_host(labels):
        return None
    on_host = to_numpy(labels)
    is_wrong = on_host > int(classes)
    if quality is not None:
        is_wrong |= is_no_target(to_numpy(quality)) & (on_host > 0)
    return Verdict(is_wrong.any(), None)


def as_flat(values: Array, dtype: np.dtype[Any]) -> Array:
    return None if values is None else contiguous(values, dtype).reshape(-1)
