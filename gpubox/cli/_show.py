"""`gpubox show`."""

import argparse
from pathlib import Path

from ..data import Dataset, Hint
from ..data._messages import AnnotationError, counted
from ..data._splits import without_suffix
from . import _matching, _reading
from ._figures import check_picture
from ._files import protect_dataset
from ._matching import Matcher
from ._show_plot import plot_matches
from ._terminal import as_option, say

SUMMARY = "draw one image with its boxes and the anchors that they match"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _reading.add_options(parser)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="OUT.png", help="the picture to write")
    add(
        "--image", metavar="NAME", help="an image's name or COCO id (default: the first with boxes)"
    )
    add("--box", type=int, metavar="N", help="draw the anchors of only the box with this number")
    _matching.add_options(parser)
    _matching.add_assigner_options(parser)


def run(args: argparse.Namespace) -> None:
    check_picture(args.output)
    matcher = Matcher(args)
    data = _reading.load(args)
    protect_dataset(args.output, data, args.anchors)

    image = _chosen(data, args.image)
    boxes, _ = data.batch([image], letterbox=matcher.letterbox)
    count = boxes.shape[1]
    if args.box is not None and not 1 <= args.box <= count:
        raise ValueError(
            f"--box is {args.box}, but {data.ids[image]!r} has {counted(count, 'box')}"
        )
    matches = matcher.matches(boxes)
    box = None if args.box is None else args.box - 1
    title = f"{data.ids[image]} with {Path(matcher.name).name} anchors"
    plot_matches(args.output, data, image, matcher, matches, box, title)

    if data.report:
        say(data.report.summary(examples=3 if len(data) == 1 else 0, spell=as_option))
    if len(data) > 1 and args.image is None:
        say(f"Drew {data.ids[image]}; choose among {counted(len(data), 'image')} with --image")
    forced = matches.forced if box is None else matches.forced[matches.rows == box]
    drawn = counted(count, "box") if box is None else f"box {args.box} of {count}"
    say(
        f"Wrote {args.output}: {drawn}, {counted((~forced).sum(), matcher.unforced_anchor)}, "
        f"{forced.sum():,} forced"
    )


def _chosen(data: Dataset, name: str | None) -> int:
    if name is None:
        return next((k for k in range(len(data)) if data.batch([k])[1].size), 0)
    bare = without_suffix(name)
    for wanted, known in (
        (name, data.ids),
        (bare, data.ids),
        (name, map(str, data.original_ids)),
        (bare.rpartition("/")[2], (own.rpartition("/")[2] for own in data.ids)),
    ):
        found = [image for image, own in enumerate(known) if own == wanted]
        if len(found) > 1:
            raise AnnotationError(f"{name!r} could be any of {[data.ids[k] for k in found[:10]]}")
        if found:
            return found[0]
    example = Hint("Name one as in {}", "image", data.ids[0])
    raise AnnotationError(f"no image {name!r} among the {len(data):,} that were read", example)
