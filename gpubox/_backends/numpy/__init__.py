"""The definition of every operation, in plain NumPy and bounded memory."""

from ._assign import assign, prepare
from ._detect import detect
from ._facts import box_traits, find_stranded, typical_traits
from ._iou import iou
from ._loss import cross_entropy, focal_gradient, focal_loss, multibox_gradient, multibox_loss
from ._mine import mine
from ._nms import nms
from ._portable import assign_points, match_proposals, match_queries
from ._rows import map_rows
from ._sample import sample

__all__ = [
    "assign",
    "assign_points",
    "box_traits",
    "cross_entropy",
    "detect",
    "find_stranded",
    "focal_gradient",
    "focal_loss",
    "iou",
    "map_rows",
    "match_proposals",
    "match_queries",
    "mine",
    "multibox_gradient",
    "multibox_loss",
    "nms",
    "prepare",
    "sample",
    "typical_traits",
]
