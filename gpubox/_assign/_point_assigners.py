"""The assigners of anchor-free detectors."""

from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, ClassVar

from .._arrays import Array, no_autograph, no_compilers
from .._core.arguments import number, one_of, whole_number
from .._core.results import BoxTargets
from .._core.rules import atss, fcos, simota, task_aligned
from .._dispatch.anchors import PreparedAnchors
from .._dispatch.call import call
from .._dispatch.route import check_device
from ..anchors import Anchors
from ._base import BaseAssigner
from ._grid import prepare_points, strides_of
from ._point_matching import PointMatching


@no_autograph
class PointAssigner(BaseAssigner):
    """`kind` is its operation, whose fields after the anchors are `settings` and then the rest."""

    _points_argument = "points"

    def __init__(
        self,
        kind: Any,
        points: Anchors,
        settings: tuple[Any, ...],
        force: str | None,
        device: str | None,
        backend: str | None,
        check: bool,
    ) -> None:
        one_of(force, ("nearest", None), "force")
        prepared = prepare_points(points, self._points_argument)
        self._points = replace(points, boxes=prepared.boxes)
        super().__init__(
            kind(prepared, *settings, force, check_device(device), backend, bool(check))
        )

    @property
    def anchors(self) -> Anchors:
        """A read-only copy of those given."""
        return self._points

    points = anchors

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments()
        return {self._points_argument: arguments.pop("anchors"), **arguments}


class StaticAssigner(PointAssigner):
    @no_autograph
    def __call__(
        self, boxes: Any, labels: Any = None, *, ignore_regions: Any = None, valid_size: Any = None
    ) -> BoxTargets:
        """The targets of one image or a batch. The arguments are those of an `Assigner`'s call."""
        given = boxes, labels, ignore_regions, valid_size
        return BoxTargets(*call(self._operation, *given, None, None, None))


@dataclass(frozen=True)
class TaskAligned(PointMatching):
    anchors: PreparedAnchors
    top_k: int
    keep: int | None
    alpha: float
    beta: float
    from_logits: bool
    force: str | None
    device: str | None
    backend: str | None
    check: bool

    rule_module: ClassVar[ModuleType] = task_aligned

    def settings(self) -> tuple[float, ...]:
        least_side = strides_of(self.anchors)[:2][-1]  # The second level's, if there is one.
        return self.alpha, self.beta, least_side


class TaskAlignedAssigner(PointAssigner):
    """The rule of YOLOv8 and later: a box takes the points inside it that predict it best.

    Points rank by `score**alpha * CIoU**beta`, and `quality` is that, scaled so that a box's best
    point has the box's best CIoU.

    >>> points = gpubox.anchors.points((8, 24), [8], pixels=True)
    >>> assign = gpubox.TaskAlignedAssigner(points, top_k=1)
    >>> predicted = [[0, 0, 8, 8], [0, 0, 16, 8], [0, 0, 16, 8]]
    >>> assign([[0, 0, 16, 8]], [1], predicted, [[0.9], [0.2], [0.9]]).matches
    array([-1,  0, -1], dtype=int32)

    Args:
        points: From `anchors.points` or `Anchors.from_points`.
        top_k: How many points a box claims.
        keep: How many it keeps once conflicts are settled: 1 for a head that needs no NMS.
            As in ultralytics, `keep` equal to `top_k` sets no limit, and a box may win more.
        from_logits: Whether scores are logits of a sigmoid, and not probabilities.
        force: "nearest" gives a box that ends with no positive a free point. None does not.
        device, backend, check: As for `Assigner`.
    """

    @no_compilers
    def __init__(
        self,
        points: Anchors,
        *,
        top_k: int = 10,
        keep: int | None = None,
        alpha: float = 0.5,
        beta: float = 6.0,
        from_logits: bool = False,
        force: str | None = "nearest",
        device: str | None = None,
        backend: str | None = None,
        check: bool = True,
    ) -> None:
        settings = (
            whole_number(top_k, "top_k", 1),
            None if keep is None else whole_number(keep, "keep", 1),
            number(alpha, "alpha", 0, 100),
            number(beta, "beta", 0, 100),
            bool(from_logits),
        )
        super().__init__(TaskAligned, points, settings, force, device, backend, check)

    @no_autograph
    def __call__(
        self,
        boxes: Any,
        labels: Any,
        predicted: Array,
        scores: Array,
        *,
        ignore_regions: Any = None,
        valid_size: Any = None,
    ) -> BoxTargets:
        """The targets of one image or a batch. They carry no gradient.

        Args:
            boxes, labels, ignore_regions, valid_size: As for an `Assigner`.
            predicted: (B, A, 4) corners, in the units of the boxes.
            scores: (B, A, C). Label l is column l - 1.
        """
        given = boxes, labels, ignore_regions, valid_size, predicted, scores
        return BoxTargets(*call(self._operation, *given, None))


