"""What turns targets into a loss."""

from ._mining import hard_negative_mining

__all__ = ["hard_negative_mining"]
