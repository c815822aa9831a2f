"""Pascal VOC annotations: one file, a whole dataset, and average precision."""

from ._annotation import parse_voc_annotation
from ._average_precision import AveragePrecision, average_precision
from ._classes import VOC_LABELS
from ._dataset import Dataset
from ._load import load
from ._report import AnnotationError, AnnotationWarning, Finding, Report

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
