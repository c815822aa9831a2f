"""The checks in a library's own ops, where they can give only a verdict."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_, or_
from typing import Any, NamedTuple

import numpy as np

from ..._arrays import Adapter, Array
from ..._backends.protocol import SAMPLE_SIZE, Batch, Outputs, Subject
from ..._core import traits
from ..._core.formulas import Box
from ..._core.units import is_imprecise
from ._sample import SampledLevel, sample_of
from .faults import Fault


class Verdict(NamedTuple):
    """Bool arrays without axes, or None where no such fault can be."""

    is_refused: Array
    gets_warning: Array


class _Traits(NamedTuple):
    """Each trait's mask, which unlike a set of bits every library and exporter can hold."""

    masks: dict[int, Array]

    def __or__(self, other: "_Traits") -> "_Traits":
        return _Traits(self.masks | other.masks)

    def __ror__(self, trait: int) -> "_Traits":
        return _Traits({trait: True} | self.masks)


def _when(condition: Array, found: Any) -> _Traits:
    masks = {found: True} if isinstance(found, int) else found.masks
    return _Traits({bit: condition if x is True else condition & x for bit, x in masks.items()})


def traits_of_images(
    library: Adapter, batch: Batch, classes: Any, view: Box, input_size: Sequence[float]
) -> dict[int, Array]:
    """Whether any row has each trait, by its bit among all subjects'."""
    xp = library.xp
    found: dict[int, Array] = {}
    for subject, given in (Subject.BOXES, batch.boxes), (Subject.REGIONS, batch.regions):
        if given is None:
            continue
        box = library.coordinates(xp.astype(given, xp.float32))
        has_labels = subject == Subject.BOXES and batch.labels is not None
        labels = batch.labels if has_labels else xp.ones_like(box[0], dtype=xp.int32)
        masks = traits.box_traits(_when, box, labels, classes, view).masks
        if library.dtype_name(given) == "float64":
            rounded: Any = [xp.astype(side, xp.float64) for side in box]
            masks[traits.IMPRECISE] = is_imprecise(xp, library.coordinates(given), rounded)
        found |= {bit << subject: xp.any(mask) for bit, mask in masks.items()}
    if batch.sizes is not None:
        sizes = xp.astype(batch.sizes, xp.float32)
        masks = traits.size_traits(
            _when, sizes[:, 0], sizes[:, 1], input_size[0], input_size[1]
        ).masks
        found |= {bit << Subject.SIZES: xp.any(mask) for bit, mask in masks.items()}
    return found


def traits_of_outputs(
    library: Adapter, outputs: Outputs, points: SampledLevel | None
) -> dict[int, Array]:
    """Each image gives a sample of its own, so that a sharded batch stays where it is."""
    xp, (boxes, scores, _, finding) = library.xp, outputs
    found = {} if finding is None else {traits.FINDING: finding}
    count = library.shape(boxes)[1]
    if isinstance(count, int) and not count:
        return {}
    sample = sample_of(1, count if isinstance(count, int) else SAMPLE_SIZE, points)
    near, far = (library.convert(rows.astype(np.int32), boxes) for rows in sample.rows)
    if not isinstance(count, int):
        near, far = near * count // SAMPLE_SIZE, far * count // SAMPLE_SIZE

    def read(values: Array, rows: Array) -> Array:
        values = library.stop_gradient(values)
        if not isinstance(count, int):  # It may turn out to be 0. Padding has no vote.
            images, _, columns = library.shape(values)
            padding = library.full((images, 1, columns), 0, values.dtype, values)
            values = xp.concat([values, padding], axis=1)
        return xp.astype(xp.take(values, rows, axis=1), xp.float32)

    pair = [library.coordinates(read(boxes, rows)) for rows in (near, far)]
    own = xp.zeros_like(pair[0][0])[..., None] if scores is None else read(scores, far)
    x, y = (library.convert(axis, boxes) for axis in sample.points)
    ends = own[..., 0], own[..., -1]
    masks = traits.prediction_traits(_when, pair[0], pair[1], x, y, ends, sample.frame).masks
    found[traits.NO_PROBABILITY] = xp.any(masks.pop(traits.NO_PROBABILITY))
    votes = {bit: xp.sum(xp.astype(mask, xp.float32)) for bit, mask in masks.items()}
    voters = votes[traits.VOTER]
    share = SAMPLE_SIZE / xp.maximum(voters, float(SAMPLE_SIZE))  # For the kernels' majority.
    found |= {bit: traits.is_typical(n * share, voters * share) for bit, n in votes.items()}
    return {bit << Subject.PREDICTIONS: is_there for bit, is_there in found.items()}


def verdict_on(found: dict[int, Array], faults: Sequence[Fault]) -> Verdict:
    def shows(fault: Fault) -> Array:
        bits = [1 << place for place in range(64) if fault.mask >> place & 1]
        if any(bit & fault.wanted and bit not in found for bit in bits):
            return None
        parts = [found[bit] if bit & fault.wanted else ~found[bit] for bit in bits if bit in found]
        return reduce(and_, parts)

    def any_shows(is_warning: bool) -> Array:
        each = [shows(fault) for fault in faults if fault.is_warning == is_warning]
        each = [shown for shown in each if shown is not None]
        return reduce(or_, each) if each else None

    return Verdict(any_shows(False), any_shows(True))


def finding_among(library: Adapter, is_wrong: Callable[[Array], Array], values: Array) -> Array:
    """Of (B, A) or (..., A, C) predictions. A graph looks only at the first few."""
    xp, first = library.xp, (slice(None),) * max(len(values.shape) - 2, 1) + (slice(SAMPLE_SIZE),)
    seen = values if library.has_values(values) else values[first]
    return xp.any(is_wrong(xp.astype(library.stop_gradient(seen), xp.float32)))
