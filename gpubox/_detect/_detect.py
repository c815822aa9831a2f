"""A network's outputs as detections."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypedDict

import numpy as np

from .._arrays import Adapter, Array, gpu, in_torch_compile, library_of, no_autograph
from .._backends import portable
from .._backends.protocol import Batch, DetectRule, Outputs
from .._boxes import decode_boxes
from .._core.arguments import (
    FLOAT32,
    FLOAT64,
    INDEX_LIMIT,
    INT32,
    check_variances,
    contiguous,
    height_and_width,
    iou_above,
    known_size,
    number,
    one_of,
    readable_floats,
    require_indexable,
    same_shape,
    whole_number,
)
from .._core.formulas import UNIT_LIMIT, Box
from .._core.outputs import is_misread, is_misread_sum
from .._core.ranking import ranking_dtype
from .._core.results import Detections
from .._core.types import ArrayLike, ArrayT, BackendName
from .._core.units import require_float32_precision
from .._dispatch.anchors import PreparedAnchors
from .._dispatch.call import call
from .._dispatch.checks import Checks, Verdict, faults
from .._dispatch.operation import Operation, Spec
from .._dispatch.route import Route

MAX_DETECTIONS = 1_000_000  # Results are padded to this many rows an image, at 24 bytes each.
_LEAST_QUERIES = 32


class DetectOptions(TypedDict, total=False):
    """The keywords of `detect` that an `Assigner` does not supply."""

    background: bool | Literal["last"] | None
    clip: Sequence[float] | None
    score_threshold: float
    iou_threshold: float
    top_k: int | None
    max_detections: int


@no_autograph
def detect(
    boxes: ArrayLike[ArrayT],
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
    backend: BackendName | None = None,
    check: bool = True,
) -> Detections[ArrayT]:
    """A network's outputs as each image's best detections, in the library of `boxes`.

    Scores over `score_threshold` are taken from the highest down, by class and then by anchor among
    equals. Each one's box is decoded and clipped, and kept unless it overlaps a kept box of its
    class by more than `iou_threshold`. What is inverted or not finite is dropped.

    >>> found = gpubox.detect([[0, 0, 10, 10], [1, 0, 11, 10]], [[0.7], [0.9]], background=False)
    >>> found.counts, found.boxes[0]
    (array(1, dtype=int32), array([ 1.,  0., 11., 10.], dtype=float32))

    Args:
        boxes: (B, A, 4), or (A, 4) for one image: xyxy, or offsets if `anchors` are given.
        scores: (B, A, C) or (A, C) probabilities, not logits.
        anchors, variances: What offsets are decoded with. `Assigner.detect` keeps them prepared.
        background: True if column 0 is background, "last" if the last column is, as in DETR's
            softmax, and False if none is, as with sigmoid scores. By default, rows must sum to 1,
            and column 0 is background.
        clip: (height, width) to clip boxes to, in their units: (1, 1) if they are normalized.
        top_k: Look at no more than this many scores of a class.
        max_detections: How many rows each image's results have.
        backend: As for an `Assigner`.
        check: Refuse scores that are no probabilities, and boxes that are mostly not xyxy. It
            synchronizes once with a GPU.
    """
    if anchors is not None and not isinstance(anchors, PreparedAnchors):
        # A graph can hold only anchors that were prepared before, and preparing downloads them.
        if in_torch_compile() or library_of(anchors).device(anchors) is not None:
            decoded: Array = decode_boxes(boxes, anchors, variances)
            boxes, anchors = decoded, None
        else:
            anchors = PreparedAnchors(anchors)
    if isinstance(background, str):
        one_of(background, ("last",), "background, if it is no bool,")
    if clip is not None:
        clip = height_and_width(clip, "clip")
        is_in_pixels = max(clip) > UNIT_LIMIT
        if anchors and (anchors.units.normalized if is_in_pixels else anchors.units.pixels):
            raise ValueError(f"clip {faults.size_in_other_units(is_in_pixels, 'anchors')}")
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

    name = "detect"
    arguments = "boxes", "scores"
    takes_one_image = True
    poison = math.nan, math.nan, -1, -1

    @property
    def synchronizes(self) -> bool:
        return self.check

    @property
    def _box_name(self) -> str:
        return "boxes" if self.anchors is None else "offsets"

    def take(self, route: Route, boxes: Any, scores: Any) -> Sequence[Array]:
        return route.take(boxes, self._box_name), route.take(scores, "scores")

    def check_shapes(self, boxes: Any, scores: Any) -> None:
        name, shape = self._box_name, boxes.shape
        is_batch = len(shape) in (2, 3) and shape[-1] in (4, None)
        if not is_batch or (
            self.anchors is not None and shape[-2] not in (self.anchors.count, None)
        ):
            count = "A" if self.anchors is None else self.anchors.count
            raise ValueError(f"{name} must have shape (B, {count}, 4) or ({count}, 4), got {shape}")
        if not same_shape(scores.shape[:-1], shape[:-1]):
            wanted = ", ".join(map(str, shape[:-1]))
            raise ValueError(
                f"scores must have shape ({wanted}, C), like {name}, got {scores.shape}"
            )
        if scores.shape[-1] is None:
            raise ValueError("the number of classes must be known: declare it with tf.ensure_shape")
        if scores.shape[-1] <= int(self.background is not False):
            raise ValueError(
                f"scores of shape {scores.shape} hold no class. If column 0 is one, pass "
                "background=False"
            )
        require_indexable(((shape[-2] or 0) + 32) * scores.shape[-1], "scores in an image")
        require_indexable(known_size(shape[:-2]) * scores.shape[-1], "score columns in a batch")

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
            require_float32_precision(boxes, "boxes")
        dtype = results[1].dtype
        boxes, scores = route.to_backend(contiguous(boxes, FLOAT32), readable_floats(scores, dtype))
        rule, anchors = self._rule(scores.shape[1], scores.shape[2], dtype), None
        if own := self.anchors:
            anchors = route.kept(
                own.copies, "boxes", lambda: gpu.move(own.boxes, route.backend_device)
            )
        finding = route.backend.detect(anchors, rule, boxes, scores, results)
        if self.check:
            checks = self._checks(are_many=boxes.shape[1] >= _LEAST_QUERIES)
            checks.run(route, None, Outputs(boxes, scores, None, finding))

    def portable(self, library: Adapter, boxes: Array, scores: Array) -> Sequence[Array]:
        dtype = FLOAT64 if library.dtype_name(scores) == "float64" else FLOAT32
        rule = self._rule(INDEX_LIMIT, int(scores.shape[-1]), dtype)
        anchors = self.anchors and self.anchors.boxes
        return portable.detect(library, anchors, rule, boxes, scores, self.max_detections)

    def judge(self, library: Adapter, boxes: Array, scores: Array) -> Verdict | None:
        if not self.check:
            return None
        xp = library.xp
        scores = xp.astype(library.stop_gradient(scores), xp.float32)
        finding = xp.any(is_misread(scores))
        if self.background is None:
            finding = finding | xp.any(is_misread_sum(xp.sum(scores, axis=-1)))
        # Only the last column gets a vote, and the count may not be known before the graph runs.
        are_many = xp.any(library.arange(library.shape(boxes)[1], boxes) >= _LEAST_QUERIES - 1)
        outputs = Outputs(boxes, xp.where(are_many, scores[..., -1:], 0.0), None, finding)
        return self._checks(are_many=True).judge(library, Batch(None), outputs)

    def _checks(self, are_many: bool) -> Checks:
        # Most of a DETR's queries say "no object". A few boxes may all be sure of the last class.
        clips_pixels = self.clip and max(self.clip) > UNIT_LIMIT
        return _checks(bool(self.anchors), self.background is None and are_many, clips_pixels)

    def _rule(self, count: int, columns: int, dtype: np.dtype[Any]) -> DetectRule:
        height, width = self.clip or (math.inf, math.inf)
        start = 0.0 if self.clip else -math.inf
        return DetectRule(
            first_class=int(self.background in (None, True)),
            classes=columns - int(self.background is not False),
            score_above=float(dtype.type(self.score_threshold)),
            iou_above=iou_above(self.iou_threshold),
            top_k=min(self.top_k or count, count),
            window=(start, start, width, height),
            variances=self.variances,
            sums_rows=self.check and self.background is None,
        )


@cache
def _checks(are_offsets: bool, may_be_queries: bool, clips_pixels: bool | None) -> Checks:
    return Checks(faults.of_detections(are_offsets, may_be_queries, clips_pixels), "anchor")
