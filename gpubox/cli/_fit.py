"""`gpubox fit`."""

import argparse
from pathlib import Path

import numpy as np

from ..anchors import from_shapes
from ..anchors._fit import fit_shapes
from ..data._messages import counted
from . import _matching, _reading
from ._anchors import read_anchors
from ._coverage import measure, prospects
from ._files import check_output, protect_dataset, replacing
from ._matching import Matcher
from ._terminal import as_option, say

SUMMARY = "find the anchor shapes under which most boxes pass the threshold"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _reading.add_options(parser)
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="OUT.npy", help="write (A, 4) normalized xyxy")
    add(
        "--strides",
        type=_matching.numbers(int),
        default=(8, 16, 32),
        metavar="S,...",
        help="each level's distance between cells, in pixels (default: 8,16,32)",
    )
    add(
        "--per-cell",
        type=_matching.numbers(int),
        default=(3,),
        metavar="N,...",
        help="shapes in a cell, for all levels or for each (default: 3)",
    )
    add("--seed", type=int, default=0, help="the same seed gives the same anchors (default: 0)")
    _matching.add_options(parser, fitting=True)


def run(args: argparse.Namespace) -> None:
    if args.output:
        check_output(args.output, [".npy"])
    before = Matcher(args, read_anchors(args.anchors, args.image_shape))
    data = _reading.load(args)
    if args.output:
        protect_dataset(args.output, data, args.anchors)

    shape, strides = args.image_shape, args.strides
    per_cell = args.per_cell[0] if len(args.per_cell) == 1 else args.per_cell
    shapes = fit_shapes(data, shape, strides, per_cell, args.threshold, args.seed, args.letterbox)
    after = Matcher(args, from_shapes(shape, strides, shapes))
    if args.output:
        with replacing(args.output) as file:
            np.save(file, after.anchors)

    say(f"Read {data.summary()}")
    if data.report:
        say(data.report.summary(spell=as_option))
    say(f"\nBoxes with an anchor over IoU {args.threshold:g}, {after.framing}:")
    for word, matcher, name in (("before", before, args.anchors), ("after", after, "fitted")):
        coverage = measure(data, matcher)
        say(
            f"  {word:<6} {coverage.share:6.1%}  {counted(len(matcher.anchors), 'anchor')} ({name})"
        )
    for line in prospects(coverage, after, is_fitted=True).advice:
        say(line)
    say(f"\ngpubox.anchors.from_shapes(\n    {shape},\n    {strides},\n    [")
    for level in shapes:
        say(f"        [{', '.join(f'({width:g}, {height:g})' for width, height in level)}],")
    say("    ],\n)")
    if args.output:
        say(f"\nWrote {args.output}")
