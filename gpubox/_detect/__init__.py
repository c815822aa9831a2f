"""From a network's outputs to detections."""

from ._detect import DetectOptions, detect
from ._nms import nms

__all__ = ["DetectOptions", "detect", "nms"]
