"""The assigners."""

from ._assigner import Assigner
from ._hungarian import HungarianAssigner
from ._matching import FORCES
from ._point_assigners import ATSSAssigner, FCOSAssigner, SimOTAAssigner, TaskAlignedAssigner
from ._proposals import match_proposals
from ._ssd import ssd_bboxes_encode

__all__ = [
    "FORCES",
    "ATSSAssigner",
    "Assigner",
    "FCOSAssigner",
    "HungarianAssigner",
    "SimOTAAssigner",
    "TaskAlignedAssigner",
    "match_proposals",
    "ssd_bboxes_encode",
]
