"""Matching boxes to anchors by IoU, and SSD's encoding of the matches."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from .._arrays import Adapter, Array
from .._backends import portable
from .._backends.protocol import POISONED_LABEL, Force, MatchRule
from .._core.arguments import FLOAT32, INT32
from .._dispatch.batch import check_batch_shapes, ground_truth, take_batch
from .._dispatch.checks import Checks, Verdict, faults
from .._dispatch.operation import Spec
from .._dispatch.portable import as_portable_batch
from .._dispatch.route import Route
from ._base import Assignment

FORCES = {
    "bipartite": Force.BIPARTITE,
    "last": Force.LAST,
    "first": Force.FIRST,
    "ties": Force.TIES,
    "ties-last": Force.TIES_LAST,
    None: Force.NONE,
}


class AnchorMatching(Assignment):
    """An `Assigner`'s. `image_shape` is that of anchors in pixels, if it is known."""

    name = "assign_anchors"
    arguments = "boxes", "labels", "ignore_regions", "valid_size"

    poison = POISONED_LABEL, math.nan, None

    take = staticmethod(take_batch)
    check_shapes = staticmethod(check_batch_shapes)

    @cached_property
    def rule(self) -> MatchRule:
        own = self.settings
        bounds = iou_bounds(own["threshold"], own["inclusive"], own["ignore_from"])
        return MatchRule(*bounds, int(FORCES[own["force"]]), self.anchors.steps)

    @cached_property
    def checks(self) -> Checks:
        units, shape = self.anchors.units, self.settings.get("image_shape") or (math.inf, math.inf)
        return Checks(
            faults.of_assigner(units, "anchors"),
            view=self.anchors.hull,
            anchors=self.anchors,
            input_size=(1, 1) if units.normalized else shape,
            remembers=True,
        )

    def results(self, boxes: Any, *_: Any) -> Sequence[Spec]:
        shape = *boxes.shape[:-2], self.anchors.count
        return (shape, INT32), ((*shape, 4), FLOAT32), (shape, INT32)

    def run(self, route: Route, results: Sequence[Array], *arrays: Array) -> None:
        if arrays[0].ndim == 2:
            results = [part[None] for part in results]
        plan, truth = self.anchors.plan(route.backend, route), ground_truth(route, *arrays)
        route.backend.assign(plan, self.rule, self.settings["variances"], truth.batch, results)
        if self.check:
            self.checks.run(route, truth)

    def portable(self, library: Adapter, *arrays: Array) -> Sequence[Array]:
        batch, variances = as_portable_batch(library, *arrays), self.settings["variances"]
        return portable.assign(library, self.anchors.columns, self.rule, variances, batch)

    def judge(self, library: Adapter, *arrays: Array) -> Verdict | None:
        return (
            self.checks.judge(library, as_portable_batch(library, *arrays)) if self.check else None
        )


@lru_cache(maxsize=32)
def iou_bounds(threshold: float, inclusive: bool, ignore_from: float | None) -> tuple[float, float]:
    """The least float32 IoU of a positive, and of an anchor that is positive or ignored."""
    least = float(np.finfo(np.float32).smallest_normal)  # An IoU of 0 never matches.
    rounded = np.float32(threshold)
    positive_from = max(float(rounded if inclusive else np.nextafter(rounded, np.inf)), least)
    if ignore_from is None:
        return positive_from, positive_from
    return positive_from, max(float(np.float32(ignore_from)), least)
