"""Pascal VOC annotations: one file, a whole dataset, and average precision."""

from gpubox.voc._annotation import parse_voc_annotation
from gpubox.voc._average_precision import AveragePrecision, average_precision
from gpubox.voc._classes import VOC_LABELS
from gpubox.voc._dataset import Dataset
from gpubox.voc._load import load
from gpubox.voc._report import AnnotationError, AnnotationWarning, Finding, Report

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
