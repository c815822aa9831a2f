"""The same work done with other libraries, each in the fastest form found for it.

A peer is `(convert, call)`: `convert` puts NumPy inputs into the form that it likes, outside the
timing. The CPU rows, the GPU command and the parity tests all take their peers from here. A library
is imported only when its peer is built.
"""

from .anchor_matching import ASSIGN
from .convert import as_given, to_jax, to_tensorflow, to_torch, without_padding
from .detect import torchvision_detect
from .iou import torchvision_iou
from .mining import MINING

__all__ = [
    "ASSIGN",
    "MINING",
    "as_given",
    "to_jax",
    "to_tensorflow",
    "to_torch",
    "torchvision_detect",
    "torchvision_iou",
    "without_padding",
]
