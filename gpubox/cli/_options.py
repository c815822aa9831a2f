"""The options that commands share, and the dataset and assigner that they describe."""

import argparse
import csv
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from .. import Assigner, anchors, normalize_bboxes
from .._assign import FORCES
from .._dispatch.faults import PIXELS_FROM
from ..data import Dataset
from ..data._classes import trimmed
from ..data._messages import progress_bar
from ..data._policy import DIFFICULT_MODES, Policy
from ..voc._read import read

_PRESETS: dict[str, Callable[[], Any]] = {
    "ssd300": anchors.ssd300,
    "ssd300-coco": partial(anchors.ssd300, "coco"),
    "ssd300-torchvision": partial(anchors.ssd300, "torchvision"),
    "ssd512": anchors.ssd512,
    "ssdlite320": anchors.ssdlite320,
    "ssd_mobilenet300": anchors.ssd_mobilenet300,
}
_PRESET_NAMES = ", ".join([*_PRESETS, "retinanet"])
_FORCE_RULES = {rule or "none": rule for rule in FORCES}
_MAX_BATCH = 64
_TARGETS_PER_BATCH = 2**19  # 12 MB of dense targets


def add_reading_options(parser: argparse.ArgumentParser, *, default_classes: str) -> None:
    """The options of `voc.load` that make sense for one file too."""
    add = parser.add_argument_group("reading").add_argument
    add(
        "--classes",
        type=_names,
        metavar="A,B,C",
        help=f"class names, numbered from 1 (default: {default_classes})",
    )
    add("--origin", type=int, choices=(0, 1), default=1, help="first pixel (default: 1)")
    add(
        "--difficult",
        choices=DIFFICULT_MODES,
        default="keep",
        help="train on difficult boxes, drop them, or ignore their anchors (default: keep)",
    )
    add("--encoding", metavar="NAME", help="of files that are not UTF-8 or UTF-16, such as gbk")


def add_dataset_arguments(parser: argparse.ArgumentParser) -> None:
    """Which files a command reads."""
    parser.add_argument("path", type=Path, help="a VOC root, a folder of XML files, or one file")
    parser.add_argument("--split", metavar="NAME", help="read only ImageSets/Main/NAME.txt")


def add_matching_options(parser: argparse.ArgumentParser) -> None:
    """The anchors, and the options of `Assigner`."""
    add = parser.add_argument_group("matching").add_argument
    add(
        "--anchors",
        default="ssd300",
        metavar="PRESET|FILE.npy",
        help=f"one of {_PRESET_NAMES}, or a file of (A, 4) corners in 0..1 (default: ssd300)",
    )
    add(
        "--image-shape",
        type=_numbers(2, int),
        metavar="H,W",
        help="the network's input size, for retinanet or a file of anchors in pixels",
    )
    add(
        "--threshold",
        type=float,
        default=0.5,
        metavar="IOU",
        help="an anchor is positive above this IoU (default: 0.5)",
    )
    add("--inclusive", action="store_true", help="and also at exactly that IoU")
    add("--ignore-from", type=float, metavar="IOU", help="ignore other anchors from this IoU up")
    add(
        "--force",
        choices=_FORCE_RULES,
        default="bipartite",
        help="how a box under the threshold gets an anchor (default: bipartite)",
    )
    add(
        "--variances",
        type=_numbers(4, float),
        default=(1.0, 1.0, 1.0, 1.0),
        metavar="X,Y,W,H",
        help="divisors of the offsets (default: 1,1,1,1)",
    )


def _names(text: str) -> list[str]:
    """Names between commas or on lines of their own, as from `"$(cat classes.txt)"`."""
    rows = csv.reader(trimmed(text).splitlines(), skipinitialspace=True)
    return [name for row in rows for name in row]


def _numbers(count: int, kind: type[float]) -> Callable[[str], tuple[float, ...]]:
    def parse(text: str) -> tuple[float, ...]:
        try:
            numbers = tuple(map(kind, text.split(",")))
        except ValueError:
            numbers = ()
        if len(numbers) != count:
            raise argparse.ArgumentTypeError(f"expected {count} numbers and commas, got {text!r}")
        return numbers

    return parse


def matching_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `Assigner` that decide its results."""
    return {
        "threshold": args.threshold,
        "inclusive": args.inclusive,
        "ignore_from": args.ignore_from,
        "force": _FORCE_RULES[args.force],
        "variances": args.variances,
    }


def make_assigner(args: argparse.Namespace, **overrides: Any) -> Assigner:
    """The assigner that the options describe."""
    boxes = _read_anchors(args.anchors, args.image_shape)
    return Assigner(boxes, **matching_settings(args) | overrides)


def _read_anchors(source: str, image_shape: tuple[int, ...] | None) -> Any:
    if source in _PRESETS:
        if image_shape:
            raise ValueError(f"{source} has a fixed input size, so it takes no --image-shape")
        return _PRESETS[source]()
    if source == "retinanet":
        if not image_shape:
            raise ValueError("retinanet needs the network's input size: add --image-shape H,W")
        return anchors.retinanet(image_shape)
    if not source.lower().endswith(".npy"):
        raise ValueError(f"--anchors is {source!r}; expected {_PRESET_NAMES} or a .npy file")

    try:
        boxes = np.lib.format.open_memmap(source, "r")
    except (ValueError, SyntaxError, TokenError) as error:  # The header is read as Python.
        raise ValueError(f"{source!r} is not a .npy file of numbers ({error})") from None
    if boxes.ndim != 2 or boxes.shape[1] != 4 or boxes.dtype.kind not in "iuf":
        raise ValueError(f"{source!r} must hold (A, 4) numbers, got {boxes.dtype} {boxes.shape}")
    if not boxes.max(initial=0) > PIXELS_FROM:
        return np.array(boxes)
    if not image_shape:
        raise ValueError(f"the anchors in {source!r} seem to be in pixels: add --image-shape H,W")
    return normalize_bboxes(np.array(boxes), image_shape)


def read_leniently(args: argparse.Namespace, split: str | None = None) -> Dataset:
    """The dataset as far as it can be read, by default with whatever classes it has."""
    table = read(args.path, split=split, origin=args.origin, encoding=args.encoding, progress=True)
    return Dataset(table, Policy(args.classes or None, args.difficult, "skip"))


def batches(data: Dataset, assign: Assigner) -> Iterator[range]:
    """The indices of all images, in batches whose dense targets stay small."""
    size = max(1, min(_MAX_BATCH, _TARGETS_PER_BATCH // len(assign.anchors)))
    for start in progress_bar(range(0, len(data), size), "Assigning", "batch", shown=True):
        yield range(start, min(start + size, len(data)))
