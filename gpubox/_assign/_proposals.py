"""Matching boxes to the proposals of a two-stage detector."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Adapter, Array, leading_array, no_autograph
from .._backends import portable
from .._backends.protocol import Outputs
from .._core.arguments import FLOAT32, INT32, check_variances, contiguous, number, same_shape
from .._core.formulas import Box
from .._core.outputs import is_inverted
from .._core.results import Targets
from .._core.types import ArrayLike, ArrayT, BackendName
from .._core.units import require_float32_precision
from .._dispatch.batch import (
    check_batch_shapes,
    ground_truth,
    require_box_batch,
    take_batch,
    take_boxes,
)
from .._dispatch.call import call
from .._dispatch.checks import Checks, Verdict, faults
from .._dispatch.operation import Operation, Spec
from .._dispatch.portable import as_portable_batch
from .._dispatch.route import Route, check_device
from ._matching import AnchorMatching, iou_bounds
from ._predictions import leading_argument

_CHECKS = Checks(faults.of_proposals())


@no_autograph
def match_proposals(
    proposals: ArrayLike[ArrayT],
    boxes: Array,
    labels: Array = None,
    *,
    threshold: float = 0.5,
    inclusive: bool = True,
    variances: Sequence[float] = (1, 1, 1, 1),
    device: str | None = None,
    backend: BackendName | None = None,
    check: bool = True,
) -> Targets[ArrayT]:
    """The targets of each image's own proposals, which take the place of anchors.

    A proposal is positive for its best box when their IoU reaches `threshold`, and no match is
    forced. A proposal that has no width or height, or is not finite, is padding and is ignored:

    >>> proposals = [[0, 0, 10, 10], [8, 8, 20, 20], [0, 0, 0, 0]]
    >>> gpubox.match_proposals(proposals, [[0, 0, 10, 5]], [7]).labels
    array([ 7,  0, -1], dtype=int32)

    Args:
        proposals: xyxy: (P, 4), a padded (B, P, 4), or a list of (P, 4) arrays, whose targets
            are padded to the longest. To train on the ground truth too, append them.
        boxes, labels: As for an `Assigner`, and in the units of the proposals.
        threshold: The IoU that a positive must reach.
        inclusive: Let an IoU equal to `threshold` count.
        variances: What the four offsets are divided by. Faster R-CNN's are (0.1, 0.1, 0.2, 0.2).
        device, backend: As for an `Assigner`.
        check: Refuse bad boxes and inverted proposals, for which it synchronizes once with a GPU.
            If False they are padding.
    """
    matching = ProposalMatching(
        number(threshold, "threshold"),
        bool(inclusive),
        check_variances(variances),
        check_device(device, backend),
        backend,
        bool(check),
    )
    return Targets(*call(matching, proposals, boxes, labels))


@dataclass(slots=True)
class ProposalMatching(Operation):
    threshold: float
    inclusive: bool
    variances: Box
    device: str | None
    backend: str | None
    check: bool

    name = "match_proposals"
    arguments = ragged = "proposals", "boxes", "labels"
    takes_one_image = feeds_training = True
    poison = AnchorMatching.poison

    @property
    def synchronizes(self) -> bool:
        return self.check

    def lead(self, *given: Any) -> Any:
        return leading_argument(given[0], leading_array(given[1]))

    def take(self, route: Route, proposals: Any, boxes: Any, labels: Any) -> Sequence[Array]:
        return take_boxes(route, proposals, "proposals")[0], *take_batch(route, boxes, labels)[:2]

    def check_shapes(self, proposals: Any, boxes: Any, labels: Any) -> None:
        require_box_batch(proposals.shape, "proposals")
        check_batch_shapes(boxes, labels)
        if not same_shape(proposals.shape[:-2], boxes.shape[:-2]):
            raise ValueError(
                "proposals and boxes must be of the same images, "
                f"got shapes {proposals.shape} and {boxes.shape}"
            )

    def results(self, proposals: Any, *_: Any) -> Sequence[Spec]:
        shape = tuple(proposals.shape[:-1])
        return (shape, INT32), ((*shape, 4), FLOAT32), (shape, INT32)

    def run(self, route: Route, results: Sequence[Array], given: Array, *arrays: Array) -> None:
        if given.ndim == 2:
            given, results = given[None], [part[None] for part in results]
        if self.check and type(given) is np.ndarray:
            require_float32_precision(given, "proposals")
        (proposals,) = route.to_backend(contiguous(given, FLOAT32))
        positive_from, _ = iou_bounds(self.threshold, self.inclusive, None)
        truth = ground_truth(route, *arrays)
        finding = route.backend.match_proposals(
            proposals, positive_from, self.variances, truth.batch, results
        )
        if self.check:
            _CHECKS.run(route, truth, Outputs(proposals, None, None, finding))

    def portable(self, library: Adapter, proposals: Array, *truth: Array) -> Sequence[Array]:
        positive_from, _ = iou_bounds(self.threshold, self.inclusive, None)
        batch = as_portable_batch(library, *truth)
        return portable.match_proposals(library, proposals, positive_from, self.variances, batch)

    def judge(self, library: Adapter, proposals: Array, *truth: Array) -> Verdict | None:
        if not self.check:
            return None
        xp = library.xp
        finding = xp.any(is_inverted(library.coordinates(xp.astype(proposals, xp.float32))))
        outputs = Outputs(proposals, None, None, finding)
        return _CHECKS.judge(library, as_portable_batch(library, *truth), outputs)
