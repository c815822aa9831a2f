"""Running the checks where the arrays are, and on a GPU with at most one synchronization."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from operator import mul
from typing import Any

import numpy as np

from ..._arrays import Adapter, Array, gpu
from ..._backends import named_backend
from ..._backends.protocol import Batch, Outputs, Sample, Subject
from ..._core import traits
from ..._core.arguments import FLOAT32, contiguous
from ..._core.formulas import LABEL_LIMIT, Box
from ..._core.units import may_be_imprecise, require_float32_precision
from ..anchors import PreparedAnchors
from ..batch import GroundTruth
from ..route import Route
from ._explain import explain_box, explain_finding, explain_size, in_words
from ._judge import Verdict, traits_of_images, traits_of_outputs, verdict_on
from ._sample import SampledLevel, sample_of
from ._watch import Watch, warn
from .faults import OUT_OF_VIEW, Fault

_EVERYWHERE = -math.inf, -math.inf, math.inf, math.inf


class Checks:
    """One kind of call's faults, and what they are judged by.

    Args:
        item: What messages call a prediction's place: a point, a query, an anchor or a row.
        view: What a box must reach into. On the host, it must also overlap one of `anchors`.
        input_size: The most that a valid height and width can be.
        is_batched: Whether messages name an image.
        remembers: Whether these are one assigner's, so that only its first call on a GPU need
            synchronize: a later call can raise what an earlier one has found. Otherwise that is
            left to calls that a graph captures.
    """

    def __init__(
        self,
        faults: Sequence[Fault],
        item: str = "row",
        *,
        view: Box = _EVERYWHERE,
        anchors: PreparedAnchors | None = None,
        input_size: tuple[float, float] = (math.inf, math.inf),
        points: SampledLevel | None = None,
        is_batched: bool = True,
        remembers: bool = False,
    ) -> None:
        self._faults = sorted(faults, key=lambda fault: fault.is_warning)
        self._patterns = [(fault.mask, fault.wanted, fault) for fault in self._faults]
        self._item, self._view, self._anchors, self._points = item, view, anchors, points
        self._input_size, self._is_batched = input_size, is_batched
        self.remembers = remembers
        self._watches: dict[int, Watch] = {}

    def run(
        self,
        route: Route,
        truth: GroundTruth | None,
        outputs: Outputs | None = None,
        classes: int = LABEL_LIMIT,
    ) -> None:
        """Call it once the backend has been given its work, which bad input does no harm."""
        for watch in tuple(self._watches.values()) if self._watches else ():
            watch.collect()
        # Ground truth that starts on the host is checked there, unless predictions go with it.
        is_on_host = route.backend_device is None or (route.input_device is None and not outputs)
        batch = _for_checking(route, truth, is_on_host) if truth else Batch(None)
        if is_on_host:
            self._on_host(route, batch, outputs, classes)
        else:
            self._on_gpu(route, batch, outputs, classes)

    def judge(
        self, library: Adapter, batch: Batch, outputs: Outputs | None = None, classes: Any = None
    ) -> Verdict:
        """The same in a library's own ops. All arrays lead with B, and may have any dtype."""
        classes = LABEL_LIMIT if classes is None else classes
        found = traits_of_images(library, batch, classes, self._view, self._input_size)
        if outputs:
            found |= traits_of_outputs(library, outputs, self._points)
        return verdict_on(found, self._faults)

    def _on_host(self, route: Route, batch: Batch, outputs: Outputs | None, classes: int) -> None:
        host, (boxes, labels, regions, sizes), found, stranded = route.host_backend, batch, 0, None
        if boxes is not None:
            found = host.box_traits(boxes, _or_ones(labels, boxes), classes, self._view)
            if (
                self._anchors
                and (index := host.find_stranded(self._anchors.plan(host), boxes)) >= 0
            ):
                found, stranded = found | traits.OUT_OF_VIEW, divmod(index, boxes.shape[1])
        if regions is not None:
            own = host.box_traits(regions, _or_ones(None, regions), 1, self._view)
            found |= own << Subject.REGIONS
        if sizes is not None:
            each = traits.size_traits(mul, sizes[:, 0], sizes[:, 1], *self._input_size)
            found |= int(np.bitwise_or.reduce(each)) << Subject.SIZES
        if outputs:
            sample = sample_of(*_extent(outputs), self._points)
            own = host.typical_traits(*_read(outputs, sample), sample.frame)
            found |= (own | traits.FINDING * outputs.finding) << Subject.PREDICTIONS
        for mask, wanted, fault in self._patterns:
            if found & mask == wanted:
                self._tell(
                    fault, batch, outputs, classes, stranded if fault is OUT_OF_VIEW else None
                )

    def _on_gpu(self, route: Route, batch: Batch, outputs: Outputs | None, classes: int) -> None:
        cuda, device = named_backend("cuda"), route.scope.device
        sample = _packed_sample(*_extent(outputs), self._points)
        runs_ahead = route.can_run_ahead and (self.remembers or gpu.is_capturing())
        watch = self._watches.get(device) if runs_ahead else None
        reports = watch.reports if watch else cuda.new_reports()
        cuda.check(self._policy, sample, batch, classes, outputs, reports)
        if watch:
            watch.arm()
            return
        route.scope.synchronize()
        for number, _, image, row in reports.tolist():
            if number:
                self._tell(self._faults[number - 1], batch, outputs, classes, (image, row))
        if device not in self._watches:
            reports.fill(0)
            describe = partial(_describe_report, self._faults, self._item)
            self._watches.setdefault(device, Watch(reports, device, describe))

    @cached_property
    def _policy(self) -> Array:
        table = [
            (
                fault.mask,
                fault.wanted,
                fault.subject + fault.trait.bit_length() - 1,
                fault.is_warning,
            )
            for fault in self._faults
        ]
        return named_backend("cuda").pack_policy(self._view, self._input_size, table)

    def _tell(self, fault: Fault, batch: Batch, outputs: Any, classes: int, place: Any) -> None:
        if not fault.has_place:
            message = in_words(fault, (), self._item)
        elif fault.subject == Subject.PREDICTIONS:
            message = explain_finding(fault, outputs, self._item)
        elif fault.subject == Subject.SIZES:
            message = explain_size(fault, batch.sizes, self._input_size)
        else:
            message = explain_box(fault, batch, classes, self._view, place, self._is_batched)
        if not fault.is_warning:
            raise ValueError(message)
        warn(message)


