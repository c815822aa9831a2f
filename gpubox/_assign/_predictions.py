"""What the assigners that look at a network's predictions have in common."""

import math
from collections.abc import Sequence
from typing import Any

from .._arrays import leading_array, library_of
from .._backends.protocol import POISONED_LABEL
from .._core.arguments import FLOAT32, INT32
from .._dispatch.operation import Spec

BOX_TARGET_POISON = POISONED_LABEL, math.nan, None, math.nan


def leading_argument(boxes: Any, predicted: Any) -> Any:
    """The boxes, unless only the predictions are on a GPU: then the few boxes should travel."""
    if predicted is None or library_of(predicted).device(predicted) is None:
        return boxes
    first = leading_array(boxes)
    return predicted if library_of(first).device(first) is None else boxes


def box_target_specs(shape: tuple[Any, ...]) -> Sequence[Spec]:
    return (shape, INT32), ((*shape, 4), FLOAT32), (shape, INT32), (shape, FLOAT32)
