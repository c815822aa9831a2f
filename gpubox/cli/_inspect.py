"""`gpubox inspect`."""

import argparse
import json
import math
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data import Dataset
from ..data._messages import counted
from . import _matching, _reading
from ._coverage import Coverage, measure, prospects, sizes
from ._coverage_plot import plot_coverage
from ._figures import check_picture
from ._files import protect_dataset
from ._matching import Matcher, Outcome
from ._terminal import as_option, say, table

SUMMARY = "list classes, repairs and bad files, and measure how well the anchors fit the boxes"

_SIZE_EDGES = (0, 0.02, 0.05, 0.1, 0.2, 0.5, 1)
_WORRYING_SHARE = 0.25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _reading.add_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, with every finding")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE.png", help="also draw box sizes and best IoUs"
    )
    _matching.add_options(parser)
    _matching.add_assigner_options(parser)


def run(args: argparse.Namespace) -> None:
    if args.plot:
        check_picture(args.plot)
    matcher = Matcher(args)
    data = _reading.load(args)
    if args.plot:
        protect_dataset(args.plot, data, args.anchors)
    data.check_image_sizes(progress=True)
    coverage = measure(data, matcher)
    facts = _facts(data, matcher, coverage)
    if args.plot:
        plot_coverage(args.plot, coverage, matcher, title=facts["verdict"])
    if args.json:
        print(json.dumps(facts, indent=2))
    else:
        _print_summary(data, matcher, facts)


def _facts(data: Dataset, matcher: Matcher, coverage: Coverage) -> dict[str, Any]:
    size_bins = np.digitize(sizes(coverage.boxes), _SIZE_EDGES[1:-1])
    findings = data.report.findings()
    return {
        "images": len(data),
        "anchors": {"name": matcher.name, "count": len(matcher.anchors)},
        "settings": matcher.settings,
        "input": {"shape": matcher.input_shape, "letterbox": bool(matcher.letterbox)},
        "verdict": _verdict(coverage, matcher),
        "prospects": prospects(coverage, matcher)._asdict(),
        "all": _tally(coverage, np.ones(len(coverage.labels), bool)),
        "classes": [
            {"name": name, "label": label, **_tally(coverage, coverage.labels == label)}
            for label, name in enumerate(data.class_names, 1)
        ],
        "sizes": [
            {"from": low, "to": high, **_tally(coverage, size_bins == index)}
            for index, (low, high) in enumerate(pairwise(_SIZE_EDGES))
        ],
        "report": {
            **{kind: [finding._asdict() for finding in findings[kind]] for kind in findings},
            "starting_at_zero": data.report.starting_at_zero,
        },
    }


def _tally(coverage: Coverage, chosen: NDArray[np.bool_]) -> dict[str, Any]:
    outcomes, best_iou = coverage.outcomes[chosen], coverage.best_iou[chosen]
    return {
        "boxes": len(outcomes),
        **{outcome.name.lower(): int((outcomes == outcome).sum()) for outcome in Outcome},
        "median_best_iou": round(float(np.median(best_iou)), 4) if len(best_iou) else None,
    }


def _verdict(coverage: Coverage, matcher: Matcher) -> str:
    """The fit in one sentence, with its cause where the boxes are simply too small."""
    if not len(coverage.labels):
        return "There are no boxes to match."
    if matcher.threshold is None:
        return f"The rule itself gives {coverage.share:.0%} of the boxes a positive."
    missed = coverage.outcomes != Outcome.OVER_THRESHOLD
    # A box inside an anchor has their ratio of areas as its IoU.
    least_size = sizes(matcher.anchors).min() * math.sqrt(matcher.threshold)
    too_small = np.mean(missed & (sizes(coverage.boxes) < least_size))
    if too_small < _WORRYING_SHARE:
        return f"{coverage.share:.0%} of the boxes have an anchor over the threshold."
    limit = f"{least_size:.1%} of the image's side"
    if matcher.input_shape:
        limit = f"{least_size * math.sqrt(math.prod(matcher.input_shape)):.3g} input pixels a side"
    return (
        f"{too_small:.0%} of the boxes are too small for these anchors: under {limit}, "
        f"no box can reach IoU {matcher.threshold:g}."
    )


def _print_summary(data: Dataset, matcher: Matcher, facts: dict[str, Any]) -> None:
    anchors, settings = facts["anchors"], facts["settings"]
    say(f"Read {data.summary()}")
    say(data.report.summary(spell=as_option))
    threshold = "" if matcher.threshold is None else f"threshold {matcher.threshold:g}, "
    say(
        f"\nFit to {counted(anchors['count'], 'anchor')} ({anchors['name']}), "
        f"{threshold}force {str(settings['force']).lower()}, "
        f"{matcher.framing}\n"
    )
    columns = ["boxes", *map(matcher.words, Outcome), "median best IoU"]
    by_class = [_row(tally["name"], tally) for tally in facts["classes"]]
    by_size = [_row(f"{t['from']:.0%} to {t['to']:.0%}", t) for t in facts["sizes"] if t["boxes"]]
    blank = [""] * (len(columns) + 1)
    rows = [["class", *columns], *by_class, blank, ["size in image", *columns], *by_size, blank]
    say(table([*rows, _row("all", facts["all"])]))
    say("\n".join(["", facts["verdict"], *facts["prospects"]["advice"]]))


def _row(name: str, tally: dict[str, Any]) -> list[str]:
    boxes = tally["boxes"]
    if not boxes:
        return [name, "0", *["-"] * (len(Outcome) + 1)]
    counts = (tally[outcome.name.lower()] for outcome in Outcome)
    shares = (f"{count:,} {count / boxes:4.0%}" for count in counts)
    return [name, f"{boxes:,}", *shares, f"{tally['median_best_iou']:.2f}"]