@dataclass(frozen=True)
class SimOTA(PointMatching):
    anchors: PreparedAnchors
    radius: float
    from_logits: bool
    force: str | None
    device: str | None
    backend: str | None
    check: bool

    rule_module: ClassVar[ModuleType] = simota

    def settings(self) -> tuple[float, ...]:
        return (self.radius,)


class SimOTAAssigner(PointAssigner):
    """YOLOX's rule: a box takes the cheapest points near its centre, more if it is predicted well.

    `quality` is the IoU of the point's prediction with its box.

    Args:
        radius: How far from a box's centre its own points lie, in strides.
        points, from_logits, force, device, backend, check: As for `TaskAlignedAssigner`.
    """

    @no_compilers
    def __init__(
        self,
        points: Anchors,
        *,
        radius: float = 1.5,
        from_logits: bool = False,
        force: str | None = "nearest",
        device: str | None = None,
        backend: str | None = None,
        check: bool = True,
    ) -> None:
        settings = number(radius, "radius", 0, 1e6), bool(from_logits)
        super().__init__(SimOTA, points, settings, force, device, backend, check)

    @no_autograph
    def __call__(
        self,
        boxes: Any,
        labels: Any,
        predicted: Array,
        scores: Array,
        objectness: Array = None,
        *,
        ignore_regions: Any = None,
        valid_size: Any = None,
    ) -> BoxTargets:
        """As `TaskAlignedAssigner`'s call. `objectness` is (B, A), and by default 1."""
        given = boxes, labels, ignore_regions, valid_size, predicted, scores, objectness
        return BoxTargets(*call(self._operation, *given))


@dataclass(frozen=True)
class ATSS(PointMatching):
    anchors: PreparedAnchors
    top_k: int
    force: str | None
    device: str | None
    backend: str | None
    check: bool

    rule_module: ClassVar[ModuleType] = atss

    def settings(self) -> tuple[float, ...]:
        return ()


class ATSSAssigner(StaticAssigner):
    """A box takes those of its nearest anchors whose IoU stands out. `quality` is centerness.

    >>> assign = gpubox.ATSSAssigner(gpubox.anchors.points((256, 256), scale=8, offset=0))
    >>> int((assign([[0.2, 0.2, 0.7, 0.7]]).labels > 0).sum())
    6

    Args:
        anchors: From any builder. mmdetection's are `anchors.points(shape, offset=0, scale=8)`.
        top_k: How many anchors of each level a box looks at.
        force, device, backend, check: As for `TaskAlignedAssigner`.
    """

    _points_argument = "anchors"

    @no_compilers
    def __init__(
        self,
        anchors: Anchors,
        *,
        top_k: int = 9,
        force: str | None = "nearest",
        device: str | None = None,
        backend: str | None = None,
        check: bool = True,
    ) -> None:
        settings = (whole_number(top_k, "top_k", 1),)
        super().__init__(ATSS, anchors, settings, force, device, backend, check)


@dataclass(frozen=True)
class FCOS(PointMatching):
    anchors: PreparedAnchors
    radius: float
    force: str | None
    device: str | None
    backend: str | None
    check: bool

    rule_module: ClassVar[ModuleType] = fcos

    def settings(self) -> tuple[float, ...]:
        strides = strides_of(self.anchors)
        return self.radius, strides[0], strides[-1]


class FCOSAssigner(StaticAssigner):
    """A box takes the points near its centre on the level for its size. `quality` is centerness.

    Args:
        points: torchvision's are `anchors.points(shape, (8, 16, 32, 64, 128), offset=0)`.
        radius: How far from a box's centre its points lie, in strides.
        force, device, backend, check: As for `TaskAlignedAssigner`.
    """

    @no_compilers
    def __init__(
        self,
        points: Anchors,
        *,
        radius: float = 1.5,
        force: str | None = "nearest",
        device: str | None = None,
        backend: str | None = None,
        check: bool = True,
    ) -> None:
        settings = (number(radius, "radius", 0, 1e6),)
        super().__init__(FCOS, points, settings, force, device, backend, check)
