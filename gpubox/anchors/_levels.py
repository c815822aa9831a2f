"""The grids that anchors lie on, in normalized units."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

MAX_SHAPES = 64


class Level(NamedTuple):
    """A grid of cells. The pairs are x and y."""

    cells: tuple[int, int]
    first: tuple[float, float]  # centre
    step: tuple[float, float]
    per_cell: int

    def halved(self) -> "Level":
        """The same span at half the stride."""
        (columns, rows), (x, y), (across, down) = self[:3]
        first = x - across / 4, y - down / 4
        return Level((2 * columns, 2 * rows), first, (across / 2, down / 2), self.per_cell)


def levels_of(anchors: Floats) -> list[Level]:
    """The grids of anchors in the order level, row, column and shape; none if they have none."""
    centres, sides = (anchors[:, :2] + anchors[:, 2:]) / 2, anchors[:, 2:] - anchors[:, :2]
    levels: list[Level] = []
    while len(centres):
        per_cell = _leading(_same(centres, centres[0]))
        cycle = np.resize(sides[:per_cell], sides.shape)
        # A level ends where the shapes change, or the centres go back up.
        downwards = np.diff(centres[:, 1], prepend=centres[0, 1]) > -1e-5
        count = _leading(_same(sides, cycle) & downwards) // per_cell
        own = centres[: count * per_cell : per_cell]
        columns = _leading(_same(own[:, 1:], own[0, 1:]))
        cells = np.array([columns, count // columns])
        step, error = fit_lattice(own, columns, 1)
        if len(levels) > 9 or per_cell > MAX_SHAPES or error >= 1e-5:
            return []
        levels.append(Level(tuple(cells), tuple(own[0]), tuple(step), per_cell))
        centres, sides = centres[count * per_cell :], sides[count * per_cell :]
    return levels if any(max(level.cells) > 1 for level in levels) else []


def fit_lattice(centres: Floats, columns: int, lone_step: float) -> tuple[Floats, float]:
    """The x and y steps of centres listed row by row, and how far the worst is off that lattice."""
    rows, spare = divmod(len(centres), columns)
    last = np.array([columns - 1, rows - 1])
    steps = np.where(last, (centres[-1] - centres[0]) / np.maximum(last, 1), lone_step)
    cells = np.stack(np.divmod(np.arange(len(centres)), columns)[::-1], 1)
    return steps, np.inf if spare else abs(centres[0] + cells * steps - centres).max()


def _same(a: Floats, b: Floats) -> NDArray[np.bool_]:
    return np.logical_and.reduce(list((np.abs(a - b) < 1e-5).T))


def _leading(flags: NDArray[np.bool_]) -> int:
    return len(flags) if flags.all() else int(flags.argmin())
