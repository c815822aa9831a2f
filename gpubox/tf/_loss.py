"""SSD's loss for Keras, and the targets in the form that it takes."""

import math
from typing import Any

import keras
import tensorflow as tf

from .._arrays import Array, no_autograph
from .._core.arguments import number, whole_number
from .._core.results import Targets
from .._losses import hard_negative_mining
from ._handoff import to_tf


@no_autograph
def pack(targets: Targets) -> Array:
    """Targets as one float32 tensor (B, A, 5), offsets and then the label: a `y_true` for Keras.

    >>> assign = gpubox.Assigner([[0, 0, 10, 10]])
    >>> gpubox.tf.pack(assign([[5, 0, 15, 10]], [7])).numpy()
    array([[0.5, 0. , 0. , 0. , 7. ]], dtype=float32)
    """
    if not isinstance(targets, Targets):
        raise TypeError(f"pack takes the Targets of an Assigner, got {type(targets).__name__}")
    offsets, labels = (tf.cast(to_tf(x), tf.float32) for x in (targets.offsets, targets.labels))
    return tf.concat([offsets, tf.expand_dims(labels, -1)], -1)


@keras.saving.register_keras_serializable("gpubox")
class MultiboxLoss(keras.losses.Loss):
    """Cross-entropy on mined anchors plus `alpha` times smooth L1 on positives.

    The sum is divided by the batch's number of positives, or by 1 if it has none. Under
    `tf.distribute` each replica does that for its own part of the batch, and the replicas' losses
    are averaged. `y_true` comes from `pack`. `y_pred` is (B, A, 4 + C): offsets, then the logits of
    background and of each class. A `sample_weight` of shape (B,) weighs images.

    Here one positive and three of four negatives each cost log 2:

    >>> y_true = np.zeros((1, 5, 5))
    >>> y_true[0, 0, 4] = 1
    >>> round(float(gpubox.tf.MultiboxLoss()(y_true, np.zeros((1, 5, 6)))) / 0.693147, 4)
    4.0

    Args:
        num_negatives_per_positive, min_negatives: As in `hard_negative_mining`, for each image.
        **options: `name`, `reduction` and `dtype`, as for any Keras loss.
    """

    def __init__(
        self,
        num_negatives_per_positive: float = 3,
        min_negatives: int = 0,
        alpha: float = 1.0,
        **options: Any,
    ) -> None:
        if keras.backend.backend() != "tensorflow":
            raise RuntimeError(
                f"MultiboxLoss needs Keras's tensorflow backend, not {keras.backend.backend()}"
            )
        # Half precision holds neither the labels nor the sums, whatever Keras's default is.
        super().__init__(**{"name": "multibox_loss", "dtype": "float32", **options})
        self.num_negatives_per_positive = number(
            num_negatives_per_positive, "num_negatives_per_positive", 0, math.inf
        )
        self.min_negatives = whole_number(min_negatives, "min_negatives", 0)
        self.alpha = number(alpha, "alpha", 0, math.inf)

    @no_autograph
    def call(self, y_true: Array, y_pred: Array) -> Array:
        """Each image's share of the loss, scaled so that Keras's mean over images is the loss."""
        y_true, y_pred = _check_shapes(y_true, y_pred)
        labels = tf.cast(y_true[..., 4], tf.int32)
        positive = labels > 0

        entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(
            tf.maximum(labels, 0), y_pred[..., 4:]
        )
        mined = hard_negative_mining(
            entropy, labels, self.num_negatives_per_positive, min_negatives=self.min_negatives
        )
        error = tf.abs(tf.where(positive[..., None], y_pred[..., :4] - y_true[..., :4], 0))
        capped = tf.minimum(error, 1)
        smooth_l1 = tf.reduce_sum(capped * (error - capped / 2), (1, 2))
        per_image = tf.reduce_sum(tf.where(mined, entropy, 0), 1) + self.alpha * smooth_l1

        positives = tf.maximum(tf.reduce_sum(tf.cast(positive, per_image.dtype)), 1)
        return per_image * (tf.cast(tf.size(per_image), per_image.dtype) / positives)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_negatives_per_positive": self.num_negatives_per_positive,
            "min_negatives": self.min_negatives,
            "alpha": self.alpha,
        }


def _check_shapes(y_true: Array, y_pred: Array) -> tuple[Array, Array]:
    if not _fits(y_true, [None, None, 5]):
        raise ValueError(
            f"y_true must be gpubox.tf.pack(targets), of shape (B, A, 5), got {_describe(y_true)}"
        )
    y_true = tf.ensure_shape(y_true, [None, None, 5])
    wanted = y_true.shape[:2].concatenate([None])
    if not _fits(y_pred, wanted) or y_pred.shape.with_rank(3)[2] in range(6):
        raise ValueError(
            f"y_pred must be one tensor (B, A, 4 + C), with the B and A of y_true {y_true.shape} "
            f"and logits for background and at least one class, got {_describe(y_pred)}"
        )
    return y_true, tf.ensure_shape(y_pred, wanted)


def _fits(x: Any, shape: Any) -> bool:
    return isinstance(x, tf.Tensor) and x.shape.is_compatible_with(shape)


def _describe(x: Any) -> str:
    return f"shape {x.shape}" if isinstance(x, tf.Tensor) else f"a {type(x).__name__}"
