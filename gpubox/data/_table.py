"""The one raw table that every reader gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._pictures import Gallery, Picture, upright_size
from ._report import Report
from ._tree import Tree

Id = int | str

MAX_SIDE = 2**31 - 1


class Rows(NamedTuple):
    """An entry for each object, in the order of their images."""

    images: NDArray[np.intp]
    numbers: NDArray[np.intp]  # where in its file, from 1
    classes: NDArray[np.intp]  # into `Table.names`
    xyxy: NDArray[np.float64]  # (R, 4), in the file's units
    difficult: NDArray[np.bool_]
    crowd: NDArray[np.bool_]
    areas: NDArray[np.float64]  # of the object's outline, or NaN

    @classmethod
    def of(cls, images: Any, numbers: Any, classes: Any, xyxy: Any, **stated: Any) -> "Rows":
        """Rows from sequences. The last three columns are optional."""
        absent = {"difficult": False, "crowd": False, "areas": np.nan}
        optional = {
            name: np.broadcast_to(np.asarray(stated.get(name, value), type(value)), len(images))
            for name, value in absent.items()
        }
        whole = (np.asarray(column, np.intp) for column in (images, numbers, classes))
        return cls._make([*whole, np.asarray(xyxy, float).reshape(-1, 4), *optional.values()])

    def take(self, chosen: NDArray[Any]) -> "Rows":
        """The rows that a mask or indices choose."""
        return Rows._make(column[chosen] for column in self)


def numbered_within(counts: Any) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For groups of `counts` items end to end: each item's group, and its number in it from 1."""
    counts = np.asarray(counts, np.intp)
    groups = np.repeat(np.arange(len(counts)), counts)
    return groups, np.arange(1, len(groups) + 1) - (np.cumsum(counts) - counts)[groups]


def degrees(rotation: Any) -> float:
    """The angle in CVAT's attribute `rotation`, or 0 where a user's own attribute has the name."""
    try:
        angle = float(rotation)
    except (TypeError, ValueError, OverflowError):
        return 0
    return angle if math.isfinite(angle) else 0


def upright_hull(xyxy: Sequence[float], angle: float) -> tuple[float, float, float, float]:
    """The xyxy around a box that is turned about its center by `angle` degrees."""
    x1, y1, x2, y2 = xyxy
    cos, sin = (round(abs(f(math.radians(angle))), 15) for f in (math.cos, math.sin))
    x, y, across, down = (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / 2, (y2 - y1) / 2
    across, down = across * cos + down * sin, across * sin + down * cos
    return x - across, y - down, x + across, y + down


@dataclass
class Table:
    """What a dataset's files say, before classes and repairs are applied."""

    folder: Path
    sources: list[str]  # the annotation files, from `folder`
    # An entry for each image.
    ids: list[str]
    original_ids: Sequence[Id]
    files: list[str]  # as findings name them
    pictures: list[Picture]
    sizes: NDArray[np.int32] | None
    """Widths and heights, 0 if not given. None if the format has none: it is then normalized."""

    rows: Rows
    names: list[str]
    category_ids: Sequence[Id] | None = None
    """The files' own id for each name, if they list their classes. Labels then keep that order."""
    nameless: bool = False  # the names are only the classes' numbers
    origin: int = 0  # the coordinate of the first pixel
    pictures_are_images: bool = False  # any picture in its folders counts, annotated or not
    report: Report = field(default_factory=Report)

    @cached_property
    def gallery(self) -> Gallery:
        """The index that finds the pictures. It is made on first use, and is not pickled."""
        return Gallery((each.folders for each in self.pictures), Tree(self.folder, listed=False))

    def measure(self, image: int) -> tuple[int, int]:
        """The width and height that an image's file has."""
        return upright_size(self.gallery.find(self.pictures[image]))

    def with_images(self, keep: NDArray[np.bool_]) -> "Table":
        """Only some images, and their objects."""
        rows = self.rows.take(keep[self.rows.images])
        lists = ("ids", "original_ids", "files", "pictures")
        kept: dict[str, Any] = {name: list(compress(getattr(self, name), keep)) for name in lists}
        return replace(
            self,
            sizes=None if self.sizes is None else self.sizes[keep],
            rows=rows._replace(images=(np.cumsum(keep) - 1)[rows.images]),
            **kept,
        )
