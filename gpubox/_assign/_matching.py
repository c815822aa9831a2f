"""Matching boxes to anchors by IoU, and SSD's encoding of the matches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from .._arrays import Array
from .._backends.protocol import Force, MatchRule
from .._core.arguments import FLOAT32, INT32
from .._core.formulas import Box
from .._dispatch.anchors import PreparedAnchors
from .._dispatch.batch import backend_batch, check_batch_shapes, checked_batch, take_batch
from .._dispatch.faults import warn_if_stranded
from .._dispatch.operation import Operation, Spec
from .._dispatch.route import Route

FORCES = {
    "bipartite": Force.BIPARTITE,
    "last": Force.LAST,
    "first": Force.FIRST,
    "ties": Force.TIES,
    "ties-last": Force.TIES_LAST,
    None: Force.NONE,
}


@dataclass(frozen=True)
class AnchorMatching(Operation):
    """The settings of an `Assigner`."""

    anchors: PreparedAnchors
    threshold: float
    inclusive: bool
    ignore_from: float | None
    force: str | None
    variances: Box
    device: str | None
    backend: str | None
    check: bool

    arguments = "boxes", "labels", "ignore_regions", "valid_size"

    take = staticmethod(take_batch)
    check_shapes = staticmethod(check_batch_shapes)

    @cached_property
    def rule(self) -> MatchRule:
        bounds = iou_bounds(self.threshold, self.inclusive, self.ignore_from)
        return MatchRule(*bounds, int(FORCES[self.force]), self.anchors.steps)

    def results(self, boxes: Any, *_: Any) -> Sequence[Spec]:
        shape = *boxes.shape[:-2], self.anchors.count
        return (shape, INT32), ((*shape, 4), FLOAT32), (shape, INT32)

    def run(self, route: Route, results: Sequence[Array], *arrays: Array) -> None:
        checked = None
        if self.check:
            checked, host = checked_batch(route, self.anchors.units, *arrays), route.host_backend
            plan = self.anchors.plan(host, None)
            warn_if_stranded(host.find_stranded(plan, checked.boxes), checked.boxes)
        if arrays[0].ndim == 2:
            results = [part[None] for part in results]
        plan = self.anchors.plan(route.backend, route.backend_device)
        batch = backend_batch(route, checked, *arrays)
        route.backend.assign(plan, self.rule, self.variances, batch, results)


@lru_cache(maxsize=32)
def iou_bounds(threshold: float, inclusive: bool, ignore_from: float | None) -> tuple[float, float]:
    """The least float32 IoU of a positive, and of an anchor that is positive or ignored."""
    least = float(np.finfo(np.float32).smallest_normal)  # An IoU of 0 never matches.
    rounded = np.float32(threshold)
    positive_from = max(float(rounded if inclusive else np.nextafter(rounded, np.inf)), least)
    if ignore_from is None:
        return positive_from, positive_from
    return positive_from, max(float(np.float32(ignore_from)), least)
