"""What turns targets into a loss."""

from ._focal import focal_loss
from ._mining import hard_negative_mining
from ._multibox import multibox_loss
from ._sampling import sample_balanced

__all__ = ["focal_loss", "hard_negative_mining", "multibox_loss", "sample_balanced"]
