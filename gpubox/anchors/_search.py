"""The anchor shapes under which most boxes pass a threshold. All lengths are normalized.

Of the anchors with one shape, the one in the nearest cell overlaps a box most. So a box is only a
width, a height and its distance to that cell on each level, and choosing shapes is a covering
problem: first among a lattice of shapes, with a bit for each box, and then by small steps.
"""

from __future__ import annotations  # Or naming a `Generator` would import `numpy.random`.

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._levels import Floats, Level

_SOFTNESS = 0.006  # in IoU: how near a miss must be to count in part
_CHANCE = 0.03  # the share of boxes that shapes can gain by fitting a dataset's accidents
_DIRECTIONS = np.array(list(product((0, -1, 1), repeat=2)), np.float32)


class Effort(NamedTuple):
    """Counts and not seconds, so that a seed decides the result."""

    boxes: int
    lattice: int  # widths, and heights
    swaps: int
    polish: int  # halvings of the step


THOROUGH = Effort(boxes=32_000, lattice=56, swaps=800, polish=5)
QUICK = Effort(boxes=2000, lattice=36, swaps=0, polish=0)


class Sample:
    """Boxes, with their distances to the nearest cell of each level."""

    def __init__(self, boxes: Floats, levels: Sequence[Level]) -> None:
        xyxy = np.ascontiguousarray(boxes.T, np.float32)
        centres = (xyxy[:2] + xyxy[2:]) / 2
        self.sides = xyxy[2:] - xyxy[:2]
        self.areas = self.sides[0] * self.sides[1]
        self._distances = []
        for level in levels:
            cells, first, step = (np.array(pair, np.float32)[:, None] for pair in level[:3])
            nearest = ((centres - first) / step).round().clip(0, cells - 1)
            self._distances.append(np.abs(centres - first - nearest * step))

    def overlaps(self, level: int, axis: int, lengths: Floats) -> Floats:
        """`(K, N)`: how far anchors of K lengths overlap each box along an axis."""
        side, length = self.sides[axis], lengths[:, None]
        shifted = (side + length) / 2 - self._distances[level][axis]
        return np.minimum(np.minimum(side, length), shifted).clip(0)

    def iou(self, level: int, shapes: Floats) -> Floats:
        """`(K, N)`: each box's IoU with the nearest anchor of each `(K, 2)` shape."""
        shared = self.overlaps(level, 0, shapes[:, 0]) * self.overlaps(level, 1, shapes[:, 1])
        return shared / (self.areas + shapes.prod(axis=1)[:, None] - shared)


def best_shapes(
    boxes: Floats, levels: Sequence[Level], threshold: float, seed: int
) -> list[Floats]:
    """Each level's `(per_cell, 2)` widths and heights.

    Shapes fitted to jittered copies of the boxes serve new images better. They give way only where
    the boxes are so regular that fitting them exactly gains more than chance would.
    """
    rng = np.random.default_rng(seed)
    exact = _search(boxes, levels, threshold, rng, THOROUGH)
    smooth = _search(_jittered(boxes, rng), levels, threshold, rng, THOROUGH)
    lead = _share(boxes, levels, exact, threshold) - _share(boxes, levels, smooth, threshold)
    return exact if lead > _CHANCE else smooth


def reachable(boxes: Floats, levels: Sequence[Level], threshold: float) -> float:
    """About what share of the boxes would pass, were the levels' shapes fitted to them."""
    shapes = _search(boxes, levels, threshold, np.random.default_rng(0), QUICK)
    return _share(boxes, levels, shapes, threshold)


