"""From a raw table to boxes that are safe to train on, with a report of every change."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._messages import Hint, counted
from ._report import Finding
from ._table import Table

_ROUNDING = 1e-5  # A box that passes the border by this share of the side is clipped unreported.


def repair(table: Table, labels: NDArray[np.int32], difficult: str) -> tuple[NDArray[Any], ...]:
    """Each row's clipped and normalized box, whether it is trained on, and whether it is an ignore
    region. The table's report gets what that changed."""
    rows, report = table.rows, table.report
    shares = rows.xyxy - table.origin
    if table.sizes is not None:
        shares /= np.tile(table.sizes, 2).take(rows.images, axis=0)
    crossing = ((shares < -_ROUNDING) | (shares > 1 + _ROUNDING)).any(axis=1)
    boxes = shares.clip(0, 1, out=shares).astype(np.float32)

    known = labels > 0
    # Judged in float32, so that no box that is kept here looks like padding later.
    has_area = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
    kept = known & has_area & np.isfinite(rows.xyxy).all(axis=1)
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
    if table.origin and (count := int((known & (rows.xyxy == 0).any(axis=1)).sum())):
        report.starting_at_zero = count
        cause = f"A coordinate is 0 in {counted(count, 'box')}, but VOC counts from 1"
        report.hints.append(Hint(cause + ". If your tool counts from 0, pass {}", "origin", 0))
    return boxes, trained, (kept & rows.crowd) | (set_aside & (difficult == "ignore"))


def _located(table: Table, chosen: NDArray[np.bool_]) -> list[Finding]:
    rows = table.rows.take(chosen)
    frames = (
        ["normalized units"] * len(rows.images)
        if table.sizes is None
        else [f"{width} x {height}" for width, height in table.sizes[rows.images].tolist()]
    )
    columns = (column.tolist() for column in (rows.images, rows.numbers, rows.classes, rows.xyxy))
    return [
        Finding(table.files[image], number, f"{table.names[name]!r} {_described(box, frame)}")
        for image, number, name, box, frame in zip(*columns, frames, strict=True)
    ]


def _described(box: list[float], frame: str) -> str:
    x1, y1, x2, y2 = box
    if not math.isfinite(x2 + y2):
        return "without a box of four finite numbers"
    if x2 < x1 or y2 < y1:
        return f"at {x1:g}, {y1:g} has a negative size: width {x2 - x1:g}, height {y2 - y1:g}"
    return f"at {x1:g}, {y1:g}, {x2:g}, {y2:g} in {frame}"
