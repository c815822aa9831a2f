"""What the assigners that look at a network's predictions have in common."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays import leading_array, library_of
from .._backends.protocol import Batch
from .._core import formulas
from .._core.arguments import FLOAT32, INT32
from .._dispatch.operation import Spec


def leading_argument(boxes: Any, predicted: Any) -> Any:
    """The boxes, unless only the predictions are on a GPU: then the few boxes should travel."""
    if predicted is None or library_of(predicted).device(predicted) is None:
        return boxes
    first = leading_array(boxes)
    return predicted if library_of(first).device(first) is None else boxes


def box_target_specs(shape: tuple[Any, ...]) -> Sequence[Spec]:
    return (shape, INT32), ((*shape, 4), FLOAT32), (shape, INT32), (shape, FLOAT32)


def require_columns(batch: Batch, classes: int) -> None:
    """Refuse a host batch with a label beyond the columns of the scores."""
    if batch.labels.max(initial=0) <= classes:
        return
    lacks_one = (batch.labels > classes) & formulas.is_valid_box(batch.boxes.T).T
    if lacks_one.any():
        image, row = np.argwhere(lacks_one)[0]
        raise ValueError(
            f"labels: image {image}, row {row}: label {batch.labels[image, row]} has no column "
            f"among the {classes} of scores. Label l is column l - 1"
        )
