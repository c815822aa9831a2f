"""Box annotations to training targets for object detectors."""

from importlib import import_module
from typing import TYPE_CHECKING

from . import anchors
from ._arrays import get_array_module
from ._assign import (
    Assigner,
    ATSSAssigner,
    FCOSAssigner,
    HungarianAssigner,
    SimOTAAssigner,
    TaskAlignedAssigner,
    match_proposals,
    ssd_bboxes_encode,
)
from ._backends import available_backends
from ._boxes import (
    box_convert,
    box_iou,
    convert_bboxes_to_center_size,
    crop_boxes,
    decode_boxes,
    denormalize_bboxes,
    encode_boxes,
    flip_boxes,
    letterbox_window,
    normalize_bboxes,
    uncrop_boxes,
)
from ._core.results import BoxTargets, Detections, Targets
from ._detect import detect, nms
from ._losses import focal_loss, hard_negative_mining, multibox_loss, sample_balanced
from .anchors import Anchors

if TYPE_CHECKING:
    from . import coco, voc, yolo
    from . import keras as keras
    from . import tf as tf
    from ._load import load
    from .data import AnnotationError, AnnotationWarning, Dataset
    from .voc import VOC_LABELS, parse_voc_annotation

__version__ = "0.2.0"

__all__ = [
    "VOC_LABELS",
    "ATSSAssigner",
    "Anchors",
    "AnnotationError",
    "AnnotationWarning",
    "Assigner",
    "BoxTargets",
    "Dataset",
    "Detections",
    "FCOSAssigner",
    "HungarianAssigner",
    "SimOTAAssigner",
    "Targets",
    "TaskAlignedAssigner",
    "anchors",
    "available_backends",
    "box_convert",
    "box_iou",
    "coco",
    "convert_bboxes_to_center_size",
    "crop_boxes",
    "decode_boxes",
    "denormalize_bboxes",
    "detect",
    "encode_boxes",
    "flip_boxes",
    "focal_loss",
    "get_array_module",
    "hard_negative_mining",
    "letterbox_window",
    "load",
    "match_proposals",
    "multibox_loss",
    "nms",
    "normalize_bboxes",
    "parse_voc_annotation",
    "sample_balanced",
    "ssd_bboxes_encode",
    "uncrop_boxes",
    "voc",
    "yolo",
]

# Loaded on first use, which keeps parsers and frameworks out of `import gpubox`.
_LAZY_MODULES = ("coco", "keras", "tf", "voc", "yolo")
_LAZY_NAMES = {
    "AnnotationError": "data",
    "AnnotationWarning": "data",
    "Dataset": "data",
    "VOC_LABELS": "voc",
    "load": "_load",
    "parse_voc_annotation": "voc",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # Or a checker would take any name.

    def __getattr__(name: str) -> object:
        if name in _LAZY_MODULES:
            return import_module(f".{name}", __name__)
        if name in _LAZY_NAMES:
            return getattr(import_module(f".{_LAZY_NAMES[name]}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
