"""What a backend supplies.

Arguments arrive checked, C-contiguous and on the backend's device: NumPy arrays for a host backend,
CuPy arrays for `cuda`. They are never written. Results arrive allocated, not empty and not
initialised, and the backend fills them. Shapes, defaults and messages are not its business.

B = images or rows, A = anchors, G = boxes in an image, C = score columns. *Readable* floats are
float32, float64, half precision or bfloat16.

A function that reads predictions gives a *finding*, which says whether it met a wrong one. On the
host it is a bool. On a GPU it is a uint32 array without axes: 0, or the complement of the lowest
flat index of such a prediction.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum
from types import ModuleType
from typing import Any, NamedTuple, Protocol

from .._arrays import Array
from .._core.formulas import Box
from .._core.traits import Frame

BACKGROUND_LABEL, BACKGROUND_MATCH = 0, -1
IGNORED_LABEL, IGNORED_MATCH = -1, -2
SAMPLE_SIZE = 64
POISONED_LABEL = 2**30
"""It has no column in any logits, and so makes a loss NaN. float32 holds it too."""


class Force(IntEnum):
    NONE = 0
    BIPARTITE = 1
    LAST = 2
    FIRST = 3
    TIES = 4
    TIES_LAST = 5


class Batch(NamedTuple):
    """Only valid boxes count: see `is_valid_gt` and `is_valid_box`. G and R may be 0."""

    boxes: Array  # (B, G, 4) float32
    labels: Array = None  # (B, G) int32, or on a GPU int64 too. Only the checks take None, for 1.
    regions: Array = None  # (B, R, 4) float32, or None
    sizes: Array = None  # (B, 2) float32: each image's valid height and width, or None


class MatchRule(NamedTuple):
    """Both bounds are exact in float32, inclusive and above 0."""

    positive_from: float
    ignore_from: float  # Equal to `positive_from` when there is no ignore band.
    force: int
    steps: tuple[float, float]  # For `bipartite.distance`.


class QueryRule(NamedTuple):
    weights: tuple[float, ...]  # Of the class cost, L1 and GIoU.
    is_focal: bool
    from_logits: bool
    groups: int  # It divides A.


class PointGrid(NamedTuple):
    """Points on a backend's device, in pixels."""

    levels: Array  # (L, 9) float64: a `grid.Level` in each row.
    points: Array  # (3, A + 16) float32: x, y and stride, then spare columns.
    anchors: Array  # (A, 4) float32


class PointRule(NamedTuple):
    """How to run a module of `_core/rules`."""

    settings: Any  # The module's `Settings`, in float32.
    top_k: int  # At most A.
    keep: int  # At most A.
    forces: bool
    from_logits: bool
    scale: Box  # From the units of boxes, predictions and sizes to pixels.
    image_shape: tuple[float, float]


class Predictions(NamedTuple):
    """Each is float32, half precision or bfloat16."""

    boxes: Array  # (B, A, 4)
    scores: Array  # (B, A, C). A box whose label has no column is padding.
    objectness: Array  # (B, A), or None for 1.


class DetectRule(NamedTuple):
    first_class: int  # The first score column that is a class. It gets label 1.
    classes: int  # How many columns are, from there on.
    score_above: float  # Exact in the dtype of the resulting scores.
    iou_above: float  # Exact in float32.
    top_k: int  # At most A.
    window: Box  # What to clip to; infinite for no clipping.
    variances: Box
    sums_rows: bool  # Whether each row of scores must sum to 1.


class FocalRule(NamedTuple):
    """The last arguments of the formulas in `_core/losses.py`."""

    weights: tuple[float, float]
    gamma: float
    power: int


class FocalBatch(NamedTuple):
    """N = B * A. `Rows` are readable and contiguous, except that there may be gaps between rows.

    On a GPU a label may lack a column, which must make the loss NaN.
    """

    logits: Array  # (N, C) `Rows`
    labels: Array  # (N,) int32 or int64
    quality: Array  # (N,) in the loss's dtype, or None


class MultiboxBatch(NamedTuple):
    """As in `FocalBatch`."""

    logits: Array  # (N, C) `Rows`
    offsets: Array  # (N, 4) `Rows`
    labels: Array  # (N,) int32 or int64
    wanted: Array  # (N * 4,) target offsets in the loss's dtype


class Mined(NamedTuple):
    """What SSD's loss saves for its gradient."""

    keep: Array  # (N,) bool: the anchors whose cross-entropy counts
    divisor: Array  # (1,) in the loss's dtype


class Subject(IntEnum):
    """What a trait is of. In a set of all traits, each has its own sixteen bits."""

    BOXES = 0
    REGIONS = 16
    SIZES = 32
    PREDICTIONS = 48


class Sample(NamedTuple):
    """At most `SAMPLE_SIZE` pairs of predictions, on the host for every backend."""

    rows: Array  # (2, n) int64: the flat indices of the near and of the far ones
    points: Array  # (2, n) float32: the far ones' x and y
    frame: Frame


class Outputs(NamedTuple):
    """A network's, as a backend has read them."""

    boxes: Array  # (..., A, 4) readable, but not float64
    scores: Array  # (..., A, C) readable, or None
    objectness: Array  # (..., A), or None
    finding: Any


