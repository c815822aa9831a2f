"""Draws matching.png: two small boxes that like the same anchor, under three rules."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import gpubox

ANCHORS = [(0, 0, 10, 10), (4, 0, 14, 10)]
BOXES = [(0, 0, 6, 6), (1, 1, 6, 6)]
COLOURS = {0: "#0072b2", 1: "#d55e00", -1: "#999999"}
RULES = {
    None: "neither box reaches 0.5",
    "last": "box 0 loses its only claim",
    "bipartite": "each box gets an anchor",
}

figure = Figure(figsize=(9, 3.6), layout="constrained")
for axes, (force, outcome) in zip(figure.subplots(1, 3), RULES.items(), strict=True):
    matches = gpubox.Assigner(ANCHORS, force=force)(BOXES).matches
    for row, (x1, y1, x2, y2) in enumerate(BOXES):
        axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, color=COLOURS[row], alpha=0.85, lw=0))
        axes.text(x1 + 0.3, y1 + 0.05, f"box {row}", color="white", va="top", size=9)
    for index, ((x1, y1, x2, y2), row) in enumerate(zip(ANCHORS, matches, strict=True)):
        gap = 0.15 * (index + 1)  # So that edges do not hide each other.
        size, style = (
            (x2 - x1 + 2 * gap, y2 - y1 + 2 * gap),
            {"ls": "--" if index else "-", "lw": 2},
        )
        axes.add_patch(Rectangle((x1 - gap, y1 - gap), *size, fill=False, ec=COLOURS[row], **style))
        caption = f"anchor {index}: " + (f"box {row}" if row >= 0 else "background")
        axes.text(x1, 11.5 + 1.1 * index, caption, color=COLOURS[row])
    axes.set(xlim=(-1, 15), ylim=(13, -1), aspect="equal", title=f"force={force!r}\n{outcome}")
    axes.axis("off")
figure.savefig(Path(__file__).with_name("matching.png"), dpi=100)
