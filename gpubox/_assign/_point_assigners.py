"""The assigners of anchor-free detectors."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any, ClassVar, Literal

from .._arrays import Array, no_autograph, no_compilers
from .._core.arguments import number, one_of, whole_number
from .._core.results import BoxTargets
from .._core.rules import atss, fcos, simota, task_aligned
from .._core.stored import public
from .._core.types import ArrayLike, ArrayT
from .._dispatch.anchors import named_anchors
from .._dispatch.call import call
from ..anchors import Anchors
from ._base import BaseAssigner
from ._grid import describe_layout
from ._point_matching import PointMatching

_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "top_k": partial(whole_number, low=1),
    "keep": lambda keep, name: None if keep is None else whole_number(keep, name, 1),
    "alpha": partial(number, high=100),
    "beta": partial(number, high=100),
    "radius": partial(number, high=1e6),
    "from_logits": lambda flag, _: bool(flag),
}


@no_autograph
@dataclass(kw_only=True, eq=False, repr=False)
class PointAssigner(BaseAssigner):
    """A subclass names its rule, and has a field `points` or `anchors`."""

    force: Literal["nearest"] | None = "nearest"
    """"nearest" gives a box that ends with no positive a free point. None does not."""
    _rule: ClassVar[ModuleType]

    def __init_subclass__(cls, rule: ModuleType | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if rule:
            cls._rule = PointMatching.modules[_name_of(rule)] = rule

    @no_compilers
    def _prepare(self) -> PointMatching:
        one_of(self.force, ("nearest", None), "force")
        for name in _CHECKS.keys() & self._settings().keys():
            setattr(self, name, _CHECKS[name](getattr(self, name), name))
        settings = self._settings()
        name = "points" if "points" in settings else "anchors"
        points = settings.pop(name)
        layout, prepared = describe_layout(points, name), named_anchors(points)
        setattr(self, name, replace(points, boxes=prepared.boxes))
        return PointMatching(rule=_name_of(self._rule), anchors=prepared, layout=layout, **settings)


def _name_of(rule: ModuleType) -> str:
    return rule.__name__.rpartition(".")[2]


@dataclass(eq=False, repr=False)
class OnPoints(PointAssigner):
    points: Anchors
    """A read-only copy of those given."""

    @property
    def anchors(self) -> Anchors:
        """The same as `points`."""
        return self.points


class StaticAssigner(PointAssigner):
    @no_autograph
    def __call__(
        self,
        boxes: ArrayLike[ArrayT],
        labels: Array = None,
        *,
        ignore_regions: Array = None,
        valid_size: Array = None,
    ) -> BoxTargets[ArrayT]:
        """The targets of one image or a batch, in the library of `boxes`.

        >>> assign = gpubox.FCOSAssigner(gpubox.anchors.points((8, 24), [8], pixels=True))
        >>> assign([[8, 0, 16, 8]], [7]).labels
        array([0, 7, 0], dtype=int32)

        Args:
            boxes, labels, ignore_regions, valid_size: As for an `Assigner`.
        """
        given = boxes, labels, ignore_regions, valid_size
        return BoxTargets(*call(self._operation, *given, None, None, None))


@public
@dataclass(eq=False, repr=False)
class TaskAlignedAssigner(OnPoints, rule=task_aligned):
    """The rule of YOLOv8 and later: a box takes the points inside it that predict it best.

    Points rank by `score**alpha * CIoU**beta`, and `quality` is that, scaled so that a box's best
    point has the box's best CIoU.

    >>> points = gpubox.anchors.points((8, 24), [8], pixels=True)
    >>> gpubox.TaskAlignedAssigner(points, top_k=7, keep=1).keep
    1

    Args:
        points: From `anchors.points` or `Anchors.from_points`.
        top_k: How many points a box claims.
        keep: How many it keeps once conflicts are resolved: 1 for a head that needs no NMS.
            As in ultralytics, `keep` equal to `top_k` sets no limit, and a box may win more.
        alpha, beta: The powers of the score and of the CIoU.
        from_logits: Whether scores are logits of a sigmoid, and not probabilities.
        force: "nearest" gives a box that ends with no positive a free point. None does not.
        device, backend, check: As for `Assigner`. Predictions in another format are refused too.
    """

    _: KW_ONLY
    top_k: int = 10
    keep: int | None = None
    alpha: float = 0.5
    beta: float = 6.0
    from_logits: bool = False

    @no_autograph
    def __call__(
        self,
        boxes: ArrayLike[ArrayT],
        labels: Array,
        predicted: Array,
        scores: Array,
        *,
        ignore_regions: Array = None,
        valid_size: Array = None,
    ) -> BoxTargets[ArrayT]:
        """The targets of one image or a batch. They carry no gradient.

        They are in the library of `boxes`, or of `predicted` if only that is on a GPU. A prediction
        that is not finite is never chosen, and is no error.

        >>> points = gpubox.anchors.points((8, 24), [8], pixels=True)
        >>> assign = gpubox.TaskAlignedAssigner(points, top_k=1)
        >>> predicted = [[0, 0, 8, 8], [0, 0, 16, 8], [0, 0, 16, 8]]
        >>> assign([[0, 0, 16, 8]], [1], predicted, [[0.9], [0.2], [0.9]]).matches
        array([-1,  0, -1], dtype=int32)

        Args:
            boxes, labels, ignore_regions, valid_size: As for an `Assigner`.
            predicted: (B, A, 4) xyxy, in the units of the boxes.
            scores: (B, A, C). Label l is column l - 1.
        """
        given = boxes, labels, ignore_regions, valid_size, predicted, scores
        return BoxTargets(*call(self._operation, *given, None))


@public
@dataclass(eq=False, repr=False)
class SimOTAAssigner(OnPoints, rule=simota):
    """YOLOX's rule: a box takes the cheapest points near its centre.

    It takes more if it is predicted well (dynamic k). `quality` is the IoU of the point's
    prediction with its box.

    >>> gpubox.SimOTAAssigner(gpubox.anchors.points((640, 640)), radius=2.5).radius
    2.5

    Args:
        radius: How far from a box's centre its own points lie, in strides.
        points, from_logits, force, device, backend, check: As for `TaskAlignedAssigner`.
    """

    _: KW_ONLY
    radius: float = 1.5
    from_logits: bool = False

    @no_autograph
    def __call__(
        self,
        boxes: ArrayLike[ArrayT],
        labels: Array,
        predicted: Array,
        scores: Array,
        objectness: Array = None,
        *,
        ignore_regions: Array = None,
        valid_size: Array = None,
    ) -> BoxTargets[ArrayT]:
        """The targets of one image or a batch, as from a `TaskAlignedAssigner`.

        >>> assign = gpubox.SimOTAAssigner(gpubox.anchors.points((8, 16), [8], pixels=True))
        >>> assign([[0, 0, 16, 8]], [1], [[0, 0, 8, 8], [4, 0, 16, 8]], [[0.5], [0.5]]).quality
        array([0.  , 0.75], dtype=float32)

        Args:
            boxes, labels, predicted, scores, ignore_regions, valid_size: As for that one.
            objectness: (B, A), and by default 1.
        """
        given = boxes, labels, ignore_regions, valid_size, predicted, scores, objectness
        return BoxTargets(*call(self._operation, *given))


@public
@dataclass(eq=False, repr=False)
class ATSSAssigner(StaticAssigner, rule=atss):
    """A box takes those of its nearest anchors whose IoU stands out. `quality` is centerness.

    >>> assign = gpubox.ATSSAssigner(gpubox.anchors.points((256, 256), scale=8, offset=0))
    >>> int((assign([[0.2, 0.2, 0.7, 0.7]]).labels > 0).sum())
    6

    Args:
        anchors: From any builder. mmdetection's are `anchors.points(shape, offset=0, scale=8)`.
        top_k: How many anchors of each level a box looks at.
        force, device, backend, check: As for `TaskAlignedAssigner`.
    """

    anchors: Anchors
    _: KW_ONLY
    top_k: int = 9

    @property
    def points(self) -> Anchors:
        """The same as `anchors`."""
        return self.anchors


@public
@dataclass(eq=False, repr=False)
class FCOSAssigner(OnPoints, StaticAssigner, rule=fcos):
    """A box takes the points near its centre on the level for its size. `quality` is centerness.

    >>> assign = gpubox.FCOSAssigner(gpubox.anchors.points((8, 24), [8], pixels=True))
    >>> assign([[0, 0, 20, 8]]).quality.round(2)
    array([0.5 , 0.82, 0.  ], dtype=float32)

    Args:
        points: torchvision's are `anchors.points(shape, (8, 16, 32, 64, 128), offset=0)`.
        radius: How far from a box's centre its points lie, in strides.
        force, device, backend, check: As for `TaskAlignedAssigner`.
    """

    _: KW_ONLY
    radius: float = 1.5
