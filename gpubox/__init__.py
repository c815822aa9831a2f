"""Box annotations to training targets for anchor-based detectors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import anchors
from ._arrays import get_array_module
from ._assign import Assigner
from ._assign._ssd import ssd_bboxes_encode
from ._backends import available_backends
from ._boxes._coding import decode_boxes, encode_boxes
from ._boxes._frames import (
    box_convert,
    convert_bboxes_to_center_size,
    crop_boxes,
    flip_boxes,
    normalize_bboxes,
)
from ._boxes._iou import box_iou
from ._core.results import Detections, Targets
from ._detect._nms import nms
from ._losses._mining import hard_negative_mining
from .anchors import Anchors

if TYPE_CHECKING:
    from . import voc
    from .voc import VOC_LABELS, AnnotationError, parse_voc_annotation

__version__ = "0.1.0"

__all__ = [
    "VOC_LABELS",
    "Anchors",
    "AnnotationError",
    "Assigner",
    "Detections",
    "Targets",
    "anchors",
    "available_backends",
    "box_convert",
    "box_iou",
    "convert_bboxes_to_center_size",
    "crop_boxes",
    "decode_boxes",
    "encode_boxes",
    "flip_boxes",
    "get_array_module",
    "hard_negative_mining",
    "nms",
    "normalize_bboxes",
    "parse_voc_annotation",
    "ssd_bboxes_encode",
    "voc",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    # Loaded on first use, which keeps XML parsers and TensorFlow out of `import gpubox`.
    if name in ("tf", "voc"):
        return import_module(f".{name}", __name__)
    if name in __all__:
        return getattr(import_module(".voc", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