class Backend(Protocol):
    def prepare(self, columns: Array) -> Any:
        """A plan for these anchors: a read-only (4, A) float32 NumPy array for every backend.

        Many threads may use one plan at once.
        """

    def map_rows(
        self,
        formula: Callable[..., Any],
        boxes: Sequence[Array],
        numbers: Sequence[Any],
        rows: tuple[int, ...],
        result: Array,
    ) -> bool:
        """`formula(xp, *boxes, *numbers)` for each of `rows`, and whether that is known finite.

        The arrays have any strides and broadcast to `rows`, boxes with 4 more on the last axis. On
        the host they have the result's dtype. A number may also be a constant, or a tuple of four.
        """

    def iou(self, a: Array, b: Array, kind: str, result: Array) -> None:
        """(B or 1, N, 4) and (B or 1, M, 4) to (B, N, M), all float32 or all float64."""

    def assign(
        self,
        plan: Any,
        rule: MatchRule,
        variances: Box,
        batch: Batch,
        targets: Sequence[Array],
    ) -> None:
        """Fill labels (B, A), offsets (B, A, 4) and matches (B, A)."""

    def assign_points(
        self,
        module: ModuleType,
        rule: PointRule,
        grid: PointGrid,
        batch: Batch,
        predictions: Predictions | None,
        targets: Sequence[Array],
    ) -> Any:
        """Fill labels (B, A), boxes (B, A, 4), matches (B, A) and quality (B, A).

        A prediction that is not `is_usable` is never chosen. The finding is a score or an
        objectness that was read and `is_misread`.
        """

    def mine(self, losses: Array, labels: Array, ratio: float, at_least: int, keep: Array) -> None:
        """Fill the (B, A) bool mask of positives and hardest negatives.

        `losses` is readable. `labels` is int8, int32 or int64: above 0 is positive and 0 is
        negative. `at_least` is at most A.
        """

    def focal_loss(self, rule: FocalRule, batch: FocalBatch, loss: Array) -> None:
        """Fill the sum, which has no axes."""

    def focal_gradient(
        self, rule: FocalRule, batch: FocalBatch, upstream: Array, gradient: Array
    ) -> None:
        """Fill the flat gradient, times (1,) `upstream` unless that is None."""

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        """A new (N,) array of float32 or float64, with 0 for ignored anchors."""

    def multibox_loss(
        self, batch: MultiboxBatch, alpha: float, entropy: Array, mined: Mined, loss: Array
    ) -> None:
        """Add the anchors whose entropy is NaN to the mask, and fill the divisor and the loss."""

    def multibox_gradient(
        self,
        batch: MultiboxBatch,
        alpha: float,
        mined: Mined,
        upstream: Array,
        gradients: Sequence[Array],
    ) -> None:
        """Fill the flat gradients of logits and offsets, as `focal_gradient` does."""

    def sample(
        self, labels: Array, count: int, most_positives: int, seed: Any, keep: Array
    ) -> None:
        """Fill the (B, A) bool mask of the positives and negatives with the highest random keys.

        `labels` is as for `mine`. `seed` is an int64, or on a GPU an integer array without axes.
        """

    def match_proposals(
        self,
        proposals: Array,
        positive_from: float,
        variances: tuple[float, ...],
        batch: Batch,
        targets: Sequence[Array],
    ) -> Any:
        """`assign` for (B, A, 4) float32 proposals. One that is not `is_valid_box` is ignored.

        The finding is one that `is_inverted`.
        """

    def match_queries(
        self,
        rule: QueryRule,
        batch: Batch,
        predicted: Array,
        scores: Array,
        targets: Sequence[Array],
    ) -> Any:
        """Fill labels (N, A), boxes (N, A, 4), matches (N, A) and quality (N, A).

        `predicted` is (N, A, 4) and `scores` (N, A, C), both readable but not float64. Set n is of
        image `n % B`. A box whose label has no column does not count. A query with a bad value
        among those that are read is never matched, and no pair is made at `MASKED_COST`. The
        finding is a probability that was read and `is_misread`.
        """

    def nms(self, boxes: Array, scores: Array, labels: Array, iou_above: float, kept: Array) -> Any:
        """Write the survivors' indices to the start of `kept`, best first, and give their count.

        `boxes` is (N, 4) float32, `scores` float32 or float64, and `labels` any dtype or None. On
        a GPU the count is an array without axes, and boxes may still be unchecked.
        """

    def detect(
        self, anchors: Array, rule: DetectRule, boxes: Array, scores: Array, found: Sequence[Array]
    ) -> Any:
        """Fill boxes (B, D, 4), scores (B, D), labels (B, D) and counts (B,).

        `boxes` is (B, A, 4) float32: offsets from (A, 4) `anchors`, or xyxy if those are None.
        `scores` is (B, A, C) and readable. What is not `is_detectable` is dropped, after `top_k`
        has counted it. The finding is a score that `is_misread`, or such a sum.
        """


class HostBackend(Backend, Protocol):
    """On a GPU, `check` in the CUDA backend does all this in one launch."""

    def box_traits(self, boxes: Array, labels: Array, classes: int, view: Box) -> int:
        """The union of the traits of (B, G, 4) boxes. G may be 0."""

    def typical_traits(self, boxes: Array, points: Array, scores: Array, frame: Frame) -> int:
        """Of a `Sample`'s (2, n, 4) boxes and (2, n) scores, in float32."""

    def find_stranded(self, plan: Any, boxes: Array) -> int:
        """The flat index of the first valid box that overlaps no anchor, or -1."""
