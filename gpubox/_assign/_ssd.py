"""SSD's encoding step as one call."""

from typing import Any

import numpy as np

from .._arrays import (
    Array,
    aligned_empty,
    leading_array,
    library_of,
    no_autograph,
    no_compilers,
    to_numpy,
    to_plain,
)
from .._core.arguments import number
from .._core.types import AnchorForce, ArrayLike, ArrayT, BackendName
from .._dispatch.batch import is_ragged
from ._assigner import Assigner

_last: tuple[object, Array, Assigner] | None = None  # Settings, anchors, and what they made.


@no_autograph
def ssd_bboxes_encode(
    gt_boxes: ArrayLike[ArrayT],
    anchors: Array,
    matching_threshold: float = 0.5,
    *,
    force: AnchorForce | None = "bipartite",
    backend: BackendName | None = None,
) -> tuple[ArrayT, ArrayT, ArrayT]:
    """Each anchor's `(class_labels, bbox_reg_targets, positive_mask)`, by the rules of `Assigner`.

    >>> anchors = [[0, 0, 10, 10], [10, 0, 20, 10]]
    >>> labels, offsets, positive = gpubox.ssd_bboxes_encode([[11, 0, 20, 10, 15]], anchors)
    >>> labels, positive
    (array([ 0, 15], dtype=int32), array([False,  True]))

    Args:
        gt_boxes: (G, 5), (B, G, 5) or a list of (G, 5): xyxy, then the class id.
        anchors: (A, 4) xyxy. They are compared with the last call's, and prepared anew if they
            differ; an `Assigner` saves that too.
        matching_threshold, force, backend: As an `Assigner`'s `threshold`, `force` and `backend`.
    """
    return _encode(gt_boxes, anchors, matching_threshold, force, backend)


@no_compilers  # A checker cannot carry the type of the arrays through it.
def _encode(gt_boxes: Array, anchors: Array, *settings: Any) -> Any:
    given = library_of(gt_boxes).as_list(gt_boxes)
    lead = leading_array(given)
    library = library_of(leading_array(gt_boxes))
    # NumPy slices and compares in a fraction of the time of a framework's eager ops.
    as_numpy = not library_of(lead).is_symbolic(lead) and library_of(lead).is_on_host(lead)
    if is_ragged(given):
        boxes, classes = zip(*(_split(image, as_numpy) for image in given), strict=True)
    else:
        boxes, classes = _split(given, as_numpy)
    targets: Any = _assigner_for(anchors, *settings)(boxes, classes)
    labels, offsets, _ = targets
    if not as_numpy or not isinstance(labels, np.ndarray):
        return labels, offsets, labels > 0
    positive = np.greater(labels, 0, out=aligned_empty(labels.shape, bool))
    return library.wrap(labels), library.wrap(offsets), library.wrap(positive)


def _split(rows: Any, as_numpy: bool) -> tuple[Any, Any]:
    if as_numpy or not library_of(rows).owns(rows):
        rows = to_plain(rows, "gt_boxes")
        rows = rows.reshape(0, 5) if rows.shape == (0,) else rows
    if len(rows.shape) not in (2, 3) or rows.shape[-1] not in (5, None):
        raise ValueError(
            "gt_boxes must have shape (G, 5) or (B, G, 5), xyxy and then the class id, "
            f"got {tuple(rows.shape)}"
        )
    return rows[..., :4], rows[..., 4]


def _assigner_for(
    anchors: Array, threshold: float, force: AnchorForce | None, backend: BackendName | None
) -> Assigner:
    global _last
    anchors, last = to_numpy(anchors, "anchors"), _last
    settings = number(threshold, "matching_threshold"), force, backend
    if last and last[0] == settings and _same(anchors, last[1]):
        return last[2]
    assign = Assigner(anchors, threshold=threshold, force=force, backend=backend)
    assign._operation.checks.remembers = False  # The next call may be anyone's.
    _last = settings, anchors.copy(), assign
    return assign


def _same(a: Array, b: Array) -> bool:
    return a.shape == b.shape and a.dtype == b.dtype and bool((a == b).all())
