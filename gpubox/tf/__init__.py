"""TensorFlow and Keras: the DLPack hand-off, and the losses."""

try:
    import tensorflow  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"gpubox.tf needs TensorFlow ({error}): install gpubox with the extra `tf`"
    ) from error

from ._handoff import from_tf, to_tf
from ._loss import FocalLoss, MultiboxLoss, pack

__all__ = ["FocalLoss", "MultiboxLoss", "from_tf", "pack", "to_tf"]
