"""`gpubox encode`."""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._arrays import to_numpy
from ..data import Dataset
from ..data._messages import counted
from ..data._policy import OnError
from . import _matching, _reading
from ._files import check_output, protect_dataset
from ._matching import Matcher
from ._npz import write_npz
from ._terminal import as_option, say

SUMMARY = "assign a whole dataset to anchors and write the targets to an .npz file"
FORMAT_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _reading.add_options(parser, default_classes="the files' own; for VOC, its twenty")
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="OUT.npz", help="the file to write")
    add(
        "--on-error",
        choices=get_args(OnError),
        default="raise",
        help="stop if there are bad files, or skip them (default: raise)",
    )
    add("--backend", metavar="NAME", help="cuda, numba or numpy (default: the device's fastest)")
    add("--device", metavar="NAME", help="a GPU, such as cuda or cuda:1 (default: the CPU)")
    _matching.add_options(parser)


def run(args: argparse.Namespace) -> None:
    check_output(args.output, [".npz"])
    matcher = Matcher(args, backend=args.backend, device=args.device)
    data = _reading.load(args, for_training=True)
    reading = {"split": args.split, "origin": args.origin, "difficult": args.difficult}
    if matcher.letterbox:
        reading["letterbox"] = matcher.letterbox
    protect_dataset(args.output, data, args.anchors)

    tally: Counter[str] = Counter()
    header: dict[str, ArrayLike] = {
        "image_ids": np.array(data.ids),
        "class_names": np.array(data.class_names, str),
        "anchors": matcher.anchors,
        "settings": json.dumps(matcher.settings | reading),
        "format_version": FORMAT_VERSION,
    }
    write_npz(args.output, _sparse_targets(data, matcher, tally), header)

    say(f"Read {data.summary()}")
    if data.report:
        say(data.report.summary(spell=as_option))
    say(
        f"Matched {tally['matched']:,} of {counted(data.box_count, 'box')} to "
        f"{counted(len(matcher.anchors), 'anchor')} ({args.anchors}): "
        f"{tally['positive']:,} positive, {tally['ignored']:,} ignored"
    )
    say(f"Wrote {args.output} ({args.output.stat().st_size / 1e6:,.1f} MB)")


def _sparse_targets(
    data: Dataset, matcher: Matcher, tally: Counter[str]
) -> Iterator[dict[str, NDArray[Any]]]:
    """Batch by batch, a row for each anchor that is not background. Adds counts to `tally`."""
    for images in matcher.batches(data):
        boxes, labels = data.batch(images, letterbox=matcher.letterbox)
        regions = data.ignore_regions(images, letterbox=matcher.letterbox)
        targets = matcher.assign(boxes, labels, ignore_regions=regions)
        # Rows are picked on the targets' own device, so that only they travel to the host.
        rows = (targets.labels != 0).ravel().nonzero()[0]
        image, anchor = np.divmod(to_numpy(rows), len(matcher.anchors))
        match = to_numpy(targets.matches.take(rows))

        positive = match >= 0
        matched = np.zeros(labels.shape, bool)
        matched[image[positive], match[positive]] = True
        tally.update(matched=matched.sum(), positive=positive.sum(), ignored=(~positive).sum())
        yield {
            "image": (images.start + image).astype(np.int32),
            "anchor": anchor.astype(np.int32),
            "label": to_numpy(targets.labels.take(rows)),
            "match": match,
            "offsets": to_numpy(targets.offsets.reshape(-1, 4).take(rows, axis=0)),
        }