def _describe_report(
    faults: Sequence[Fault], item: str, number: int, layer: int, image: int, row: int
) -> str:
    return in_words(faults[number - 1], (layer, image, row) if layer else (image, row), item)


def _for_checking(route: Route, truth: GroundTruth, is_on_host: bool) -> Batch:
    """Boxes that float32 might move are tested here, or left as they are for a GPU to test."""
    batch = truth.on_input_device if is_on_host and route.input_device is None else truth.batch
    for field, name in ("boxes", "boxes"), ("regions", "ignore_regions"):
        given = getattr(truth.given, field)
        if given is None or not may_be_imprecise(given.dtype):
            continue
        given = given.reshape(getattr(batch, field).shape)
        if is_on_host or route.input_device is None:
            require_float32_precision(gpu.move(given, None), name)
        else:
            batch = batch._replace(**{field: contiguous(given, given.dtype)})
    return batch


def _or_ones(labels: Array, boxes: Array) -> Array:
    return np.ones(boxes.shape[:2], np.int32) if labels is None else labels


def _extent(outputs: Outputs | None) -> tuple[int, int]:
    """How many sets of predictions there are, and how many in each."""
    if not outputs:
        return 0, 0
    *sets, count, _ = outputs.boxes.shape
    return math.prod(sets), count


@lru_cache(maxsize=64)
def _packed_sample(sets: int, count: int, points: SampledLevel | None) -> Array:
    return named_backend("cuda").pack_sample(sample_of(sets, count, points))


def _read(outputs: Outputs, sample: Sample) -> tuple[Array, Array, Array]:
    """A sample's boxes, points and scores, from outputs on the host."""
    boxes = outputs.boxes.reshape(-1, 4).take(sample.rows, 0).astype(FLOAT32, copy=False)
    if outputs.scores is None:
        return boxes, sample.points, np.zeros_like(sample.points)
    columns = outputs.scores.shape[-1]
    scores = outputs.scores.take(sample.rows[1] * columns + _columns(len(boxes[0]), columns))
    return boxes, sample.points, contiguous(scores, FLOAT32)


@lru_cache(maxsize=64)
def _columns(count: int, columns: int) -> Array:
    """For each pair any column, and the last."""
    return np.stack([np.arange(count) % columns, np.full(count, columns - 1)])
