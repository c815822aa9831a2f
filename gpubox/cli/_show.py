"""`gpubox show`."""

import argparse
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..data import Dataset
from ..data._messages import counted
from . import _options
from ._figures import COLOURS, Lettering, check_picture, drawing
from ._files import protect_dataset
from ._fit import Judge, Outcome
from ._terminal import as_option, say

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SUMMARY = "draw one image with its boxes and the anchors that they match"

_INCHES = 8
_MAX_PIXELS = (2000, 2000)
_MAX_NAMED_BOXES = 40  # beyond this, the names would hide the picture


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="FILE.xml", help="the annotation to draw")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT.png", help="the picture to write"
    )
    _options.add_reading_options(parser, default_classes="all that are found")
    _options.add_matching_options(parser)


def run(args: argparse.Namespace) -> None:
    if args.path.is_dir():
        raise ValueError(f"show draws one XML file, but {str(args.path)!r} is a folder")
    check_picture(args.output)
    assign = _options.make_assigner(args)
    data = _options.read_leniently(args)
    protect_dataset(args.output, data, args.anchors)

    (boxes,), (labels,) = data.batch([0])
    anchors, forced, (outcomes,) = Judge(assign)(boxes[None])
    positive = assign.anchors[anchors]
    unmatched = outcomes == Outcome.UNMATCHED
    crowded = len(boxes) > _MAX_NAMED_BOXES
    names = [] if crowded else [data.class_names[label - 1] for label in labels]
    title = f"{args.path.name} with {args.anchors} anchors"
    lettering = Lettering([title, *names])

    aspect = np.divide(*data.image_shapes[0]).clip(0.1, 10)
    inches = (_INCHES, min(aspect, 1.25) * _INCHES + 0.7)
    with drawing(args.output, inches, lettering) as figure:
        axes = figure.subplots()
        axes.imshow(_backdrop(data), extent=(0, 1, 1, 0), aspect=aspect, cmap="gray")
        axes.set(xlim=(0, 1), ylim=(1, 0), xticks=[], yticks=[], title=lettering(title))
        weight = 0.5 if crowded else 1
        layers = [
            ("threshold anchors", positive[~forced], COLOURS[Outcome.OVER_THRESHOLD], 0.9, "-"),
            ("forced anchors", positive[forced], COLOURS[Outcome.FORCED_ONLY], 2, "--"),
            ("matched boxes", boxes[~unmatched], "black", 2, "-"),
            ("unmatched boxes", boxes[unmatched], COLOURS[Outcome.UNMATCHED], 2, "-"),
        ]
        for name, corners, colour, width, dashes in layers:
            _outline(axes, corners, f"{name}: {len(corners):,}", colour, width * weight, dashes)
        for name, box in zip(names, boxes, strict=False):
            _caption(axes, box, lettering(name))
        figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=9)

    if data.report:
        say(data.report.summary(spell=as_option))
    say(
        f"Wrote {args.output}: {counted(len(boxes), 'box')}, "
        f"{counted((~forced).sum(), 'threshold anchor')}, {forced.sum():,} forced"
    )


def _backdrop(data: Dataset) -> NDArray[Any]:
    """The image as its labeller saw it, or a blank canvas."""
    from PIL import Image, ImageOps

    height, width = data.image_shapes[0].tolist()
    try:
        with Image.open(data.image_path(0)) as stored:
            upright = ImageOps.exif_transpose(stored)
            # Some labelling tools ignore a camera's rotation, and the size they record shows it.
            image = stored if stored.size == (width, height) != upright.size else upright
            if image.size != (width, height):
                warnings.warn(
                    f"the image is {image.width} x {image.height}, "
                    f"but its annotation says {width} x {height}",
                    stacklevel=1,
                )
            # 16-bit and float images would turn white in RGB.
            image = image.convert("F" if image.mode[0] in "IF" else "RGB")
            image.thumbnail(_MAX_PIXELS)
            return np.asarray(image)
    except (OSError, Image.DecompressionBombError) as error:
        warnings.warn(f"drawing on a blank canvas: {error}", stacklevel=1)
        return np.full((1, 1, 3), 0.95)


def _outline(
    axes: "Axes", corners: NDArray[np.float32], label: str, colour: str, width: float, dashes: str
) -> None:
    """Rectangles with a white rim, which shows them on any image."""
    from matplotlib.patheffects import withStroke

    # One line for all: round each box, then NaN to lift the pen.
    padded = np.pad(corners, [(0, 0), (0, 1)], constant_values=np.nan)
    x, y = padded[:, [0, 2, 2, 0, 0, 4]].ravel(), padded[:, [1, 1, 3, 3, 1, 4]].ravel()
    rim = withStroke(linewidth=width * 1.8, foreground="white", alpha=0.7)
    axes.plot(x, y, dashes, color=colour, linewidth=width, label=label, path_effects=[rim])


def _caption(axes: "Axes", box: NDArray[np.float32], name: str) -> None:
    room_above = box[1] > 0.04
    axes.annotate(
        name,
        (box[0], box[1]),
        xytext=(1, 2 if room_above else -2),
        textcoords="offset points",
        va="bottom" if room_above else "top",
        color="white",
        fontsize=9,
        bbox={"facecolor": "black", "linewidth": 0, "pad": 2},
        in_layout=False,
    )
