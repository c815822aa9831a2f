"""Matching boxes to anchors."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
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
)
from .._backends import named_backend
from .._backends.protocol import Backend, Force, MatchRule
from .._boxes._coding import decode_boxes
from .._core.arguments import check_variances, number, one_of
from .._core.formulas import Box
from .._core.results import Detections, Targets
from .._detect._detect import detect, detect_rule
from .._dispatch import symbolic as _symbolic
from .._dispatch.batch import gather_boxes, gather_labels, gather_regions
from .._dispatch.elementwise import as_boxes
from .._dispatch.faults import check_anchors, check_boxes, warn_if_stranded
from .._dispatch.route import Route, parse_device

FORCES = {
    "bipartite": Force.BIPARTITE,
    "last": Force.LAST,
    "first": Force.FIRST,
    "ties": Force.TIES,
    "ties-last": Force.TIES_LAST,
    None: Force.NONE,
}


class Assigner:
    """Matches boxes to a fixed set of anchors: prepare it once, and call it every step.

    An anchor is positive for its best box when their IoU is over `threshold`. A forced match then
    overrides that, so that small boxes get an anchor too. Here neither box reaches 0.5, both like
    anchor 0 best, and the default rule gives the loser its second choice:

    >>> assign = gpubox.Assigner([[0, 0, 10, 10], [4, 0, 14, 10]])
    >>> assign([[0, 0, 6, 6], [1, 1, 6, 6]], [7, 12]).labels
    array([ 7, 12], dtype=int32)

    Args:
        anchors: (A, 4) corners, in the same units as the boxes.
        threshold: The IoU that a positive must exceed.
        inclusive: Let an IoU equal to `threshold` count too.
        ignore_from: Ignore an anchor that is not positive if its best IoU is at least this.
        force: "bipartite", "last", "first", "ties", "ties-last" or None.
        variances: What the four offsets are divided by.
        device: "cuda" or like "cuda:1" takes host boxes and leaves the targets on that GPU.
        backend: "cuda", "numba" or "numpy". By default, the fastest for the data's device.
        check: Refuse bad boxes. If False they are padding, and only a first call waits for a GPU.

    Each argument can be read back as an attribute, and none can be changed.
    """

    threshold: float
    inclusive: bool
    ignore_from: float | None
    force: str | None
    variances: Box
    device: str | None
    backend: str | None
    check: bool

    autograph_info__ = None  # What `no_autograph` sets, for an object that is called.

    @no_compilers
    def __init__(
        self,
        anchors: Array,
        *,
        threshold: float = 0.5,
        inclusive: bool = False,
        ignore_from: float | None = None,
        force: str | None = "bipartite",
        variances: Sequence[float] = (1, 1, 1, 1),
        device: str | None = None,
        backend: str | None = None,
        check: bool = True,
    ) -> None:
        threshold = number(threshold, "threshold")
        if ignore_from is not None:
            ignore_from = number(ignore_from, "ignore_from")
            if not 0 < ignore_from <= threshold:
                raise ValueError(
                    f"ignore_from must be above 0 and at most the threshold, {threshold}, "
                    f"got {ignore_from}"
                )
        one_of(force, FORCES, "force")
        self._device = parse_device(device)
        if backend is not None:
            named_backend(backend)
        if self._device not in (None, "cpu"):
            named_backend("cuda")
        self._columns, self._units = check_anchors(to_numpy(anchors, "anchors"))
        self._plans: dict[int | None, Any] = {}
        vars(self).update(
            threshold=threshold,
            inclusive=bool(inclusive),
            ignore_from=ignore_from,
            force=force,
            variances=check_variances(variances),
            device=None if device is None else str(device),
            backend=backend,
            check=bool(check),
        )
        self._rule = _match_rule(threshold, self.inclusive, ignore_from, force, self.variances)

    @cached_property
    def anchors(self) -> np.ndarray[Any, Any]:
        """The (A, 4) float32 anchors, on the host and read-only."""
        anchors = aligned_empty(self._columns.shape[::-1], np.float32)
        anchors[:] = self._columns.T
        anchors.flags.writeable = False
        return anchors

    @no_compilers
    def __call__(self, boxes: Any, labels: Any = None, *, ignore_regions: Any = None) -> Targets:
        """The targets of one image or a batch, in the library of `boxes`.

        Args:
            boxes: Corners: (G, 4), a padded (B, G, 4), or a list of (G, 4) arrays. A box of zero
                width or height is padding.
            labels: One for each box, from 1 up. By default all are 1.
            ignore_regions: Shaped like `boxes`, with a count of their own. An anchor that is not
                positive is ignored if more than half of it lies in one region.
        """
        data = leading_array(boxes)
        for given in data, labels, ignore_regions:
            if given is not None and library_of(given).is_symbolic(given):
                arguments = boxes, labels, ignore_regions
                return Targets(*_symbolic.assign(self, len(self.anchors), given, *arguments))

        route = Route(data, self.backend, self._device)
        with route.scope():
            boxes, counts = gather_boxes(route, boxes, "boxes")
            batch = [boxes, gather_labels(route, labels, boxes, counts)]
            if ignore_regions is not None:
                batch.append(gather_regions(route, ignore_regions, boxes))
            if boxes.ndim == 2:
                batch = [array[None] for array in batch]
            elif not len(boxes):
                shape, empty = (0, len(self.anchors)), route.give_empty
                return Targets(empty(shape, "i4"), empty((*shape, 4), "f4"), empty(shape, "i4"))
            if self.check:
                self._check(route, *route.to_host(*batch))

            plan = self._plan(route.backend, route.site)
            found = route.backend.assign(plan, self._rule, *route.to_site(*batch))
            if boxes.ndim == 2:
                found = found[0][0], found[1][0], found[2][0]
            return Targets._make(map(route.give, found))

    @no_autograph
    def decode(self, offsets: Array) -> Array:
        """Corners from (..., A, 4) offsets: the inverse of the encoding. Gradients flow."""
        space, (offsets,) = as_boxes(offsets=offsets)
        shape, anchors = tuple(offsets.shape), self._columns.T
        if len(shape) < 2 or shape[-2] not in (len(anchors), None):
            raise ValueError(f"offsets must have shape (..., {len(anchors)}, 4), got {shape}")
        return space.give(decode_boxes(offsets, anchors, self.variances))

    @no_compilers
    def detect(
        self,
        offsets: Array,
        scores: Array,
        *,
        background: bool = True,
        clip: Sequence[float] | None = None,
        score_threshold: float = 0.01,
        iou_threshold: float = 0.45,
        top_k: int = 400,
        max_detections: int = 200,
    ) -> Detections:
        """A network's outputs as each image's best detections, in the library of `offsets`.

        For each class: take the `top_k` scores over `score_threshold`, decode, clip, and suppress
        overlaps. Then take the image's best; ties go to the lowest class, then the lowest anchor.

        >>> assign = gpubox.Assigner([[0, 0, 10, 10], [1, 0, 11, 10]])
        >>> found = assign.detect(np.zeros((1, 2, 4)), [[[0.3, 0.7], [0.1, 0.9]]])
        >>> found.counts, found.boxes[0, 0]
        (array([1], dtype=int32), array([ 1.,  0., 11., 10.], dtype=float32))

        Args:
            offsets: (B, A, 4), or (A, 4) for one image.
            scores: (B, A, C) or (A, C) probabilities, not logits.
            background: Whether column 0 is background. Labels count from 1 either way.
            clip: (height, width) to clip boxes to; (1, 1) for anchors in 0..1.
        """
        rule = detect_rule(
            background, clip, score_threshold, iou_threshold, top_k, max_detections, self._rule
        )
        route = Route(offsets, self.backend)
        with route.scope():
            plan = self._plan(route.backend, route.site)
            return detect(route, plan, len(self.anchors), offsets, scores, rule, self.check)

    def _plan(self, backend: Backend, device: int | None) -> Any:
        if device not in self._plans:
            self._plans[device] = backend.prepare(self._columns)
        return self._plans[device]

    def _check(self, route: Route, boxes: Array, labels: Array, regions: Array = None) -> None:
        host = route.host_backend
        check_boxes(host, boxes, labels, "boxes", self._units)
        if regions is not None:
            ones = np.ones(regions.shape[:2], np.int32)
            check_boxes(host, regions, ones, "ignore_regions", self._units)
        warn_if_stranded(host, self._plan(host, None), boxes)

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Assigner.__annotations__}

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "anchors" or name in Assigner.__annotations__:
            raise AttributeError(f"{name} cannot be changed: build a new Assigner")
        object.__setattr__(self, name, value)

    def __getstate__(self) -> dict[str, Any]:
        return {"anchors": self.anchors, **self._settings()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Assigner.__init__(self, **state)

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self._settings().items())
        return f"Assigner(<{len(self.anchors)} anchors>, {settings})"


@lru_cache(maxsize=32)
def _match_rule(
    threshold: float, inclusive: bool, ignore_from: float | None, force: str | None, variances: Box
) -> MatchRule:
    least = float(np.finfo(np.float32).smallest_normal)  # An IoU of 0 never matches.
    rounded = np.float32(threshold)
    positive_from = max(float(rounded if inclusive else np.nextafter(rounded, np.inf)), least)
    return MatchRule(
        positive_from,
        positive_from if ignore_from is None else max(float(np.float32(ignore_from)), least),
        int(FORCES[force]),
        tuple(np.array(variances, np.float32).tolist()),
    )
