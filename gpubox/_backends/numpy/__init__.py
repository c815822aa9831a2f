"""The definition of every operation, in plain NumPy and bounded memory."""

from ._assign import assign, prepare
from ._detect import detect
from ._facts import find_stranded, flag_boxes
from ._iou import iou
from ._loss import cross_entropy, focal_gradient, focal_loss, multibox_gradient, multibox_loss
from ._mine import mine
from ._nms import nms
from ._points import assign_points
from ._rows import map_rows

__all__ = [
    "assign",
    "assign_points",
    "cross_entropy",
    "detect",
    "find_stranded",
    "flag_boxes",
    "focal_gradient",
    "focal_loss",
    "iou",
    "map_rows",
    "mine",
    "multibox_gradient",
    "multibox_loss",
    "nms",
    "prepare",
]
