"""A dataset of any format: its classes, repairs, report, pictures and scores."""

from ._dataset import Dataset, Objects
from ._messages import AnnotationError, AnnotationWarning, Hint
from ._report import Finding, Report

__all__ = [
    "AnnotationError",
    "AnnotationWarning",
    "Dataset",
    "Finding",
    "Hint",
    "Objects",
    "Report",
]
