"""The assigner of DETR and its successors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Array, gpu, no_autograph
from .._backends.protocol import QueryRule
from .._core import outputs
from .._core.arguments import (
    FLOAT32,
    number,
    one_of,
    readable_floats,
    require_indexable,
    same_shape,
    whole_number,
)
from .._core.results import BoxTargets
from .._core.units import PIXELS_FROM, Units
from .._dispatch.batch import backend_batch, check_batch_shapes, checked_batch, take_batch
from .._dispatch.call import call
from .._dispatch.operands import stack_tensors
from .._dispatch.operation import Operation, Spec
from .._dispatch.route import Route, check_device
from ._base import BaseAssigner
from ._predictions import box_target_specs, leading_argument, require_columns

_UNITS = Units(normalized=True, pixels=False, measured="queries")
_MAX_WEIGHT = 1e6  # Costs stay finite in float32.
_SAMPLED_QUERIES = 64


@no_autograph
class HungarianAssigner(BaseAssigner):
    """Gives each box a query of its own, so that an image's pairs cost the least in total.

    A pair costs `weights[0] * class cost + weights[1] * L1 - weights[2] * GIoU`, with L1 taken
    over the centre and the size. Here query 0 is the best for both boxes, and goes to the one that
    has no good second choice:

    >>> boxes = [[0.25, 0, 0.75, 1], [0, 0, 0.5, 1]]
    >>> predicted = [[0.2, 0, 0.7, 1], [0.4, 0, 0.9, 1], [0.9, 0.9, 1, 1]]
    >>> gpubox.HungarianAssigner()(boxes, [1, 1], predicted, [[0.5], [0.5], [0.5]]).matches
    array([ 1,  0, -1], dtype=int32)

    Args:
        weights: Those of the class cost, the L1 distance and the GIoU.
        class_cost: "focal" for sigmoid scores, or "softmax": minus the probability.
        groups: Cut the queries into this many equal runs, and match each alone.
        from_logits: Scores are logits. A softmax is over all columns, with "no object" last.
        device: "cuda" or like "cuda:1" takes host arrays and leaves the targets on that GPU.
        backend: "cuda", "numba" or "numpy". By default, the fastest for the data's device.
        check: Refuse bad boxes and predictions. If False a bad box is padding, a bad query is
            never chosen, and nothing waits for a GPU.

    Each argument can be read back as an attribute, and none can be changed.
    """

    def __init__(
        self,
        *,
        weights: Sequence[float] = (2, 5, 2),
        class_cost: str = "focal",
        groups: int = 1,
        from_logits: bool = False,
        device: str | None = None,
        backend: str | None = None,
        check: bool = True,
    ) -> None:
        one_of(class_cost, ("focal", "softmax"), "class_cost")
        super().__init__(
            QueryMatching(
                _check_weights(weights),
                class_cost,
                whole_number(groups, "groups", 1),
                bool(from_logits),
                check_device(device),
                backend,
                bool(check),
            )
        )

    @no_autograph
    def __call__(self, boxes: Any, labels: Any, predicted: Array, scores: Array) -> BoxTargets:
        """Each query's targets, shaped like `predicted`. `quality` is the pair's IoU.

        Queries have no place in the image, so there is no `valid_size`.

        Args:
            boxes: Corners in 0..1: (G, 4), a padded (B, G, 4), or a list of (G, 4) arrays.
            labels: One for each box, from 1 up, or None for all 1. Label l is column l - 1.
            predicted: Corners in 0..1: (A, 4) for one image, (B, A, 4), or (L, B, A, 4) to match
                each of L decoder layers alone.
            scores: (A, C), (B, A, C) or (L, B, A, C).
        """
        predicted, scores = stack_tensors(predicted, "predicted"), stack_tensors(scores, "scores")
        return BoxTargets(*call(self._operation, boxes, labels, predicted, scores))


def _check_weights(weights: Any) -> tuple[float, ...]:
    shape = (len(weights),) if isinstance(weights, (list, tuple)) else np.shape(weights)
    if shape != (3,):
        raise ValueError(f"weights must be 3 numbers, for class, L1 and GIoU, got {weights!r}")
    values = tuple([number(weight, "weights", 0, _MAX_WEIGHT) for weight in weights])
    if not any(values):
        raise ValueError("weights cannot all be 0: any matching would be as good as another")
    return values


@dataclass(frozen=True)
class QueryMatching(Operation):
    """The settings of a `HungarianAssigner`."""

    weights: tuple[float, ...]
    class_cost: str
    groups: int
    from_logits: bool
    device: str | None
    backend: str | None
    check: bool

    arguments = "boxes", "labels", "predicted", "scores"

    def lead(self, *given: Any) -> Any:
        return leading_argument(given[0], given[2])

    def take(self, route: Route, *given: Any) -> Sequence[Array]:
        boxes, labels, *_ = take_batch(route, *given[:2])
        return boxes, labels, route.take(given[2], "predicted"), route.take(given[3], "scores")

    def check_shapes(self, boxes: Any, labels: Any, predicted: Any, scores: Any) -> None:
        check_batch_shapes(boxes, labels)
        shape, images = tuple(predicted.shape), tuple(boxes.shape[:-2])
        per_layer = shape[1:] if images and len(shape) == 4 else shape
        if len(per_layer) < 2 or not same_shape(per_layer, (*images, None, 4)):
            wanted = f"({images[0]}, A, 4) or (L, {images[0]}, A, 4)" if images else "(A, 4)"
            raise ValueError(f"predicted must have shape {wanted}, to go with boxes, got {shape}")
        if scores.shape[:-1] != shape[:-1] or scores.shape[-1] == 0:
            wanted = ", ".join(map(str, shape[:-1]))
            raise ValueError(
                f"scores must have shape ({wanted}, C), like predicted, got {scores.shape}"
            )
        if shape[-2] % self.groups:
            raise ValueError(f"{shape[-2]} queries do not make {self.groups} equal groups")
        require_indexable(math.prod(shape[:-1]), "queries in a call")
        require_indexable(scores.shape[-1], "score columns")

    def results(self, boxes: Any, labels: Any, predicted: Any, scores: Any) -> Sequence[Spec]:
        return box_target_specs(tuple(predicted.shape[:-1]))

    def run(self, route: Route, results: Sequence[Array], *arrays: Array) -> None:
        boxes, labels, predicted, scores = arrays
        layered, (count, classes) = predicted.ndim == 4, scores.shape[-2:]
        checked = checked_batch(route, _UNITS, boxes, labels) if self.check else None
        if checked:
            has_no_object = self.from_logits and self.class_cost == "softmax"
            require_columns(checked, classes - has_no_object)
        predicted, scores = (readable_floats(x, FLOAT32) for x in (predicted, scores))
        if predicted.ndim != 3:
            axes = predicted.ndim - 1
            results = [part.reshape(-1, count, *part.shape[axes:]) for part in results]
            predicted, scores = predicted.reshape(-1, count, 4), scores.reshape(-1, count, classes)
        predicted, scores = route.to_backend(predicted, scores)

        rule = QueryRule(self.weights, self.class_cost == "focal", self.from_logits, self.groups)
        batch = backend_batch(route, checked, boxes, labels)
        is_faulty = route.backend.match_queries(rule, batch, predicted, scores, results)
        if checked:
            sample = predicted[0, :_SAMPLED_QUERIES]
            if route.backend_device is not None:
                sample, is_faulty = gpu.move_together((sample, is_faulty), None)
            if is_faulty:
                self._explain(len(checked.boxes), gpu.move(scores, None), layered)
            _require_unit_scale(sample)

    def _explain(self, images: int, scores: Array, layered: bool) -> None:
        values = scores.astype(FLOAT32)
        place = np.unravel_index(outputs.is_misread(values).argmax(), values.shape)
        layer, image = divmod(int(place[0]), images)
        raise ValueError(
            f"scores: {f'layer {layer}, ' * layered}image {image}, query {place[1]}: "
            f"{values[place]!s} is not a probability. For logits, build with from_logits=True"
        )


def _require_unit_scale(predicted: Array) -> None:
    # A detector gives wild boxes too, so most of them decide.
    ends = predicted[:, 2:].astype(FLOAT32)
    if 2 * np.count_nonzero(ends > PIXELS_FROM) > ends.size:
        raise ValueError(
            "predicted seems to be in pixels, while Hungarian matching works in 0..1: the units "
            "differ. Use normalize_bboxes"
        )
