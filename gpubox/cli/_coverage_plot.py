"""The picture of `gpubox inspect --plot`."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ._coverage import Coverage, sides
from ._figures import COLOURS, Lettering, drawing
from ._matching import Matcher, Outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_POINTS = 20_000


def plot_coverage(path: Path, coverage: Coverage, matcher: Matcher, *, title: str) -> None:
    """Draw box sizes against anchor sizes, beside the spread of best IoU."""
    lettering = Lettering([matcher.name])
    with drawing(path, (11, 5.4), lettering) as figure:
        left, right = figure.subplots(1, 2)
        _draw_sizes(left, coverage, matcher, lettering(matcher.name))
        _draw_best_iou(right, coverage, matcher)
        figure.suptitle(title, fontweight="bold", fontsize=11)
        figure.legend(loc="outside lower center", ncols=4, frameon=False)


def _draw_sizes(axes: "Axes", coverage: Coverage, matcher: Matcher, anchors_name: str) -> None:
    from matplotlib.ticker import LogLocator

    shown = np.random.default_rng(0).permutation(len(coverage.labels))[:_MAX_POINTS]
    colours = [COLOURS[outcome] for outcome in coverage.outcomes[shown]]
    area, alpha = (30, 0.9) if len(shown) < 500 else (7, 0.5)
    # Without the input's size, a side is a percentage.
    scale = np.array(matcher.input_shape or (100, 100))[::-1]
    unit = "input pixels" if matcher.input_shape else "% of the input's"
    boxes = sides(coverage.boxes) * scale
    axes.scatter(boxes[shown, 0], boxes[shown, 1], c=colours, s=area, alpha=alpha, linewidths=0)
    shapes = np.unique(sides(matcher.anchors).round(4), axis=0) * scale
    axes.plot(*shapes.T, "k+", markersize=7, label=f"anchors ({anchors_name})")

    drawn = np.concatenate([boxes, shapes])
    limits = max(drawn.min(), 1e-4 * scale.min()) / 1.3, max(drawn.max(), scale.max()) * 1.3
    axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
    axes.set(xlabel=f"width, in {unit}", ylabel=f"height, in {unit}")
    axes.set_title(f"Box and anchor sizes, {matcher.framing}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(base=2, numticks=20))
        axis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.grid(alpha=0.25)


def _draw_best_iou(axes: "Axes", coverage: Coverage, matcher: Matcher) -> None:
    groups = [coverage.best_iou[coverage.outcomes == outcome] for outcome in Outcome]
    axes.hist(
        groups,
        bins=40,
        range=(0, 1),
        stacked=True,
        color=[COLOURS[outcome] for outcome in Outcome],
        label=[f"{matcher.words(outcome)}: {len(groups[outcome]):,}" for outcome in Outcome],
    )
    if (threshold := matcher.threshold) is not None:
        axes.axvline(threshold, color="black", linestyle="--", linewidth=1)
        axes.text(threshold, 0.98, " threshold", transform=axes.get_xaxis_transform(), va="top")
    axes.set(xlim=(0, 1), xlabel="IoU with the best anchor", ylabel="boxes", title="Best IoU")
    axes.locator_params(axis="y", integer=True)
    axes.margins(y=0.1)
