"""The assigners."""

from ._assigner import Assigner
from ._matching import FORCES
from ._ssd import ssd_bboxes_encode

__all__ = ["FORCES", "Assigner", "ssd_bboxes_encode"]
