"""COCO: its JSON files, its list of results, and its twelve figures."""

from ._evaluate import Evaluation, evaluate, results
from ._read import load

__all__ = ["Evaluation", "evaluate", "load", "results"]
