"""The assigners."""

from ._assigner import Assigner
from ._matching import FORCES
from ._point_assigners import ATSSAssigner, FCOSAssigner, SimOTAAssigner, TaskAlignedAssigner
from ._ssd import ssd_bboxes_encode

__all__ = [
    "FORCES",
    "ATSSAssigner",
    "Assigner",
    "FCOSAssigner",
    "SimOTAAssigner",
    "TaskAlignedAssigner",
    "ssd_bboxes_encode",
]
