"""TensorFlow and Keras: the DLPack hand-off, and the SSD loss."""

try:
    import tensorflow  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"gpubox.tf needs TensorFlow ({error}): install gpubox with the extra `tf`"
    ) from error

from ._handoff import from_tf, to_tf
from ._loss import MultiboxLoss, pack

__all__ = ["MultiboxLoss", "from_tf", "pack", "to_tf"]
