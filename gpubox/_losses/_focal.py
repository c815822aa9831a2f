"""Sigmoid focal loss, from labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack, overload

from .._arrays import Adapter, Array, no_autograph
from .._backends import portable
from .._backends.protocol import FocalBatch, FocalRule
from .._core.arguments import number, same_shape
from .._core.losses import ANY_POWER
from .._core.ranking import ranking_dtype
from .._core.types import ArrayLike, ArrayT, BackendName, ScalarT
from .._dispatch.call import call_loss
from .._dispatch.operation import Operation, Spec
from .._dispatch.route import Route
from ._inputs import (
    as_flat,
    as_labels,
    as_quality,
    as_rows,
    check_logits_and_labels,
    gradient_dtype,
    judge_targets,
)


class _Options(TypedDict, total=False):
    alpha: float | None
    gamma: float
    quality: Array
    backend: BackendName | None


@overload
def focal_loss(
    logits: ArrayLike[ScalarT],
    labels: Array,
    *,
    return_gradient: Literal[False] = False,
    **options: Unpack[_Options],
) -> ScalarT: ...
@overload
def focal_loss(
    logits: ArrayLike[ArrayT],
    labels: Array,
    *,
    return_gradient: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Any, ArrayT]: ...
@overload
def focal_loss(
    logits: Array, labels: Array, *, return_gradient: bool, **options: Unpack[_Options]
) -> Any: ...
@no_autograph
def focal_loss(
    logits: Array,
    labels: Array,
    *,
    alpha: float | None = 0.25,
    gamma: float = 2.0,
    quality: Array = None,
    return_gradient: bool = False,
    backend: BackendName | None = None,
) -> Array:
    """The sum of sigmoid focal loss over all anchors and classes, with no one-hot target.

    With `p = sigmoid(logit)`, each term is the binary cross-entropy times `abs(target - p)**gamma`
    times a weight. The target is 1 in column `label - 1` and 0 elsewhere. Ignored anchors add
    nothing. Gradients flow to `logits`.

    Here four logits of 0 each cost log 2:

    >>> loss = gpubox.focal_loss(np.zeros((3, 2)), [2, 0, -1], alpha=None, gamma=0)
    >>> round(float(loss) / 0.693147, 4)
    4.0

    Args:
        logits: (B, A, C) or (A, C), with no column for background.
        labels: (B, A) or (A,) integers, as in `Targets.labels`.
        alpha: The weight at a target of 1; at 0 it is `1 - alpha`. None weighs nothing.
        gamma: How far easy terms are turned down. 0 leaves the cross-entropy.
        quality: Shaped like `labels`: each positive's target in place of 1, within 0..1.
        return_gradient: Give `(loss, gradient)`, for NumPy and CuPy, which record none.
        backend: As for an `Assigner`.
    """
    operation = FocalLoss(*focal_settings(alpha, gamma), backend)
    return call_loss(operation, logits, labels, quality, return_gradient=return_gradient)


def focal_settings(alpha: Any, gamma: Any) -> tuple[float | None, float]:
    return None if alpha is None else number(alpha, "alpha"), number(gamma, "gamma", 0, math.inf)


def focal_rule(alpha: float | None, gamma: float) -> FocalRule:
    weights = (1.0, 1.0) if alpha is None else (1 - alpha, alpha)
    return FocalRule(weights, gamma, int(gamma) if gamma in (0, 1, 2) else ANY_POWER)


@dataclass(slots=True, unsafe_hash=True)
class FocalLoss(Operation):
    alpha: float | None
    gamma: float
    backend: str | None

    name = "focal_loss"
    arguments = "logits", "labels", "quality"
    optional = ("quality",)
    carries_gradient, differentiable = True, 1

    def check_shapes(self, logits: Any, labels: Any, quality: Any) -> None:
        check_logits_and_labels(logits, labels, has_background=False)
        if quality is not None and not same_shape(tuple(quality.shape), tuple(labels.shape)):
            raise ValueError(
                f"quality must have the shape of labels, {tuple(labels.shape)}, "
                f"got {tuple(quality.shape)}"
            )

    def results(self, logits: Any, *_: Any) -> Sequence[Spec]:
        return [((), ranking_dtype(logits.dtype))]

    def run(self, route: Route, results: Sequence[Array], *arrays: Array) -> None:
        if not arrays[0].size:
            results[0][...] = 0
            return
        batch = FocalBatch(*route.to_backend(*_prepared(*arrays)))
        route.backend.focal_loss(focal_rule(self.alpha, self.gamma), batch, results[0])

    def portable(self, library: Adapter, *tensors: Array) -> Sequence[Array]:
        per_image = portable.focal_loss(library, focal_rule(self.alpha, self.gamma), *tensors)
        return [library.xp.sum(per_image)]

    def judge(self, library: Adapter, logits: Array, labels: Array, quality: Array) -> Any:
        return judge_targets(library, labels, logits.shape[-1], quality)

    def backward(self) -> Operation:
        return FocalGradient(self.alpha, self.gamma, self.backend)


@dataclass(slots=True, unsafe_hash=True)
class FocalGradient(Operation):
    alpha: float | None
    gamma: float
    backend: str | None

    name = "focal_gradient"
    arguments = *FocalLoss.arguments, "upstream"
    optional = "quality", "upstream"

    def check_shapes(self, *_: Any) -> None:
        """The forward pass has."""

    def results(self, logits: Any, *_: Any) -> Sequence[Spec]:
        return [(logits.shape, gradient_dtype(logits.dtype))]

    def run(self, route: Route, results: Sequence[Array], *arrays: Array) -> None:
        logits, labels, quality, upstream = arrays
        upstream = as_flat(upstream, ranking_dtype(logits.dtype))
        *batch, upstream = route.to_backend(*_prepared(logits, labels, quality), upstream)
        rule, gradient = focal_rule(self.alpha, self.gamma), results[0].reshape(-1)
        route.backend.focal_gradient(rule, FocalBatch(*batch), upstream, gradient)


def _prepared(logits: Array, labels: Array, quality: Array) -> tuple[Array, ...]:
    soft = as_quality(quality, labels, ranking_dtype(logits.dtype))
    return as_rows(logits), as_labels(labels, logits.shape[-1]), soft
