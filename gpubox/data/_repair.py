"""From a raw table to boxes that are safe to train on, with a report of every change."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._messages import Hint, counted
from ._report import Finding
from ._table import Table

_ROUNDING = 1e-5  # A box that passes the border by this share of the side is clipped unreported.


class Repaired(NamedTuple):
    """An entry for each row of the table."""

    boxes: NDArray[np.float32]  # clipped, in 0..1
    trained: NDArray[np.bool_]
    ignored: NDArray[np.bool_]


def repair(table: Table, labels: NDArray[np.int32], difficult: str) -> Repaired:
    """Clip and normalise all objects at once, and note in the table's report what that changed."""
    rows, report = table.rows, table.report
    shares = rows.corners - table.origin
    if table.sizes is not None:
        shares /= np.tile(table.sizes, 2).take(rows.images, axis=0)
    crossing = in_any_corner((shares < -_ROUNDING) | (shares > 1 + _ROUNDING))
    boxes = shares.clip(0, 1, out=shares).astype(np.float32)

    known = labels > 0
    # Judged in float32, so that no box that is kept here looks like padding later.
    has_area = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    kept = known & has_area & ~in_any_corner(~np.isfinite(rows.corners))
    set_aside = kept & rows.difficult & (difficult != "keep")
    trained = kept & ~set_aside & ~rows.crowd

    report.skipped += _located(table, ~known)
    report.dropped += _located(table, known & ~kept)
    report.clipped += _located(table, kept & crossing)
    report.difficult += _located(table, set_aside)
    had, has = (
        np.bincount(rows.images[c], minlength=len(table.ids)) for c in (~rows.crowd, trained)
    )
    report.emptied += [
        Finding(table.files[image], None, f"had {counted(had[image], 'object')}")
        for image in np.flatnonzero((had > 0) & (has == 0)).tolist()
    ]
    if table.origin and (count := int((known & in_any_corner(rows.corners == 0)).sum())):
        report.starting_at_zero = count
        cause = f"A coordinate is 0 in {counted(count, 'box')}, but VOC counts from 1"
        report.hints.append(Hint(cause + ". If your tool counts from 0, pass {}", "origin", 0))
    return Repaired(boxes, trained, (kept & rows.crowd) | (set_aside & (difficult == "ignore")))


def in_any_corner(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """`flags.any(axis=1)` of `(N, 4)`, many times as fast."""
    return flags[:, 0] | flags[:, 1] | flags[:, 2] | flags[:, 3]


def _located(table: Table, chosen: NDArray[np.bool_]) -> list[Finding]:
    rows = table.rows.take(np.flatnonzero(chosen))
    frames = (
        ["0..1"] * len(rows.images)
        if table.sizes is None
        else [f"{width} x {height}" for width, height in table.sizes[rows.images].tolist()]
    )
    columns = (
        column.tolist() for column in (rows.images, rows.numbers, rows.classes, rows.corners)
    )
    return [
        Finding(
            table.files[image],
            number,
            f"{table.names[name]!r} at {x1:g}, {y1:g}, {x2:g}, {y2:g} in {frame}"
            if math.isfinite(x2 + y2)
            else f"{table.names[name]!r} without a box of four finite numbers",
        )
        for image, number, name, (x1, y1, x2, y2), frame in zip(*columns, frames, strict=True)
    ]
