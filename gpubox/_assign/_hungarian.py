"""The assigner of DETR and its successors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from .._arrays import Adapter, Array, no_autograph
from .._backends import portable
from .._backends.protocol import Outputs, QueryRule
from .._core.arguments import (
    FLOAT32,
    known_size,
    number,
    one_of,
    readable_floats,
    require_indexable,
    same_shape,
    whole_number,
)
from .._core.outputs import is_misread
from .._core.results import BoxTargets
from .._core.stored import public
from .._core.types import ArrayLike, ArrayT
from .._core.units import Units
from .._dispatch.batch import check_batch_shapes, ground_truth, take_batch
from .._dispatch.call import call
from .._dispatch.checks import Checks, Verdict, faults, finding_among
from .._dispatch.operands import stack_tensors
from .._dispatch.operation import Spec
from .._dispatch.portable import as_portable_batch
from .._dispatch.route import Route
from ._base import Assignment, BaseAssigner
from ._predictions import BOX_TARGET_POISON, box_target_specs, leading_argument

_MAX_WEIGHT = 1e6  # Costs stay finite in float32.


@public
@no_autograph
@dataclass(kw_only=True, eq=False, repr=False)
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
        device, backend, check: As for `Assigner`. Predictions in another format are refused too.

    Each argument can be read back as an attribute, and none can be changed.
    """

    weights: Sequence[float] = (2, 5, 2)
    class_cost: Literal["focal", "softmax"] = "focal"
    groups: int = 1
    from_logits: bool = False

    def _prepare(self) -> "QueryMatching":
        one_of(self.class_cost, ("focal", "softmax"), "class_cost")
        self.weights, self.from_logits = _check_weights(self.weights), bool(self.from_logits)
        self.groups = whole_number(self.groups, "groups", 1)
        return QueryMatching(**self._settings())

    @no_autograph
    def __call__(
        self, boxes: ArrayLike[ArrayT], labels: Array, predicted: Array, scores: Array
    ) -> BoxTargets[ArrayT]:
        """Each query's targets, shaped like `predicted`. `quality` is the pair's IoU.

        A query that is not finite is never chosen, and is no error. Queries have no place in the
        image, so there is no `valid_size`.

        >>> predicted = [[0, 0, 1, 1], [np.nan] * 4]
        >>> gpubox.HungarianAssigner()([[0, 0, 1, 0.5]], None, predicted, [[0.1], [0.9]]).quality
        array([0.5, 0. ], dtype=float32)

        Args:
            boxes: Normalized xyxy: (G, 4), a padded (B, G, 4), or a list of (G, 4) arrays.
            labels: One for each box, from 1 up, or None for all 1. Label l is column l - 1.
            predicted: Normalized xyxy: (A, 4) for one image, (B, A, 4), or (L, B, A, 4) to match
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


class QueryMatching(Assignment):
    """A `HungarianAssigner`'s."""

    name = "assign_queries"
    arguments = "boxes", "labels", "predicted", "scores"
    poison = BOX_TARGET_POISON

    @cached_property
    def rule(self) -> QueryRule:
        own = self.settings
        is_focal = own["class_cost"] == "focal"
        return QueryRule(own["weights"], is_focal, own["from_logits"], own["groups"])

    @cached_property
    def checks(self) -> Checks:
        found = faults.of_ground_truth(Units(normalized=True, pixels=False), "queries")
        found += faults.of_scores(self.rule.from_logits), *faults.of_queries()
        return Checks(found, "query", remembers=True)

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
        if not same_shape(scores.shape[:-1], shape[:-1]) or scores.shape[-1] == 0:
            wanted = ", ".join(map(str, shape[:-1]))
            raise ValueError(
                f"scores must have shape ({wanted}, C), like predicted, got {scores.shape}"
            )
        if (shape[-2] or 0) % (groups := self.settings["groups"]):
            raise ValueError(f"{shape[-2]} queries do not make {groups} equal groups")
        require_indexable(known_size(shape[:-1]), "queries in a call")
        require_indexable(scores.shape[-1] or 0, "score columns")

    def results(self, boxes: Any, labels: Any, predicted: Any, scores: Any) -> Sequence[Spec]:
        return box_target_specs(tuple(predicted.shape[:-1]))

    def run(self, route: Route, results: Sequence[Array], *arrays: Array) -> None:
        truth, rule, axes = ground_truth(route, *arrays[:2]), self.rule, arrays[2].ndim - 1
        predicted, scores = route.to_backend(*(readable_floats(x, FLOAT32) for x in arrays[2:]))
        if axes == 1:
            predicted, scores = predicted[None], scores[None]
        sets = -1, predicted.shape[-2]
        flat = [x.reshape(*sets, x.shape[-1]) for x in (predicted, scores)]
        targets = [part.reshape(*sets, *part.shape[axes:]) for part in results]
        finding = route.backend.match_queries(rule, truth.batch, flat[0], flat[1], targets)
        if self.check:
            classes = self._classes(scores.shape[-1])
            self.checks.run(route, truth, Outputs(predicted, scores, None, finding), classes)

    def _classes(self, columns: Any) -> Any:
        """A softmax's last logit is that of "no object"."""
        return columns - int(self.rule.from_logits and not self.rule.is_focal)

    def portable(self, library: Adapter, *arrays: Array) -> Sequence[Array]:
        batch = as_portable_batch(library, *arrays[:2])
        return portable.match_queries(library, self.rule, batch, arrays[2], arrays[3])

    def judge(self, library: Adapter, *arrays: Array) -> Verdict | None:
        if not self.check:
            return None
        predicted, scores = (x[-1] if len(x.shape) == 4 else x for x in arrays[2:])
        finding = None if self.rule.from_logits else finding_among(library, is_misread, arrays[3])
        batch, classes = (
            as_portable_batch(library, *arrays[:2]),
            self._classes(library.shape(scores)[-1]),
        )
        return self.checks.judge(library, batch, Outputs(predicted, scores, None, finding), classes)
