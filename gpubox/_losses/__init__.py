"""What turns targets into a loss."""

from ._mining import hard_negative_mining
from ._sampling import sample_balanced

__all__ = ["hard_negative_mining", "sample_balanced"]
