"""Box arithmetic."""

from ._iou import box_iou

__all__ = ["box_iou"]
