"""`gpubox inspect`."""

import argparse
import json
import math
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Assigner
from ..data import Dataset
from ..data._messages import counted
from . import _options
from ._figures import check_picture
from ._files import protect_dataset
from ._fit import Fit, Outcome, measure_fit, sides, sizes
from ._fit_plot import plot_fit
from ._terminal import as_option, say, table

SUMMARY = "list classes, repairs and bad files, and measure how well the anchors fit the boxes"

_SIZE_EDGES = (0, 0.02, 0.05, 0.1, 0.2, 0.5, 1)
_WORRYING_SHARE = 0.25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_dataset_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, with every finding")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE.png", help="also draw box sizes and best IoUs"
    )
    _options.add_reading_options(parser, default_classes="all that are found")
    _options.add_matching_options(parser)


def run(args: argparse.Namespace) -> None:
    if args.plot:
        check_picture(args.plot)
    assign = _options.make_assigner(args)
    data = _options.read_leniently(args, args.split)
    fit = measure_fit(data, assign)
    facts = _facts(data, assign, fit, args)
    if args.plot:
        protect_dataset(args.plot, data, args.anchors)
        plot_fit(args.plot, fit, assign, title=facts["verdict"], anchors_name=args.anchors)
    if args.json:
        print(json.dumps(facts, indent=2))
    else:
        _print_summary(data, facts)


def _facts(data: Dataset, assign: Assigner, fit: Fit, args: argparse.Namespace) -> dict[str, Any]:
    size_bins = np.digitize(sizes(fit.sides), _SIZE_EDGES[1:-1])
    findings = data.report.findings()
    return {
        "images": len(data),
        "anchors": {"name": args.anchors, "count": len(assign.anchors)},
        "settings": _options.matching_settings(args),
        "verdict": _verdict(fit, assign),
        "all": _tally(fit, np.ones(len(fit.labels), bool)),
        "classes": [
            {"name": name, "label": label, **_tally(fit, fit.labels == label)}
            for label, name in enumerate(data.class_names, 1)
        ],
        "sizes": [
            {"from": low, "to": high, **_tally(fit, size_bins == index)}
            for index, (low, high) in enumerate(pairwise(_SIZE_EDGES))
        ],
        "report": {
            **{kind: [finding._asdict() for finding in findings[kind]] for kind in findings},
            "starting_at_zero": data.report.starting_at_zero,
        },
    }


def _tally(fit: Fit, chosen: NDArray[np.bool_]) -> dict[str, Any]:
    outcomes, best_iou = fit.outcomes[chosen], fit.best_iou[chosen]
    return {
        "boxes": len(outcomes),
        **{outcome.name.lower(): int((outcomes == outcome).sum()) for outcome in Outcome},
        "median_best_iou": round(float(np.median(best_iou)), 4) if len(best_iou) else None,
    }


def _verdict(fit: Fit, assign: Assigner) -> str:
    """The fit in one sentence, with its cause where the boxes are simply too small."""
    if not len(fit.labels):
        return "There are no boxes to match."
    missed = fit.outcomes != Outcome.OVER_THRESHOLD
    # A box inside an anchor has their ratio of areas as its IoU.
    least_size = sizes(sides(assign.anchors)).min() * math.sqrt(assign.threshold)
    too_small = np.mean(missed & (sizes(fit.sides) < least_size))
    if too_small < _WORRYING_SHARE:
        return f"{1 - missed.mean():.0%} of the boxes have an anchor over the threshold."
    return (
        f"{too_small:.0%} of the boxes are too small for these anchors: under {least_size:.1%} "
        f"of the image's side, no box can reach IoU {assign.threshold:g}."
    )


def _print_summary(data: Dataset, facts: dict[str, Any]) -> None:
    anchors, settings = facts["anchors"], facts["settings"]
    say(f"Read {data.summary()}")
    say(data.report.summary(spell=as_option))
    say(
        f"\nFit to {counted(anchors['count'], 'anchor')} ({anchors['name']}), "
        f"threshold {settings['threshold']:g}, force {str(settings['force']).lower()}\n"
    )
    columns = ["boxes", *(outcome.words for outcome in Outcome), "median best IoU"]
    by_class = [_row(tally["name"], tally) for tally in facts["classes"]]
    by_size = [_row(f"{t['from']:.0%} to {t['to']:.0%}", t) for t in facts["sizes"] if t["boxes"]]
    blank = [""] * (len(columns) + 1)
    rows = [["class", *columns], *by_class, blank, ["size in image", *columns], *by_size, blank]
    say(table([*rows, _row("all", facts["all"])]))
    say(f"\n{facts['verdict']}")


def _row(name: str, tally: dict[str, Any]) -> list[str]:
    boxes = tally["boxes"]
    if not boxes:
        return [name, "0", *["-"] * (len(Outcome) + 1)]
    counts = (tally[outcome.name.lower()] for outcome in Outcome)
    shares = (f"{count:,} {count / boxes:4.0%}" for count in counts)
    return [name, f"{boxes:,}", *shares, f"{tally['median_best_iou']:.2f}"]
