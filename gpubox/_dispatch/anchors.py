"""Anchors, checked once and kept in the form that each backend and device wants."""

import hashlib
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from .._arrays import Array, aligned_empty, library_of, to_numpy
from .._backends.protocol import Backend
from .._core import formulas
from .._core.arguments import require_indexable, require_real
from .._core.units import PIXELS_FROM, Units, in_unit, require_float32_precision, show
from .route import Route

_DISTANCE_STEPS = 2**14  # Across all anchors: about the finest that their rounding leaves alone.
_named: WeakValueDictionary[tuple[str, int], "PreparedAnchors"] = WeakValueDictionary()


class PreparedAnchors:
    """Many threads may use one at once.

    Attributes:
        columns: The read-only (4, A) float32 xyxy boxes.
        hull: The least box that holds them all.
        units: What they seem to be measured in.
        steps: How many steps of the bipartite rule's distance make a unit along x and along y.
        copies: What has been derived from them, for each device.
    """

    @np.errstate(all="ignore")
    def __init__(self, anchors: Array) -> None:
        anchors = require_real(to_numpy(anchors, "anchors"), "anchors")
        if anchors.ndim != 2 or anchors.shape[1] != 4 or not len(anchors):
            raise ValueError(
                f"anchors must have shape (A, 4) and not be empty, got {anchors.shape}"
            )
        require_indexable(len(anchors), "anchors")
        require_float32_precision(anchors, "anchors")
        self.count = len(anchors)
        self.columns = anchors.T.astype(np.float32, order="C")
        self.columns.flags.writeable = False

        starts, ends = self.columns[:2], self.columns[2:]
        x1, y1, x2, y2 = self.hull = hull = (
            *starts.min(axis=1).tolist(),
            *ends.max(axis=1).tolist(),
        )
        width, height = (ends - starts).min(axis=1).tolist()
        # Far quicker than testing each anchor, which is needed only when this fails.
        if not (all(abs(edge) < 1e17 for edge in hull) and width > 1e-18 and height > 1e-18):
            _refuse_unsound(anchors, self.columns)

        normalized = in_unit(*hull)
        if not normalized:
            centres = (starts + ends) * 0.5
            normalized = in_unit(centres.min(), centres.max())
        self.units = Units(normalized, not normalized and max(x2 - x1, y2 - y1) > PIXELS_FROM)
        # By the least sides, so that stretching the image changes no distance.
        per_side = _DISTANCE_STEPS / max((x2 - x1) / width, (y2 - y1) / height)
        self.steps = min(per_side / width, 1e30), min(per_side / height, 1e30)
        self.copies: dict[Any, Any] = {}

    @cached_property
    def digest(self) -> str:
        """A name that equal anchors have in every process, and no others."""
        return hashlib.sha256(self.columns.data).hexdigest()[:32]

    @cached_property
    def boxes(self) -> np.ndarray[Any, Any]:
        """The read-only (A, 4) float32 xyxy boxes."""
        boxes = aligned_empty((self.count, 4), np.float32)
        boxes[:] = self.columns.T
        boxes.flags.writeable = False
        return boxes

    def plan(self, backend: Backend, route: Route | None = None) -> Any:
        """What a backend searches these anchors with, on the host or for a route."""
        if route is not None:
            return route.kept(self.copies, backend, lambda: backend.prepare(self.columns))
        if (backend, None) not in self.copies:
            self.copies.setdefault((backend, None), backend.prepare(self.columns))
        return self.copies[backend, None]

    def beside(self, array: Array) -> Array:
        """The (A, 4) boxes for work with `array`. They go to its GPU only once."""
        library = library_of(array)
        if library.is_symbolic(array):
            return self.columns.T
        device = library.device(array)
        if device is None:
            return self.boxes
        if (library, device) not in self.copies:
            self.copies[library, device] = library.keep_beside(self.boxes, array)
        return self.copies[library, device]


def named_anchors(anchors: Array) -> PreparedAnchors:
    """Anchors that a compiled graph can name by their digest, which it cannot work out."""
    prepared = PreparedAnchors(anchors)
    _named[prepared.digest, id(prepared)] = prepared
    return prepared


def find_anchors(digest: str) -> PreparedAnchors | None:
    """Any living `named_anchors` with this content."""
    living = (reference() for reference in _named.valuerefs())
    return next((each for each in living if each and each.digest == digest), None)


def _refuse_unsound(anchors: Array, columns: Array) -> None:
    faulty = np.flatnonzero(~(formulas.is_valid_box(columns) & (formulas.area(columns) > 0)))
    if len(faulty):
        raise ValueError(
            f"anchor {faulty[0]}, {show(anchors[faulty[0]])}, must be finite (within 1e18) "
            "and have an area. Anchors are xyxy: x1, y1, x2, y2"
        )
