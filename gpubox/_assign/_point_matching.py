"""The operation behind every point rule: shapes, checks and messages."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from .._arrays import Array, gpu
from .._backends.protocol import Batch, PointRule, Predictions
from .._core import formulas, outputs
from .._core.arguments import FLOAT32, contiguous, readable_floats, require_indexable
from .._core.rules import shared
from .._core.units import Units
from .._dispatch.anchors import PreparedAnchors
from .._dispatch.batch import backend_batch, check_batch_shapes, checked_batch, take_batch
from .._dispatch.faults import warn_if_stranded
from .._dispatch.operation import Operation, Spec
from .._dispatch.route import Route
from ._grid import grid_on, to_pixels_by
from ._predictions import box_target_specs, leading_argument, require_columns

_PREDICTIONS = "predicted", "scores", "objectness"


class PointMatching(Operation):
    """A subclass has these fields, and may have `top_k`, `keep` and `from_logits`."""

    anchors: PreparedAnchors
    force: str | None
    check: bool

    rule_module: ClassVar[ModuleType]
    """A module of `_core/rules`."""
    arguments = "boxes", "labels", "ignore_regions", "valid_size", *_PREDICTIONS

    @abstractmethod
    def settings(self) -> tuple[float, ...]:
        """Up to four numbers for the formulas."""

    @cached_property
    def rule(self) -> PointRule:
        count, settings = self.anchors.count, (*self.settings(), 0.0, 0.0, 0.0, 0.0)
        top_k, keep = getattr(self, "top_k", count), getattr(self, "keep", None)
        return PointRule(
            (settings[0], settings[1], settings[2], settings[3]),
            min(top_k, count),
            count if keep in (None, top_k) else min(keep or count, count),
            self.force is not None,
            getattr(self, "from_logits", False),
            to_pixels_by(self.anchors),
            self.anchors.layout[:2],
        )

    def lead(self, *given: Any) -> Any:
        return leading_argument(given[0], given[4])

    def take(self, route: Route, *given: Any) -> Sequence[Array]:
        predicted, scores, objectness = given[4:]
        if self.rule_module.SELECTION >= shared.Selection.BEST:
            predicted, scores = route.take(predicted, "predicted"), route.take(scores, "scores")
            objectness = None if objectness is None else route.take(objectness, "objectness")
        return *take_batch(route, *given[:4]), predicted, scores, objectness

    def check_shapes(self, *arrays: Any) -> None:
        check_batch_shapes(*arrays[:4])
        points, (predicted, scores, objectness) = (
            (*arrays[0].shape[:-2], self.anchors.count),
            arrays[4:],
        )
        if predicted is None:
            return
        if predicted.shape != (*points, 4):
            raise ValueError(f"predicted must have shape {(*points, 4)}, got {predicted.shape}")
        if scores.shape[:-1] != points or not scores.shape[-1]:
            wanted = ", ".join(map(str, points))
            raise ValueError(f"scores must have shape ({wanted}, C), got {scores.shape}")
        if objectness is not None and objectness.shape not in (points, (*points, 1)):
            raise ValueError(f"objectness must have shape {points}, got {objectness.shape}")
        require_indexable(points[-1] * scores.shape[-1], "scores in an image")

    def results(self, boxes: Any, *_: Any) -> Sequence[Spec]:
        return box_target_specs((*boxes.shape[:-2], self.anchors.count))

    def run(self, route: Route, results: Sequence[Array], *arrays: Array) -> None:
        truth, (predicted, scores, objectness) = arrays[:4], arrays[4:]
        checked = checked_batch(route, self.anchors.units, *truth) if self.check else None
        if checked:
            self._check_truth(checked, scores)
        if truth[0].ndim == 2:
            results = [part[None] for part in results]
        predictions, shape = None, results[0].shape
        if predicted is not None:
            parts = (
                readable_floats(predicted, FLOAT32).reshape(*shape, 4),
                readable_floats(scores, FLOAT32).reshape(*shape, -1),
                None if objectness is None else readable_floats(objectness, FLOAT32).reshape(shape),
            )
            predictions = Predictions(*route.to_backend(*parts))

        grid = grid_on(self.anchors, route.backend_device)
        batch = backend_batch(route, checked, *truth)
        is_faulty = route.backend.assign_points(
            self.rule_module, self.rule, grid, batch, predictions, results
        )
        if checked and predictions:
            self._check_predictions(predictions, is_faulty)

    def _check_truth(self, batch: Batch, scores: Array) -> None:
        if scores is not None:
            require_columns(batch, scores.shape[-1])
        (height, width), scale = self.rule.image_shape, self.rule.scale
        view = height / scale[1], width / scale[0]
        if batch.boxes.min(initial=0) >= 0 and batch.boxes.max(initial=0) <= min(view):
            return  # Far quicker than testing each box.
        corners: Any = batch.boxes.T
        outside = (formulas.is_valid_box(corners) & ~shared.is_in_view(corners, *view)).T
        warn_if_stranded(int(outside.argmax()) if outside.any() else -1, batch.boxes)

    def _check_predictions(self, predictions: Predictions, is_faulty: Any) -> None:
        boxes = predictions.boxes
        sample = contiguous(boxes[0, :: 1 + boxes.shape[1] // 32, 2:], FLOAT32)
        if type(sample) is not np.ndarray:
            sample, is_faulty = gpu.move_together([sample, is_faulty], None)
        if is_faulty:
            self._explain(predictions)
        # A detector gives wild boxes too, so the typical one tells the units.
        reach, units = np.sort(sample.max(axis=1))[len(sample) // 2], self.anchors.units
        seen = Units.of_reach(reach, "predicted boxes")
        if (units.pixels and seen.normalized) or (units.normalized and seen.pixels):
            own = "pixels" if units.pixels else "0..1"
            raise ValueError(
                f"predicted boxes typically end at {reach:.3g}, while the points are in {own}: the "
                "units differ. They must be corners, in the units of the true boxes"
            )

    def _explain(self, predictions: Predictions) -> None:
        for name, part in zip(_PREDICTIONS[1:], predictions[1:], strict=True):
            values = np.zeros(0) if part is None else gpu.move(part, None).astype(np.float32)
            if (is_misread := outputs.is_misread(values)).any():
                place = np.unravel_index(is_misread.argmax(), values.shape)
                raise ValueError(
                    f"{name}: image {place[0]}, point {place[1]}: {values[place]!s} is not a "
                    "probability. For logits, build with from_logits=True"
                )
