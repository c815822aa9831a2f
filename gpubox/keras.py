"""Losses for Keras on its TensorFlow, JAX and torch backends, and targets in the form they take.

They are the backend's own ops, so that XLA compiles them and a saved model needs no callback.
"""

import math
from typing import Any, TypedDict, Unpack, cast

import keras

from ._arrays import PLAIN, Array, Framework, get_array_module, library_of, no_autograph
from ._backends import portable
from ._core.arguments import number, same_shape
from ._core.results import Targets
from ._core.types import ArrayT
from ._losses._focal import focal_rule, focal_settings
from ._losses._multibox import multibox_settings, require_targets

__all__ = ["FocalLoss", "MultiboxLoss", "pack"]


@no_autograph
def pack(targets: Targets[ArrayT]) -> ArrayT:
    """`targets` as one float32 array (B, A, 5), offsets and then the label: a `y_true` for Keras.

    It is of the targets' own library, so it can be made in any input pipeline.

    >>> import gpubox.keras
    >>> gpubox.keras.pack(gpubox.Assigner([[0, 0, 10, 10]])([[5, 0, 15, 10]], [7]))
    array([[0.5, 0. , 0. , 0. , 7. ]], dtype=float32)
    """
    require_targets(targets, "pack")
    given: Targets = targets
    parts = given.offsets, given.labels[..., None]
    library = library_of(given.offsets)
    if library is PLAIN:
        return get_array_module(parts[0]).concatenate([x.astype("float32") for x in parts], -1)
    xp = cast(Framework, library).xp
    return xp.concat([xp.astype(x, xp.float32) for x in parts], axis=-1)


class _Options(TypedDict, total=False):
    name: str | None
    reduction: str | None
    dtype: Any


class _DetectorLoss(keras.losses.Loss):
    """A sum over anchors, divided by the batch's number of positives."""

    _settings: tuple[str, ...]
    _least_logits: int

    def __init__(self, **options: Any) -> None:
        # Half precision holds neither the labels nor the sums, whatever Keras's default is.
        super().__init__(**{"dtype": "float32", **options})

    def _sum_images(self, framework: Framework, *parts: Array) -> Array:
        """From logits, offsets, labels and target offsets."""
        raise NotImplementedError

    @no_autograph
    def call(self, y_true: Array, y_pred: Array) -> Array:
        """Each image's share of the loss, scaled so that Keras's mean over images is the loss."""
        y_true, y_pred = self._checked(y_true, y_pred)
        framework = cast(Framework, library_of(y_pred))
        xp = framework.xp
        labels = xp.astype(y_true[..., 4], xp.int32)
        sums = self._sum_images(
            framework, y_pred[..., 4:], y_pred[..., :4], labels, y_true[..., :4]
        )
        return portable.per_positive(framework, sums * xp.sum(xp.ones_like(sums)), labels)

    def _checked(self, y_true: Any, y_pred: Any) -> tuple[Array, Array]:
        wanted = "y_true must be (B, A, 5), from gpubox.keras.pack or gpubox.tf.pack"
        y_true = _shaped(y_true, (None, None, 5), wanted)
        shape = tuple(y_true.shape)
        wanted = f"y_pred must be one tensor (B, A, 4 + C), with the B and A of y_true {shape}"
        y_pred = _shaped(y_pred, (*shape[:2], None), wanted)
        if y_pred.shape[2] is not None and y_pred.shape[2] < 4 + self._least_logits:
            raise ValueError(
                f"{wanted} and logits for at least one class, got shape {tuple(y_pred.shape)}"
            )
        return y_true, y_pred

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **{name: getattr(self, name) for name in self._settings}}


def _shaped(x: Any, shape: tuple[Any, ...], wanted: str) -> Array:
    if not hasattr(x, "shape"):
        raise ValueError(f"{wanted}, got a {type(x).__name__}")
    if getattr(x.shape, "rank", 0) is not None and not same_shape(tuple(x.shape), shape):
        raise ValueError(f"{wanted}, got shape {tuple(x.shape)}")
    if keras.backend.backend() != "tensorflow":
        return x
    import tensorflow as tf

    return tf.ensure_shape(x, shape)  # Its graphs may not know sizes, or the number of axes.


@keras.saving.register_keras_serializable("gpubox")
class MultiboxLoss(_DetectorLoss):
    """SSD's loss, as `gpubox.multibox_loss` gives it.

    `y_true` comes from `pack`. `y_pred` is (B, A, 4 + C): offsets, then the logits of background
    and of each class. A `sample_weight` of shape (B,) weighs images. Under `tf.distribute` each
    replica divides by its own number of positives, and the replicas' losses are averaged.

    Here one positive and three of four negatives each cost log 2:

    >>> import gpubox.keras
    >>> y_true = np.zeros((1, 5, 5))
    >>> y_true[0, 0, 4] = 1
    >>> round(float(gpubox.keras.MultiboxLoss()(y_true, np.zeros((1, 5, 6)))) / 0.693147, 4)
    4.0

    Args:
        num_negatives_per_positive, min_negatives, alpha: As for `gpubox.multibox_loss`.
        **options: `name`, `reduction` and `dtype`, as for any Keras loss.
    """

    _settings = "num_negatives_per_positive", "min_negatives", "alpha"
    _least_logits = 2

    def __init__(
        self,
        num_negatives_per_positive: float = 3,
        min_negatives: int = 0,
        alpha: float = 1.0,
        **options: Unpack[_Options],
    ) -> None:
        super().__init__(**{"name": "multibox_loss", **options})
        self.num_negatives_per_positive, self.min_negatives, self.alpha = multibox_settings(
            num_negatives_per_positive, min_negatives, alpha
        )

    def _sum_images(self, framework: Framework, *parts: Array) -> Array:
        mining = self.num_negatives_per_positive, self.min_negatives
        return portable.multibox_loss(framework, *mining, self.alpha, *parts)


@keras.saving.register_keras_serializable("gpubox")
class FocalLoss(_DetectorLoss):
    """RetinaNet's loss: `gpubox.focal_loss` plus `box_weight` times smooth L1 on positives.

    It is called and divided as `MultiboxLoss` is, but `y_pred` has no logit for background.

    >>> import gpubox.keras
    >>> loss = gpubox.keras.FocalLoss(alpha=None, gamma=0)
    >>> round(float(loss(np.zeros((1, 3, 5)), np.zeros((1, 3, 5)))) / 0.693147, 4)
    3.0

    Args:
        alpha, gamma: As for `gpubox.focal_loss`.
        **options: As for `MultiboxLoss`.
    """

    _settings = "alpha", "gamma", "box_weight"
    _least_logits = 1

    def __init__(
        self,
        alpha: float | None = 0.25,
        gamma: float = 2.0,
        box_weight: float = 1.0,
        **options: Unpack[_Options],
    ) -> None:
        super().__init__(**{"name": "focal_loss", **options})
        self.alpha, self.gamma = focal_settings(alpha, gamma)
        self.box_weight = number(box_weight, "box_weight", 0, math.inf)

    def _sum_images(self, framework: Framework, *parts: Array) -> Array:
        logits, offsets, labels, wanted = parts
        rule = focal_rule(self.alpha, self.gamma)
        boxes = portable.smooth_l1_loss(framework, offsets, labels, wanted)
        return portable.focal_loss(framework, rule, logits, labels, None) + self.box_weight * boxes
