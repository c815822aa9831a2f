"""The type that builders and presets give."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Anchors:
    """A set of anchors and its layout. gpubox takes it as an array; elsewhere use `.boxes`."""

    boxes: np.ndarray[Any, Any]
    """(A, 4) float32 corners."""
    grids: tuple[tuple[int, int], ...]
    """Each level's (rows, columns)."""
    per_cell: tuple[int, ...]
    """Each level's number of anchors in a cell."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.boxes.shape

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, index: Any) -> Any:
        return self.boxes[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self.boxes, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"Anchors({len(self)} boxes, grids={self.grids}, per_cell={self.per_cell})"
