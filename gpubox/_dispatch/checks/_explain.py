"""A fault in words. Where the arrays are still at hand, that includes the offending value."""

from operator import mul
from typing import Any

import numpy as np

from ..._arrays import Array, gpu
from ..._backends.protocol import Batch, Outputs, Subject
from ..._core import outputs, traits
from ..._core.formulas import Box
from ..._core.units import locate, show
from .faults import NO_SOFTMAX, Fault, no_column


def in_words(fault: Fault, place: tuple[Any, ...], item: str, value: str = " ") -> str:
    """`place` is a layer, an image and a row, or the last of those, and `value` goes after it."""
    if not fault.has_place:
        return f"{fault.name} {fault.complaint}"
    if fault.subject == Subject.SIZES:
        words = f"image {place[0]}"
    else:
        words = locate(place, item if fault.subject == Subject.PREDICTIONS else "row")
    return f"{fault.name}: {words}{value}{fault.complaint}"


@np.errstate(all="ignore")
def explain_size(fault: Fault, sizes: Array, input_size: tuple[float, float]) -> str:
    sizes = gpu.move(sizes, None)
    image = np.argmax(traits.size_traits(mul, sizes[:, 0], sizes[:, 1], *input_size) & fault.trait)
    return in_words(fault, (image,), "", f", {show(sizes[image])}, ")


@np.errstate(all="ignore")
def explain_box(
    fault: Fault, batch: Batch, classes: int, view: Box, place: Any, is_batched: bool
) -> str:
    """`place` is the image and the row, or None if they are still to be found."""
    boxes = gpu.move(batch.boxes if fault.subject == Subject.BOXES else batch.regions, None)
    has_labels = fault.subject == Subject.BOXES and batch.labels is not None
    labels = gpu.move(batch.labels, None) if has_labels else np.ones(boxes.shape[:2], int)
    if place is None:
        place = tuple(
            np.argwhere(traits.box_traits(mul, boxes.T, labels.T, classes, view).T & fault.trait)[0]
        )
    value = f", {show(boxes[place])}, "
    if fault.trait == traits.NO_COLUMN:
        value = f": label {labels[place]} "
        fault = fault._replace(complaint=no_column(f"the {classes} classes"))
    return in_words(fault, place if is_batched else place[1:], "", value)


@np.errstate(all="ignore")
def explain_finding(fault: Fault, given: Outputs, item: str) -> str:
    """The backend has only said that there is one."""
    if given.scores is None:
        boxes = gpu.move(given.boxes, None)
        place = tuple(np.argwhere(outputs.is_inverted(boxes.T).T)[0])
        return in_words(fault, place, item, f", {show(boxes[place])}, ")
    parts = {"scores": given.scores, "objectness": given.objectness}
    values = {name: _as_floats(part) for name, part in parts.items() if part is not None}
    for name, own in values.items():
        if len(places := np.argwhere(outputs.is_misread(own))):
            place = tuple(places[0])
            named = fault._replace(name=name)
            return in_words(named, place[: given.boxes.ndim - 1], item, f": {own[place]!s} ")
    sums = np.nan_to_num(values["scores"].sum(axis=-1), nan=1, posinf=1, neginf=1)
    place = np.unravel_index(abs(sums - 1).argmax(), sums.shape)
    return in_words(
        fault._replace(complaint=NO_SOFTMAX), place, item, f" sums to {sums[place]:.3g}, "
    )


def _as_floats(array: Array) -> Array:
    values = gpu.move(array, None)
    return values.astype(np.float32) if values.itemsize < 4 else values
