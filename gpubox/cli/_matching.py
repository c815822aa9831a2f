"""The options that describe an assigner, and all that the commands ask of one."""

import argparse
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import Assigner, ATSSAssigner, FCOSAssigner, anchors
from .._assign import FORCES
from ..data import Dataset
from ..data._messages import progress_bar
from ._anchors import FIXED_PRESETS, PRESET_NAMES, read_anchors

_FORCE_RULES = {rule or "none": rule for rule in FORCES}
# Each with the side of its anchors in strides.
_POINT_RULES: dict[str, tuple[Callable[..., Any], int]] = {
    "atss": (ATSSAssigner, 8),
    "fcos": (FCOSAssigner, 1),
}
_POINT_STRIDES, _POINT_INPUT = (8, 16, 32, 64, 128), (640, 640)
_IOU_DEFAULTS = {
    "anchors": "ssd300",
    "threshold": 0.5,
    "inclusive": False,
    "ignore_from": None,
    "variances": (1.0, 1.0, 1.0, 1.0),
}
_MAX_BATCH = 64
_TARGETS_PER_BATCH = 2**19  # 12 MB of dense targets


def add_options(parser: argparse.ArgumentParser, *, fitting: bool = False) -> None:
    """The anchors, the network's input, and the options of `Assigner`."""
    add = parser.add_argument_group("matching").add_argument
    add(
        "--anchors",
        metavar="PRESET|FILE.npy",
        help="the anchors to compare with: " * fitting
        + f"one of {PRESET_NAMES}, or a file of (A, 4) xyxy (default: ssd300)",
    )
    add(
        "--image-shape",
        type=numbers(int, 2),
        required=fitting,
        metavar="H,W",
        help="the network's input size" + ", for retinanet or a file of anchors" * (not fitting),
    )
    add(
        "--letterbox", action="store_true", help="pad images to the input's shape, not stretch them"
    )
    add(
        "--threshold",
        type=float,
        metavar="IOU",
        help="an anchor is positive above this IoU (default: 0.5)",
    )
    add("--inclusive", action="store_true", help="and also at exactly that IoU")
    add("--ignore-from", type=float, metavar="IOU", help="ignore other anchors from this IoU up")
    add(
        "--force",
        choices=[*_FORCE_RULES, "nearest"],
        help="how a box under the threshold gets an anchor (default: bipartite or nearest)",
    )
    add(
        "--variances",
        type=numbers(float, 4),
        metavar="X,Y,W,H",
        help="divisors of the offsets (default: 1,1,1,1)",
    )
    parser.set_defaults(assigner="iou", point_strides=None, **_IOU_DEFAULTS)


def add_assigner_options(parser: argparse.ArgumentParser) -> None:
    """The rules that need no network, in place of matching by IoU."""
    add = parser.add_argument_group("other rules").add_argument
    add(
        "--assigner",
        choices=["iou", *_POINT_RULES],
        help="atss and fcos assign to points, in an input of 640,640 by default (default: iou)",
    )
    add(
        "--strides",
        dest="point_strides",
        type=numbers(int),
        metavar="S,S,...",
        help="of those points (default: 8,16,32,64,128)",
    )


def numbers(kind: type[float], count: int | None = None) -> Callable[[str], tuple[float, ...]]:
    """The type of an option that takes numbers between commas."""

    def parse(text: str) -> tuple[float, ...]:
        try:
            values = tuple(map(kind, text.split(",")))
        except ValueError:
            values = ()
        if not values or len(values) != (count or len(values)):
            wanted = f"{count or 'some'} numbers and commas"
            raise argparse.ArgumentTypeError(f"expected {wanted}, got {text!r}")
        return values

    return parse


class Outcome(IntEnum):
    """What a box gets from assignment."""

    OVER_THRESHOLD = 0  # at least one anchor that passes the threshold, or that a point rule chose
    FORCED_ONLY = 1
    UNMATCHED = 2


class Matches(NamedTuple):
    """The positive anchors of a batch, image by image, and what became of its boxes."""

    anchors: NDArray[np.intp]  # (P,)
    rows: NDArray[np.intp]  # (P,), each one's box
    forced: NDArray[np.bool_]  # (P,)
    outcomes: NDArray[np.int8]  # (B, G)


