"""The Keras losses, and their targets as a TensorFlow tensor."""

from .. import keras
from .._arrays import Array, no_autograph
from .._core.results import Targets
from .._losses._multibox import require_targets
from ..keras import FocalLoss, MultiboxLoss
from ._handoff import to_tf

__all__ = ["FocalLoss", "MultiboxLoss", "pack"]


@no_autograph
def pack(targets: Targets) -> Array:
    """`gpubox.keras.pack` of `targets`, as a TensorFlow tensor whatever their library.

    >>> assign = gpubox.Assigner([[0, 0, 10, 10]])
    >>> gpubox.tf.pack(assign([[5, 0, 15, 10]], [7])).numpy()
    array([[0.5, 0. , 0. , 0. , 7. ]], dtype=float32)
    """
    require_targets(targets, "pack")
    return keras.pack(Targets(to_tf(targets.labels), to_tf(targets.offsets), None))