def _share(boxes: Floats, levels: Sequence[Level], shapes: list[Floats], threshold: float) -> float:
    sample = Sample(boxes[:: -(-len(boxes) // THOROUGH.boxes)], levels)
    best = [sample.iou(level, own).max(axis=0) for level, own in enumerate(shapes)]
    return float((np.max(best, axis=0) > threshold).mean())


def _jittered(boxes: Floats, rng: np.random.Generator) -> Floats:
    """Boxes like these, as new images might have them. The more there are, the less they vary."""
    spread = min(0.1, 0.37 * len(boxes) ** (-1 / 6))  # of a density estimate in two dimensions
    copies = np.resize(rng.permutation(boxes), (THOROUGH.boxes, 4))
    noise = rng.normal(size=(len(copies), 5))
    scales = np.exp(spread * (noise[:, :2] + noise[:, 2:3]))
    halves = np.minimum((copies[:, 2:] - copies[:, :2]) * scales, 1) / 2
    centres = ((copies[:, :2] + copies[:, 2:]) / 2 + 0.02 * noise[:, 3:]).clip(halves, 1 - halves)
    return np.hstack([centres - halves, centres + halves])


def _search(
    boxes: Floats,
    levels: Sequence[Level],
    threshold: float,
    rng: np.random.Generator,
    effort: Effort,
) -> list[Floats]:
    sample = Sample(boxes[rng.permutation(len(boxes))[: effort.boxes]], levels)
    slots = np.repeat(np.arange(len(levels)), [level.per_cell for level in levels])
    lows, highs = np.quantile(sample.sides, [0.005, 0.995], axis=1).clip(1e-6)
    widths, heights = np.geomspace(lows / 1.3, highs * 1.7, effort.lattice, dtype=np.float32).T
    passing = [_passing(sample, level, widths, heights, threshold) for level in range(len(levels))]
    rows, columns = np.divmod(_cover(passing, slots, effort.swaps, rng), effort.lattice)
    shapes = np.stack([widths[rows], heights[columns]], axis=1)
    if effort.polish:
        _polish(sample, slots, shapes, threshold, effort.polish)
    return [shapes[slots == level] for level in range(len(levels))]


def _passing(
    sample: Sample, level: int, widths: Floats, heights: Floats, threshold: float
) -> NDArray[np.uint64]:
    """For each shape of the lattice, a bit for each box that passes the threshold with it."""
    # shared / (box + anchor - shared) > t, with no division.
    across = sample.overlaps(level, 0, widths) * np.float32(1 + threshold)
    down = sample.overlaps(level, 1, heights)
    count = len(sample.areas)
    bits = np.zeros((len(widths), len(heights), -(-count // 64) * 8), np.uint8)
    for row, width in enumerate(widths):
        passes = across[row] * down > threshold * (sample.areas + (width * heights)[:, None])
        bits[row, :, : -(-count // 8)] = np.packbits(passes, axis=1)
    return bits.reshape(-1, bits.shape[2]).view(np.uint64)


def _cover(
    passing: list[NDArray[np.uint64]], slots: NDArray[np.intp], swaps: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """A shape for each slot. Swaps them until none gains, then shakes a few loose and repeats."""

    def improve(chosen: NDArray[np.intp], loose: NDArray[np.intp]) -> tuple[int, int]:
        covers = np.array([passing[level][k] for level, k in zip(slots, chosen, strict=True)])
        covers[loose] = 0
        order = [*loose, *np.setdiff1d(np.arange(len(slots)), loose)]
        covered, tries, idle = 0, 0, 0
        while tries < len(slots) or idle < len(slots) - 1:
            slot = order[tries % len(slots)]
            covers[slot] = 0
            others, own = np.bitwise_or.reduce(covers), passing[slots[slot]]
            chosen[slot] = np.bitwise_count(own & ~others).sum(axis=1, dtype=np.uint16).argmax()
            covers[slot] = own[chosen[slot]]
            now = int(np.bitwise_count(others | covers[slot]).sum())
            covered, tries, idle = now, tries + 1, 0 if now > covered else idle + 1
        return covered, tries

    best = np.zeros(len(slots), np.intp)
    # Coarse levels go first: they suit only large boxes, which a fine level would take from them.
    most, spent = improve(best, np.arange(len(slots))[::-1])
    while spent < swaps:
        trial = best.copy()
        covered, tries = improve(trial, rng.permutation(len(slots))[: rng.integers(2, 7)])
        spent += tries
        if covered >= most:
            best, most = trial, covered
    return best


def _polish(
    sample: Sample, slots: NDArray[np.intp], shapes: Floats, threshold: float, halvings: int
) -> None:
    """Move each shape in place while that raises a smooth count of the boxes that pass."""

    def matching_score(iou: Floats) -> Floats:
        # The last term gives work to the shapes that no box needs in order to pass.
        return (np.tanh((iou - threshold) / (2 * _SOFTNESS)) + 0.1 * iou).sum(axis=-1, dtype=float)

    ious = np.concatenate([sample.iou(level, shapes[[k]]) for k, level in enumerate(slots)])
    for step in 0.1 / 2 ** np.arange(halvings):
        for _ in range(4):
            before = shapes.copy()
            for slot, level in enumerate(slots):
                ious[slot] = 0
                others = ious.max(axis=0)
                trials = shapes[slot] * np.exp(np.float32(step) * _DIRECTIONS)
                # A shape may also jump to a box that is served badly.
                ranks = (np.array([0, 0.1, 0.3, 0.6]) * len(others)).astype(int)
                trials = np.vstack([trials, sample.sides.T[np.argsort(others, stable=True)[ranks]]])
                iou = sample.iou(level, trials)
                best = matching_score(np.maximum(iou, others)).argmax()
                shapes[slot], ious[slot] = trials[best], iou[best]
            if (shapes == before).all():
                break
