"""From a network's outputs to detections."""

from ._detect import detect
from ._nms import nms

__all__ = ["detect", "nms"]
