"""Max-IoU label assignment, as in SSD and RetinaNet."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Unpack

from .._arrays import Array, no_autograph, no_compilers, to_plain
from .._core import formulas
from .._core.arguments import check_variances, number, one_of
from .._core.results import Detections, Targets
from .._core.stored import public
from .._core.types import AnchorForce, ArrayLike, ArrayT
from .._detect import DetectOptions, detect
from .._dispatch.anchors import named_anchors
from .._dispatch.call import call
from .._dispatch.elementwise import map_boxes
from .._dispatch.operands import stack_tensors
from ..anchors import Anchors
from ._base import BaseAssigner
from ._matching import FORCES, AnchorMatching


@public
@no_autograph
@dataclass(eq=False, repr=False)
class Assigner(BaseAssigner):
    """Max-IoU label assignment to a fixed set of anchors: prepare it once, and call it every step.

    An anchor is positive for its best box when their IoU is over `threshold`. A forced match then
    overrides that, so that small boxes get an anchor too. Here neither box reaches 0.5, both like
    anchor 0 best, and the default rule gives the loser its second choice:

    >>> assign = gpubox.Assigner([[0, 0, 10, 10], [4, 0, 14, 10]])
    >>> assign([[0, 0, 6, 6], [1, 1, 6, 6]], [7, 12]).labels
    array([ 7, 12], dtype=int32)

    Args:
        anchors: (A, 4) xyxy, in the same units as the boxes.
        threshold: The IoU that a positive must exceed.
        inclusive: Let an IoU equal to `threshold` count too.
        ignore_from: Ignore an anchor that is not positive if its best IoU is at least this.
        force: The rule for low-quality matches, under the threshold: "bipartite", "last", "first",
            "ties", "ties-last" or None.
        variances: What the four offsets are divided by.
        device: "cuda" or like "cuda:1" takes host boxes and leaves the targets on that GPU.
        backend: One of `available_backends()`. By default, the fastest for the data's device.
        check: Refuse bad boxes. If False they are padding. On a GPU only the first call
            synchronizes, and a later call's fault is raised by a call after it.

    Each argument can be read back as an attribute, and none can be changed. `anchors` is then a
    read-only float32 array on the host.
    """

    anchors: Any
    _: KW_ONLY
    threshold: float = 0.5
    inclusive: bool = False
    ignore_from: float | None = None
    force: AnchorForce | None = "bipartite"
    variances: Sequence[float] = (1, 1, 1, 1)
    _layout: Anchors | None = field(init=False, default=None)

    @no_compilers
    def _prepare(self) -> AnchorMatching:
        self.threshold, self.inclusive = number(self.threshold, "threshold"), bool(self.inclusive)
        if self.ignore_from is not None:
            self.ignore_from = number(self.ignore_from, "ignore_from")
            if not 0 < self.ignore_from <= self.threshold:
                raise ValueError(
                    f"ignore_from must be above 0 and at most the threshold, {self.threshold}, "
                    f"got {self.ignore_from}"
                )
        one_of(self.force, FORCES, "force")
        self.variances = check_variances(self.variances)
        prepared, image_shape = named_anchors(self.anchors), None
        if isinstance(self.anchors, Anchors) and self.anchors.pixels:
            self._layout = replace(self.anchors, boxes=prepared.boxes)
            image_shape = self._layout.image_shape
        self.anchors = prepared.boxes
        return AnchorMatching(**self._settings() | {"anchors": prepared}, image_shape=image_shape)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | ({"anchors": self._layout} if self._layout else {})

    @no_autograph
    def __call__(
        self,
        boxes: ArrayLike[ArrayT],
        labels: Array = None,
        *,
        ignore_regions: Array = None,
        valid_size: Array = None,
    ) -> Targets[ArrayT]:
        """The targets of one image or a batch, in the library of `boxes`.

        >>> gpubox.Assigner([[0, 0, 8, 8], [8, 0, 16, 8]])([[[9, 0, 16, 8]], []]).matches
        array([[-1,  0],
               [-1, -1]], dtype=int32)

        Args:
            boxes: The ground truth as xyxy: (G, 4), a padded (B, G, 4), or a list of (G, 4) arrays.
                A box of zero width or height is padding.
            labels: One for each box, from 1 up. By default all are 1.
            ignore_regions: Shaped like `boxes`, with a count of their own. An anchor that is not
                positive is ignored if more than half of it lies in one region.
            valid_size: (B, 2) or (2,): the height and width of each image within its padding, in
                the anchors' units. Anchors centred beyond it are ignored, and match nothing.
        """
        return Targets(*call(self._operation, boxes, labels, ignore_regions, valid_size))

    @no_autograph
    def decode(self, offsets: ArrayLike[ArrayT]) -> ArrayT:
        """The xyxy boxes of (..., A, 4) `offsets`: the inverse of the encoding. Gradients flow.

        >>> gpubox.Assigner([[0, 0, 10, 10]]).decode([[0.5, 0, 0, 0]])
        array([[ 5.,  0., 15., 10.]])
        """
        given, anchors = stack_tensors(offsets, "offsets"), self._operation.anchors
        shape = given.shape if hasattr(given, "shape") else to_plain(given, "offsets").shape
        is_known = getattr(shape, "rank", 0) is not None  # A graph may not know the number of axes.
        if is_known and (len(shape) < 2 or shape[-2] not in (anchors.count, None)):
            raise ValueError(
                f"offsets must have shape (..., {anchors.count}, 4), got {tuple(shape)}"
            )
        beside = anchors.beside(given)
        return map_boxes(formulas.decode, self.variances, offsets=given, anchors=beside)

    @no_autograph
    def detect(
        self, offsets: ArrayLike[ArrayT], scores: Array, **options: Unpack[DetectOptions]
    ) -> Detections[ArrayT]:
        """`gpubox.detect` with these anchors and variances, and this `backend` and `check`.

        >>> assign = gpubox.Assigner([[0, 0, 10, 10], [1, 0, 11, 10]])
        >>> found = assign.detect(np.zeros((1, 2, 4)), [[[0.3, 0.7], [0.1, 0.9]]])
        >>> found.counts, found.boxes[0, 0]
        (array([1], dtype=int32), array([ 1.,  0., 11., 10.], dtype=float32))

        Args:
            offsets, scores: (B, A, 4) and (B, A, C), or one image's without the B axis.
            **options: The other keywords of `gpubox.detect`, such as `iou_threshold`.
        """
        own: Any = {"variances": self.variances, "backend": self.backend, "check": self.check}
        return detect(offsets, scores, self._operation.anchors, **own, **options)
