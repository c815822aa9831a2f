"""A batch's ground truth as every assigner wants it, and the steps that they share."""

from typing import Any, NamedTuple

from ..._arrays import Adapter, Array
from ..._core import formulas
from ..._core.formulas import Box
from ..protocol import IGNORED_LABEL, IGNORED_MATCH, Batch
from ._inputs import padded

Arrays = tuple[Array, ...]


class Truth(NamedTuple):
    """Rows that do not count are zeros. So is one more at the end, which makes G at least 1."""

    boxes: Array  # (B, G, 4) float32
    labels: Array  # (B, G) int32


def truth_of(library: Adapter, batch: Batch, classes: Any = formulas.LABEL_LIMIT) -> Truth:
    xp, boxes = library.xp, as_constant(library, batch.boxes)
    counts = formulas.is_valid_gt(library.coordinates(boxes), batch.labels)
    labels = xp.astype(xp.where(counts, batch.labels, 0), xp.int32)
    counts = counts & (labels <= classes)
    return Truth(
        padded(library, xp.where(counts[..., None], boxes, 0.0), 1),
        padded(library, xp.where(counts, labels, 0), 1),
    )


def as_constant(library: Adapter, x: Array) -> Array:
    """In float32, with no gradient."""
    return library.xp.astype(library.stop_gradient(x), library.xp.float32)


def per_image(library: Adapter, like: Array, width: Any, value: float) -> Array:
    """(B, width) of one number, in int32 or float32."""
    dtype = library.xp.int32 if isinstance(value, int) else library.xp.float32
    return library.full((library.shape(like)[0], width), value, dtype, like)


def argmax(xp: Any, x: Array) -> Array:
    """The (B, 1) first places of the highest of (B, M) numbers."""
    return xp.astype(xp.argmax(x, axis=1), xp.int32)[:, None]


def first_true(library: Adapter, mask: Array) -> Array:
    """The (B, 1) first true places, or else the last. XLA's `argmax` takes five times as long."""
    xp, count = library.xp, library.shape(mask)[1]
    return xp.min(xp.where(mask, library.arange(count, mask), count - 1), axis=1, keepdims=True)


def next_row(library: Adapter, waiting: Array) -> tuple[Array, Array]:
    """Each image's first waiting row as (B, 1), or else its spare one, and who waits after that."""
    row = first_true(library, waiting)
    return row, waiting & (library.arange(library.shape(waiting)[1], waiting) != row)


def in_regions(library: Adapter, anchors: Box, regions: Array, is_ignored: Array) -> Array:
    """The (B, A) mask, with the anchors that lie mostly inside one of (B, R, 4) regions too."""
    regions = padded(library, regions, 1)

    def visit(waiting: Array, is_ignored: Array) -> tuple[Array, Array]:
        row, waiting = next_row(library, waiting)
        region = library.coordinates(library.take(regions, row))
        return waiting, is_ignored | formulas.is_mostly_inside(library.xp, anchors, region)

    waiting = formulas.is_valid_box(library.coordinates(regions))
    return library.loop(lambda waiting, _: waiting, visit, (waiting, is_ignored))[1]


def matched(library: Adapter, truth: Truth, matches: Array) -> tuple[Array, Array]:
    """The (B, A) labels and (B, A, 4) boxes that matches stand for."""
    xp = library.xp
    rows = xp.where(matches >= 0, matches, library.shape(truth.labels)[1] - 1)
    labels = library.take(truth.labels, rows)
    labels = xp.where(matches == IGNORED_MATCH, IGNORED_LABEL, labels)
    return labels, library.take(truth.boxes, rows)
