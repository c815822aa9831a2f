"""Pascal VOC annotations: one file, a whole dataset, and average precision."""

from ..data import AnnotationError, AnnotationWarning, Dataset, Finding, Report
from ..data._average_precision import AveragePrecision, average_precision
from ._annotation import VOC_LABELS, parse_voc_annotation
from ._read import load

__all__ = [
    "VOC_LABELS",
    "AnnotationError",
    "AnnotationWarning",
    "AveragePrecision",
    "Dataset",
    "Finding",
    "Report",
    "average_precision",
    "load",
    "parse_voc_annotation",
]
