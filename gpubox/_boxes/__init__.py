"""Box arithmetic."""

from ._coding import decode_boxes, encode_boxes
from ._convert import (
    box_convert,
    convert_bboxes_to_center_size,
    denormalize_bboxes,
    normalize_bboxes,
)
from ._frames import crop_boxes, flip_boxes, letterbox_window, uncrop_boxes
from ._iou import box_iou

__all__ = [
    "box_convert",
    "box_iou",
    "convert_bboxes_to_center_size",
    "crop_boxes",
    "decode_boxes",
    "denormalize_bboxes",
    "encode_boxes",
    "flip_boxes",
    "letterbox_window",
    "normalize_bboxes",
    "uncrop_boxes",
]
