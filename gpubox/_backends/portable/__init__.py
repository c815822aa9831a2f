"""Every operation in the array API with static shapes, for any library and device."""

from ._assign import assign, match_proposals
from ._detect import detect
from ._hungarian import match_queries
from ._iou import iou
from ._loss import focal_loss, multibox_loss, per_positive, smooth_l1_loss
from ._mine import mine
from ._nms import nms
from ._points import assign_points
from ._sample import sample

__all__ = [
    "assign",
    "assign_points",
    "detect",
    "focal_loss",
    "iou",
    "match_proposals",
    "match_queries",
    "mine",
    "multibox_loss",
    "nms",
    "per_positive",
    "sample",
    "smooth_l1_loss",
]
