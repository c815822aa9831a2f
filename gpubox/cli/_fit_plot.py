"""The picture of `gpubox inspect --plot`."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .. import Assigner
from ._figures import COLOURS, Lettering, drawing
from ._fit import Fit, Outcome, sides

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_POINTS = 20_000


def plot_fit(path: Path, fit: Fit, assign: Assigner, *, title: str, anchors_name: str) -> None:
    """Draw box sizes against anchor sizes, beside the spread of best IoU."""
    lettering = Lettering([anchors_name])
    with drawing(path, (11, 5.4), lettering) as figure:
        left, right = figure.subplots(1, 2)
        _draw_sizes(left, fit, assign, lettering(anchors_name))
        _draw_best_iou(right, fit, assign.threshold)
        figure.suptitle(title, fontweight="bold", fontsize=11)
        figure.legend(loc="outside lower center", ncols=4, frameon=False)


def _draw_sizes(axes: "Axes", fit: Fit, assign: Assigner, anchors_name: str) -> None:
    shown = np.random.default_rng(0).permutation(len(fit.labels))[:_MAX_POINTS]
    colours = [COLOURS[outcome] for outcome in fit.outcomes[shown]]
    area, alpha = (30, 0.9) if len(shown) < 500 else (7, 0.5)
    widths, heights = fit.sides[shown].T
    axes.scatter(widths, heights, c=colours, s=area, alpha=alpha, linewidths=0)
    shapes = np.unique(sides(assign.anchors).round(4), axis=0)
    axes.plot(*shapes.T, "k+", markersize=7, label=f"anchors ({anchors_name})")

    drawn = np.concatenate([fit.sides, shapes])
    limits = max(drawn.min(), 1e-4) / 1.3, max(drawn.max(), 1) * 1.3
    axes.set(xscale="log", yscale="log", xlim=limits, ylim=limits, title="Box and anchor sizes")
    axes.set(xlabel="width, as a share of the image's", ylabel="height, as a share of the image's")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda share, _position: f"{share * 100:g}%")
        axis.set_minor_formatter("")
    axes.grid(alpha=0.25)


def _draw_best_iou(axes: "Axes", fit: Fit, threshold: float) -> None:
    groups = [fit.best_iou[fit.outcomes == outcome] for outcome in Outcome]
    axes.hist(
        groups,
        bins=40,
        range=(0, 1),
        stacked=True,
        color=[COLOURS[outcome] for outcome in Outcome],
        label=[f"{outcome.words}: {len(groups[outcome]):,}" for outcome in Outcome],
    )
    axes.axvline(threshold, color="black", linestyle="--", linewidth=1)
    axes.text(threshold, 0.98, " threshold", transform=axes.get_xaxis_transform(), va="top")
    axes.set(xlim=(0, 1), xlabel="IoU with the best anchor", ylabel="boxes", title="Best IoU")
    axes.locator_params(axis="y", integer=True)
    axes.margins(y=0.1)
