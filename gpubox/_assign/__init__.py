"""The assigners."""

from ._assigner import FORCES, Assigner

__all__ = ["FORCES", "Assigner"]