class Matcher:
    """The assigner that the options describe, or the same with other anchors.

    Attributes:
        settings: The keyword arguments of the assigner that decide its results.
        name: Of the anchors, or of the point rule.
        threshold: The IoU that a positive must exceed; None under a point rule.
        input_shape: The network's `(height, width)`, if it is known.
        letterbox: The same if images are letterboxed, else None.
    """

    def __init__(self, args: argparse.Namespace, boxes: Any = None, **placement: Any) -> None:
        self.input_shape: tuple[int, int] | None = args.image_shape
        self.threshold: float | None = None
        self.name: str = args.anchors
        if args.assigner in _POINT_RULES:
            self._use_points(args)
        else:
            self._use_iou(args, boxes)
        if args.letterbox and not self.input_shape:
            raise ValueError("--letterbox needs the network's input size: add --image-shape H,W")
        self.letterbox = self.input_shape if args.letterbox else None
        self.assign = self._build(**self.settings, **placement)
        self.anchors = np.asarray(self.assign.anchors)

    def _use_points(self, args: argparse.Namespace) -> None:
        unused = [name for name, value in _IOU_DEFAULTS.items() if getattr(args, name) != value]
        if unused or args.force not in (None, "nearest", "none"):
            option = f"--{unused[0].replace('_', '-')}" if unused else f"--force {args.force}"
            raise ValueError(f"{option} belongs to --assigner iou, not to {args.assigner}")
        kind, scale = _POINT_RULES[args.assigner]
        self.name, self.input_shape = args.assigner, args.image_shape or _POINT_INPUT
        strides = args.point_strides or _POINT_STRIDES
        self._build = partial(
            kind, anchors.points(self.input_shape, strides, offset=0, scale=scale)
        )
        self.settings: dict[str, Any] = {"force": None if args.force == "none" else "nearest"}

    def _use_iou(self, args: argparse.Namespace, boxes: Any) -> None:
        if args.point_strides:
            raise ValueError("--strides belongs to --assigner atss or fcos")
        if args.force == "nearest":
            raise ValueError("--force nearest belongs to --assigner atss or fcos")
        if boxes is None:
            boxes = read_anchors(args.anchors, args.image_shape)
            if args.anchors in FIXED_PRESETS:
                side = int(boxes.image_shape[0])
                if args.image_shape not in (None, (side, side)):
                    raise ValueError(f"{args.anchors} has a fixed input size of {side},{side}")
                self.input_shape = side, side
        self._build, self.threshold = partial(Assigner, boxes), args.threshold
        self.settings = {
            "threshold": args.threshold,
            "inclusive": args.inclusive,
            "ignore_from": args.ignore_from,
            "force": _FORCE_RULES[args.force or "bipartite"],
            "variances": args.variances,
        }

    @cached_property
    def _unforced(self) -> Any:
        return self._build(**{**self.settings, "force": None})

    def words(self, outcome: Outcome) -> str:
        if outcome == Outcome.OVER_THRESHOLD and self.threshold is None:
            return "by the rule"
        return outcome.name.lower().replace("_", " ")

    @property
    def unforced_anchor(self) -> str:
        """What to call a positive that was not forced."""
        return "chosen anchor" if self.threshold is None else "threshold anchor"

    @property
    def framing(self) -> str:
        """How images reach the network, in words."""
        how = "letterboxed" if self.letterbox else "stretched"
        return "{} to {} x {}".format(how, *self.input_shape[::-1]) if self.input_shape else how

    def matches(self, boxes: NDArray[np.float32]) -> Matches:
        """Tells forced matches from the others, by assigning with and without the force rule."""
        matches = self.assign(boxes).matches
        images, positive = np.divmod(np.flatnonzero(matches >= 0), matches.shape[1])
        rows = matches[images, positive]
        forced = self._unforced(boxes).matches[images, positive] != rows

        outcomes = np.full(boxes.shape[:2], Outcome.UNMATCHED, np.int8)
        outcomes[images, rows] = Outcome.FORCED_ONLY
        outcomes[images[~forced], rows[~forced]] = Outcome.OVER_THRESHOLD
        return Matches(positive, rows, forced, outcomes)

    def batches(self, data: Dataset) -> Iterator[range]:
        """The indices of all images, in batches whose dense targets stay small."""
        size = max(1, min(_MAX_BATCH, _TARGETS_PER_BATCH // len(self.anchors)))
        for start in progress_bar(range(0, len(data), size), "Assigning", "batch", shown=True):
            yield range(start, min(start + size, len(data)))
