"""What a backend supplies.

Arguments arrive checked, C-contiguous, not empty, and on the backend's device: NumPy arrays for a
host backend, CuPy arrays for `cuda`. They are never written. Results are new arrays there, and on
the host they are 64-byte aligned. Shapes, defaults and messages are not a backend's business.

B = images or rows, A = anchors, G = boxes in an image, C = score columns.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, Protocol

from .._arrays import Array
from .._core.formulas import Box

BACKGROUND_LABEL, BACKGROUND_MATCH = 0, -1
IGNORED_LABEL, IGNORED_MATCH = -1, -2


class Force(IntEnum):
    NONE = 0
    BIPARTITE = 1
    LAST = 2
    FIRST = 3
    TIES = 4
    TIES_LAST = 5


class MatchRule(NamedTuple):
    """Every number is exact in float32, and both bounds are inclusive and above 0."""

    positive_from: float
    ignore_from: float  # Equal to `positive_from` when there is no ignore band.
    force: int
    variances: Box


class DetectRule(NamedTuple):
    first_class: int  # The first score column that is a class. It gets label 1.
    score_above: float  # Exact in the scores' dtype.
    iou_above: float  # Exact in float32.
    top_k: int  # At most A.
    max_detections: int
    window: Box  # What to clip to; infinite for no clipping.
    variances: Box


class Backend(Protocol):
    def prepare(self, columns: Array) -> Any:
        """A plan for these anchors: a read-only (4, A) float32 NumPy array for every backend.

        Many threads may use one plan at once.
        """

    def iou(self, a: Array, b: Array, kind: str) -> Array:
        """(B or 1, N, 4) and (B or 1, M, 4), both float32 or both float64, to (B, N, M)."""

    def assign(
        self, plan: Any, rule: MatchRule, boxes: Array, labels: Array, regions: Array = None
    ) -> tuple[Array, Array, Array]:
        """Labels (B, A), offsets (B, A, 4) and matches (B, A).

        `boxes` is (B, G, 4) float32, `labels` (B, G) int32 and `regions` (B, R, 4) float32; G and
        R may be 0. A box counts only if it `takes_part`, and a region only if it `is_real`.
        """

    def mine(self, losses: Array, labels: Array, ratio: float, at_least: int) -> Array:
        """The (B, A) bool mask of positives and hardest negatives.

        `losses` is float32 or float64. `labels` is int8, int32 or int64: above 0 is positive and
        0 is negative. `at_least` is at most A.
        """

    def nms(self, boxes: Array, starts: Array, iou_above: float) -> Array:
        """Which of (N, 4) float32 boxes survive, as (N,) bool.

        Rows `starts[i]:starts[i + 1]` (int64, none empty) are one class, best box first.
        """

    def detect(
        self, plan: Any, rule: DetectRule, offsets: Array, scores: Array
    ) -> tuple[Array, Array, Array, Array]:
        """Boxes (B, D, 4) float32, scores (B, D), labels (B, D) int32 and counts (B,) int32.

        `offsets` is (B, A, 4) float32, and `scores` (B, A, C) float32 or float64.
        """


class HostBackend(Backend, Protocol):
    """The facts for the input checks are always gathered on the host."""

    def map_rows(
        self, formula: Callable[..., Box], operands: list[Array], constants: tuple[Any, ...]
    ) -> Array:
        """`formula(xp, *rows, *constants)` for each row of one or two operands of one float dtype.

        The first is (N, 4), with N at least 16. The second is (M, 4), and repeats N / M times.
        """

    def flag_boxes(self, boxes: Array, labels: Array) -> int:
        """The union of the `flags` of (B, G, 4) boxes. G may be 0."""

    def find_stranded(self, plan: Any, boxes: Array) -> int:
        """The flat index of the first real box that overlaps no anchor, or -1."""
