"""Assignment and mining on tensors that are being traced, and so have no values yet."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from .._arrays import Array, Framework, library_of
from .._core.arguments import require_same_rows
from .elementwise import admit


def assign(
    assigner: Callable[..., Sequence[Array]],
    anchor_count: int,
    traced: Array,
    boxes: Any,
    labels: Any,
    regions: Any,
) -> Sequence[Array]:
    """Have the graph of `traced` call `assigner` each time that it runs, if it can."""
    return cast(Framework, library_of(traced)).call_with_values(
        lambda boxes, labels, regions: assigner(boxes, labels, ignore_regions=regions),
        [((anchor_count,), "int32"), ((anchor_count, 4), "float32"), ((anchor_count,), "int32")],
        boxes,
        labels,
        regions,
    )


def mine(losses: Array, labels: Array, ratio: float, at_least: int) -> Array:
    """Mining in the framework's own ops.

    A call to the kernels would be quicker, but would fail once Keras turns XLA on for a GPU.
    """
    lead = losses if library_of(losses).is_symbolic(losses) else labels
    library = cast(Framework, library_of(lead))
    losses = library.convert(admit(library, losses, "losses"), lead)
    labels = library.convert(admit(library, labels, "positive_mask"), lead)
    require_same_rows(tuple(losses.shape), tuple(labels.shape))
    return library.stage(_mine, losses, labels, ratio=ratio, at_least=at_least)


def _mine(library: Framework, losses: Array, labels: Array, ratio: float, at_least: int) -> Array:
    xp = library.namespace(losses)
    if library.dtype_name(labels) == "bool":
        positive, negative = labels, ~labels
    else:
        positive, negative = labels > 0, labels == 0

    positives, negatives = (xp.astype(xp.count(mask), "float64") for mask in (positive, negative))
    wanted = xp.maximum(float(at_least), unfused(xp, positives * ratio) + 1e-6)
    quota = xp.astype(xp.minimum(wanted, negatives), "int32")

    keys = _rank_keys(library, losses, negative)
    cut = library.kth_largest(keys, quota)
    reaching = keys >= cut

    def break_ties() -> Array:
        above, tied = keys > cut, keys == cut
        return above | (tied & (xp.running_count(tied) <= quota - xp.count(above)))

    return positive | library.shortcut(xp.count(reaching) == quota, lambda: reaching, break_ties)


def _rank_keys(library: Framework, losses: Array, negative: Array) -> Array:
    """Integers that order as the negatives' losses rank, and the least integer for the others.

    Only bits are compared, since a compiler may assume that there is no NaN.
    """
    xp = library.namespace(losses)
    size = 64 if library.dtype_name(losses).endswith(("64", "int32")) else 32
    floats, integers = f"float{size}", f"int{size}"
    limits, infinity = np.iinfo(integers), np.array(np.inf, floats).view(integers).item()

    bits = xp.bitcast(xp.astype(losses, floats), integers)
    magnitude = xp.where(bits < 0, bits - limits.min, bits)
    keys = xp.where(magnitude > infinity, limits.max, xp.where(bits < 0, -magnitude, magnitude))
    return xp.where(negative, keys, limits.min)


def unfused(xp: Any, product: Array) -> Array:
    """`product`, hidden from a compiler that would fuse it into a sum and skip its rounding."""
    return xp.where(product == product, product, np.nan)
