"""Non-maximum suppression."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._arrays import Adapter, Array, gpu, no_autograph
from .._backends import portable
from .._backends.protocol import Batch
from .._core.arguments import (
    FLOAT32,
    INT64,
    contiguous,
    iou_above,
    number,
    require_indexable,
    same_shape,
)
from .._core.ranking import rankable
from .._core.types import ArrayLike, ArrayT, BackendName
from .._dispatch.batch import GroundTruth
from .._dispatch.call import call
from .._dispatch.checks import Checks, Verdict, faults
from .._dispatch.operation import Operation, Spec
from .._dispatch.route import Route

_CHECKS = Checks(faults.malformed(), is_batched=False)


@no_autograph
def nms(
    boxes: ArrayLike[ArrayT],
    scores: Array,
    iou_threshold: float,
    *,
    labels: Array = None,
    backend: BackendName | None = None,
) -> ArrayT:
    """The int64 indices of the boxes that survive suppression, by falling score.

    A box is dropped when its IoU with a better box that was kept is over `iou_threshold`. It
    synchronizes with a GPU, for the length of the result.

    >>> gpubox.nms([[0, 0, 10, 10], [1, 0, 11, 10], [20, 0, 30, 10]], [0.8, 0.9, 0.3], 0.5)
    array([1, 2])

    Args:
        boxes: (N, 4) xyxy.
        scores: (N,). They rank as losses do in `hard_negative_mining`.
        labels: (N,), to suppress each class alone.
        backend: As for an `Assigner`.
    """
    threshold = number(iou_threshold, "iou_threshold")
    return call(Suppression(threshold, backend), boxes, scores, labels)[0]


@dataclass(slots=True)
class Suppression(Operation):
    iou_threshold: float
    backend: str | None

    name = "nms"
    arguments = "boxes", "scores", "labels"
    optional = ("labels",)
    poison = (-1,)
    has_varying_length = synchronizes = True

    def check_shapes(self, boxes: Any, scores: Any, labels: Any) -> None:
        if boxes.shape != (0,) and not same_shape(boxes.shape[1:], (4,)):
            raise ValueError(f"boxes must have shape (N, 4), got {boxes.shape}")
        shape = boxes.shape[:1]
        require_indexable(shape[0] or 0, "boxes")
        for name, values in ("scores", scores), ("labels", labels):
            if values is not None and not same_shape(values.shape, shape):
                raise ValueError(
                    f"{name} must have shape {shape}, one for each box, got {values.shape}"
                )

    def results(self, boxes: Any, scores: Any, labels: Any) -> Sequence[Spec]:
        return [(boxes.shape[:1], INT64)]

    def run(
        self, route: Route, results: Sequence[Array], boxes: Array, scores: Array, labels: Array
    ) -> int:
        given = Batch(boxes)
        labels = None if labels is None else contiguous(labels, labels.dtype)
        near = contiguous(boxes, FLOAT32)
        boxes, scores, labels = route.to_backend(near, rankable(scores), labels)
        count = route.backend.nms(boxes, scores, labels, iou_above(self.iou_threshold), results[0])
        if route.input_device is not None and not isinstance(count, int):
            count = gpu.start_download(count)  # The checks synchronize for both.
        _CHECKS.run(route, GroundTruth(Batch(boxes[None]), Batch(near[None]), given))
        return int(count)

    def portable(
        self, library: Adapter, boxes: Array, scores: Array, labels: Array
    ) -> Sequence[Array]:
        boxes = library.xp.reshape(boxes, (library.shape(scores)[0], 4))
        kept, count = portable.nms(library, boxes, scores, labels, iou_above(self.iou_threshold))
        return [library.first_indices(kept, count)]

    def judge(self, library: Adapter, boxes: Array, scores: Array, labels: Array) -> Verdict:
        return _CHECKS.judge(
            library, Batch(library.xp.reshape(boxes, (1, library.shape(scores)[0], 4)))
        )
