"""The operation behind every point rule."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from .._arrays import Adapter, Array
from .._backends import portable
from .._backends.protocol import Outputs, PointGrid, PointRule, Predictions
from .._core.arguments import FLOAT32, readable_floats, require_indexable, same_shape
from .._core.outputs import is_misread
from .._core.rules import shared
from .._dispatch.batch import check_batch_shapes, ground_truth, take_batch
from .._dispatch.checks import Checks, SampledLevel, Verdict, faults, finding_among
from .._dispatch.operation import Spec
from .._dispatch.portable import as_portable_batch
from .._dispatch.route import Route
from ._base import Assignment
from ._grid import Layout
from ._predictions import BOX_TARGET_POISON, box_target_specs, leading_argument


class PointMatching(Assignment):
    """Beside a point assigner's own settings, it has the name of its `rule` and a `layout`."""

    name = "assign_points"
    arguments = *Assignment.ragged, "valid_size", "predicted", "scores", "objectness"

    poison = BOX_TARGET_POISON

    modules: ClassVar[dict[str, Any]] = {}
    """The rules, by name. Each is like those of `_core/rules`."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.module = self.modules[settings["rule"]]
        self._grids: dict[Any, Any] = {}

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.settings["layout"])

    @cached_property
    def rule(self) -> PointRule:
        own, count = self.settings, self.anchors.count
        strides = [level.stride for level in self.layout.levels]
        known = own | {"first_stride": strides[0], "second_stride": strides[:2][-1]}
        known["last_stride"] = strides[-1]
        top_k, keep = own.get("top_k", count), own.get("keep")
        kind = self.module.Settings
        return PointRule(
            kind._make(np.float32(known[name]) for name in kind._fields),
            min(top_k, count),
            count if keep in (None, top_k) else min(keep or count, count),
            own["force"] is not None,
            own.get("from_logits", False),
            self.layout.scale,
            self.layout.image_shape,
        )

    @cached_property
    def checks(self) -> Checks:
        (height, width), scale, levels = self.layout
        units, size = self.anchors.units, (height / scale[1], width / scale[0])
        of_predictions = [faults.of_scores(self.rule.from_logits), *faults.of_points(units)]
        return Checks(
            faults.of_assigner(units, "anchors") + of_predictions,
            "point",
            view=(0.0, 0.0, size[1], size[0]),
            input_size=size,
            points=SampledLevel(levels[0], *scale[:2]),
            remembers=True,
        )

    def lead(self, *given: Any) -> Any:
        return leading_argument(given[0], given[4])

    def take(self, route: Route, *given: Any) -> Sequence[Array]:
        predicted, scores, objectness = given[4:]
        if self.module.SELECTION >= shared.Selection.BEST:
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
        if not same_shape(predicted.shape, (*points, 4)):
            raise ValueError(f"predicted must have shape {(*points, 4)}, got {predicted.shape}")
        if not same_shape(scores.shape[:-1], points) or scores.shape[-1] == 0:
            wanted = ", ".join(map(str, points))
            raise ValueError(f"scores must have shape ({wanted}, C), got {scores.shape}")
        if objectness is not None and not any(
            same_shape(objectness.shape, own) for own in (points, (*points, 1))
        ):
            raise ValueError(f"objectness must have shape {points}, got {objectness.shape}")
        require_indexable(points[-1] * (scores.shape[-1] or 1), "scores in an image")

    def results(self, boxes: Any, *_: Any) -> Sequence[Spec]:
        return box_target_specs((*boxes.shape[:-2], self.anchors.count))

    def run(self, route: Route, results: Sequence[Array], *arrays: Array) -> None:
        truth, (predicted, scores, objectness) = ground_truth(route, *arrays[:4]), arrays[4:]
        if arrays[0].ndim == 2:
            results = [part[None] for part in results]
        predictions, shape = None, results[0].shape
        if predicted is not None:
            parts = (
                readable_floats(predicted, FLOAT32).reshape(*shape, 4),
                readable_floats(scores, FLOAT32).reshape(*shape, -1),
                None if objectness is None else readable_floats(objectness, FLOAT32).reshape(shape),
            )
            predictions = Predictions(*route.to_backend(*parts))

        device = route.backend_device
        grid = route.kept(self._grids, None, lambda: self.layout.grid(self.anchors, device))
        finding = route.backend.assign_points(
            self.module, self.rule, grid, truth.batch, predictions, results
        )
        if self.check and predictions:
            self.checks.run(route, truth, Outputs(*predictions, finding), scores.shape[-1])
        elif self.check:
            self.checks.run(route, truth)

    def portable(self, library: Adapter, *arrays: Array) -> Sequence[Array]:
        (predicted, scores, objectness), predictions = arrays[4:], None
        if objectness is not None and len(objectness.shape) == 3:
            objectness = objectness[..., 0]
        if predicted is not None:
            predictions = Predictions(predicted, scores, objectness)
        batch = as_portable_batch(library, *arrays[:4])
        return portable.assign_points(
            library, self.module, self.rule, self._host_grid, batch, predictions
        )

    @cached_property
    def _host_grid(self) -> PointGrid:
        return self.layout.grid(self.anchors, None)

    def judge(self, library: Adapter, *arrays: Array) -> Verdict | None:
        if not self.check:
            return None
        batch, (predicted, scores, objectness) = as_portable_batch(library, *arrays[:4]), arrays[4:]
        if predicted is None:
            return self.checks.judge(library, batch)
        finding = None if self.rule.from_logits else finding_among(library, is_misread, scores)
        if finding is not None and objectness is not None:
            finding = finding | finding_among(library, is_misread, objectness)
        outputs = Outputs(predicted, scores, None, finding)
        return self.checks.judge(library, batch, outputs, library.shape(scores)[-1])
