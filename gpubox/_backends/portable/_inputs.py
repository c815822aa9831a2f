"""Arguments of any dtype and length, in the form that arithmetic needs."""

from typing import Any

from ..._arrays import Adapter, Array


def widened(library: Adapter, x: Array) -> Array:
    """In float32, unless it is float64."""
    return x if library.dtype_name(x) == "float64" else library.xp.astype(x, library.xp.float32)


def positives_and_negatives(library: Adapter, labels: Array) -> tuple[Array, Array]:
    """The two masks, from labels or from a mask of the positives."""
    if library.dtype_name(labels) == "bool":
        return labels, ~labels
    return labels > 0, labels == 0


def padded(library: Adapter, x: Array, spare: Any) -> Array:
    """(B, M, ...) with `spare` more rows of zeros in each image."""
    images, _, *rest = library.shape(x)
    return library.xp.concat([x, library.full((images, spare, *rest), 0, x.dtype, x)], axis=1)
