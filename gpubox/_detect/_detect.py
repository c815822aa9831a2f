"""A network's outputs as detections."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .._arrays import Array, gpu, in_torch_compile, no_autograph
from .._backends.protocol import DetectRule
from .._boxes import decode_boxes
from .._core import outputs
from .._core.arguments import (
    FLOAT32,
    INT32,
    check_variances,
    contiguous,
    height_and_width,
    iou_above,
    number,
    readable_floats,
    require_indexable,
    whole_number,
)
from .._core.formulas import Box
from .._core.ranking import ranking_dtype
from .._core.results import Detections
from .._core.units import Units, require_float32_precision
from .._dispatch.anchors import PreparedAnchors
from .._dispatch.call import call
from .._dispatch.operation import Operation, Spec
from .._dispatch.route import Route

MAX_DETECTIONS = 1_000_000  # Results are padded to this many rows an image, at 24 bytes each.


@no_autograph
def detect(
    boxes: Array,
    scores: Array,
    anchors: Any = None,
    *,
    variances: Sequence[float] = (1, 1, 1, 1),
    background: bool | Literal["last"] | None = None,
    clip: Sequence[float] | None = None,
    score_threshold: float = 0.01,
    iou_threshold: float = 0.45,
    top_k: int | None = None,
    max_detections: int = 200,
    backend: str | None = None,
    check: bool = True,
) -> Detections:
    """A network's outputs as each image's best detections, in the library of `boxes`.

    Scores over `score_threshold` are taken from the highest down, by class and then by anchor among
    equals. Each one's box is decoded and clipped, and kept unless it overlaps a kept box of its
    class by more than `iou_threshold`.

    >>> found = gpubox.detect([[0, 0, 10, 10], [1, 0, 11, 10]], [[0.7], [0.9]], background=False)
    >>> found.counts, found.boxes[0]
    (array(1, dtype=int32), array([ 1.,  0., 11., 10.], dtype=float32))

    Args:
        boxes: (B, A, 4), or (A, 4) for one image: corners, or offsets if `anchors` are given.
        scores: (B, A, C) or (A, C) probabilities, not logits.
        anchors, variances: What offsets are decoded with. `Assigner.detect` keeps them prepared.
        background: True if column 0 is background, False if it is the first class, as with
            sigmoid scores. By default, rows must sum to 1, and column 0 is background.
        clip: (height, width) to clip boxes to, in their units: (1, 1) for 0..1.
        top_k: Look at no more than this many scores of a class.
        check: Refuse values that are not finite or not probabilities, and a detection that is
            inverted. It waits once for a GPU.
    """
    if anchors is not None and not isinstance(anchors, PreparedAnchors):
        if in_torch_compile():  # A graph can hold only anchors that were prepared before.
            boxes, anchors = decode_boxes(boxes, anchors, variances), None
        else:
            anchors = PreparedAnchors(anchors)
    if clip is not None:
        clip = height_and_width(clip, "clip")
        if anchors is not None:
            anchors.units.require_size(max(clip), "clip")
    max_detections = whole_number(max_detections, "max_detections", 1)
    if max_detections > MAX_DETECTIONS:
        raise ValueError(
            f"{max_detections:,} detections are too many: the limit of max_detections is "
            f"{MAX_DETECTIONS:,}, as results are padded to that length"
        )
    detection = Detection(
        anchors,
        check_variances(variances),
        background if background in (None, "last") else bool(background),
        clip,
        number(score_threshold, "score_threshold"),
        number(iou_threshold, "iou_threshold"),
        None if top_k is None else whole_number(top_k, "top_k", 1),
        max_detections,
        backend,
        bool(check),
    )
    return Detections(*call(detection, boxes, scores))


@dataclass(slots=True)
class Detection(Operation):
    anchors: PreparedAnchors | None
    variances: Box
    background: bool | Literal["last"] | None
    clip: Sequence[float] | None
    score_threshold: float
    iou_threshold: float
    top_k: int | None
    max_detections: int
    backend: str | None
    check: bool

    arguments = "boxes", "scores"

    @property
    def _box_name(self) -> str:
        return "boxes" if self.anchors is None else "offsets"

    def take(self, route: Route, boxes: Any, scores: Any) -> Sequence[Array]:
        return route.take(boxes, self._box_name), route.take(scores, "scores")

    def check_shapes(self, boxes: Any, scores: Any) -> None:
        name, shape = self._box_name, boxes.shape
        is_batch = len(shape) in (2, 3) and shape[-1] == 4
        if not is_batch or (self.anchors is not None and shape[-2] != self.anchors.count):
            count = "A" if self.anchors is None else self.anchors.count
            raise ValueError(f"{name} must have shape (B, {count}, 4) or ({count}, 4), got {shape}")
        if scores.shape[:-1] != shape[:-1]:
            wanted = ", ".join(map(str, shape[:-1]))
            raise ValueError(
                f"scores must have shape ({wanted}, C), like {name}, got {scores.shape}"
            )
        if scores.shape[-1] <= int(self.background is not False):
            raise ValueError(
                f"scores of shape {scores.shape} hold no class. If column 0 is one, pass "
                "background=False"
            )
        require_indexable((shape[-2] + 32) * scores.shape[-1], "scores in an image")
        require_indexable(math.prod(shape[:-2]) * scores.shape[-1], "score columns in a batch")

    def results(self, boxes: Any, scores: Any) -> Sequence[Spec]:
        rows = *boxes.shape[:-2], self.max_detections
        return [
            ((*rows, 4), FLOAT32),
            (rows, ranking_dtype(scores.dtype)),
            (rows, INT32),
            (rows[:-1], INT32),
        ]

    def run(self, route: Route, results: Sequence[Array], boxes: Array, scores: Array) -> None:
        if boxes.ndim == 2:
            boxes, scores, results = boxes[None], scores[None], [part[None] for part in results]
        if not boxes.size:
            for part in results:
                part[...] = 0
            return
        if self.check and self.anchors is None and type(boxes) is np.ndarray:
            self._check_corners(boxes)
        dtype = results[1].dtype
        boxes, scores = route.to_backend(contiguous(boxes, FLOAT32), readable_floats(scores, dtype))
        height, width = self.clip or (math.inf, math.inf)
        start = 0.0 if self.clip else -math.inf
        rule = DetectRule(
            first_class=int(self.background in (None, True)),
            classes=scores.shape[-1] - int(self.background is not False),
            score_above=float(dtype.type(self.score_threshold)),
            iou_above=iou_above(self.iou_threshold),
            top_k=min(self.top_k or boxes.shape[1], boxes.shape[1]),
            window=(start, start, width, height),
            variances=self.variances,
            sums_rows=self.check and self.background is None,
        )
        anchors = None if self.anchors is None else self.anchors.beside(boxes)
        is_faulty = route.backend.detect(anchors, rule, boxes, scores, results)
        if self.check and is_faulty:
            self._explain(gpu.move(scores, None).astype(dtype))

    def _check_corners(self, boxes: Array) -> None:
        require_float32_precision(boxes, "boxes")
        if self.clip:
            # A detector gives wild boxes too, so the typical far corner tells the units.
            sample = boxes[0, :: 1 + boxes.shape[1] // 64].astype(np.float32)
            reach = float(np.median(np.maximum(sample[:, 2], sample[:, 3])))
            Units.of_reach(reach, "boxes").require_size(max(self.clip), "clip")

    def _explain(self, scores: Array) -> None:
        if (is_misread := outputs.is_misread(scores)).any():
            place = np.unravel_index(is_misread.argmax(), scores.shape)
            raise ValueError(
                f"scores: image {place[0]}, anchor {place[1]}: {scores[place]!s} "
                + outputs.NOT_A_PROBABILITY
            )
        sums = np.nan_to_num(scores.sum(axis=-1), nan=1, posinf=1, neginf=1)
        image, anchor = np.unravel_index(abs(sums - 1).argmax(), sums.shape)
        raise ValueError(
            f"scores: image {image}, anchor {anchor} sums to {sums[image, anchor]:.3g}, so these "
            "are not from a softmax. Say what column 0 is: background=False if it is the first "
            "class, as with sigmoid scores, or background=True if it is to be passed over"
        )
