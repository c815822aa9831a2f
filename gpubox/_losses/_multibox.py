"""SSD's loss: mined cross-entropy, and smooth L1 on the positives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np

from .._arrays import Adapter, Array, no_autograph
from .._backends import portable
from .._backends.protocol import Mined, MultiboxBatch
from .._core.arguments import BOOL, number, require_indexable, same_shape
from .._core.ranking import ranking_dtype
from .._core.results import Targets
from .._core.types import ArrayLike, ArrayT, BackendName, ScalarT
from .._dispatch.call import call_loss
from .._dispatch.operation import Operation, Spec
from .._dispatch.route import Route
from ._inputs import (
    as_flat,
    as_labels,
    as_rows,
    check_logits_and_labels,
    gradient_dtype,
    judge_targets,
)
from ._mining import mining_settings


class _Options(TypedDict, total=False):
    num_negatives_per_positive: float
    min_negatives: int
    alpha: float
    backend: BackendName | None


@overload
def multibox_loss(
    logits: ArrayLike[ScalarT],
    offsets: Array,
    targets: Targets,
    *,
    return_gradient: Literal[False] = False,
    **options: Unpack[_Options],
) -> ScalarT: ...
@overload
def multibox_loss(
    logits: ArrayLike[ArrayT],
    offsets: Array,
    targets: Targets,
    *,
    return_gradient: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Any, ArrayT, ArrayT]: ...
@overload
def multibox_loss(
    logits: Array,
    offsets: Array,
    targets: Targets,
    *,
    return_gradient: bool,
    **options: Unpack[_Options],
) -> Any: ...
@no_autograph
def multibox_loss(
    logits: Array,
    offsets: Array,
    targets: Targets,
    *,
    num_negatives_per_positive: float = 3,
    min_negatives: int = 0,
    alpha: float = 1.0,
    return_gradient: bool = False,
    backend: BackendName | None = None,
) -> Array:
    """Cross-entropy on mined anchors plus `alpha` times smooth L1 on positives.

    The sum is divided by the batch's number of positives, or by 1 if it has none. Gradients flow
    to `logits` and `offsets`.

    Here one positive and three of four negatives each cost log 2:

    >>> targets = gpubox.Targets(np.array([1, 0, 0, 0, 0]), np.zeros((5, 4)), None)
    >>> loss = gpubox.multibox_loss(np.zeros((5, 2)), np.zeros((5, 4)), targets)
    >>> round(float(loss) / 0.693147, 4)
    4.0

    Args:
        logits: (B, A, 1 + C) or (A, 1 + C), with background first.
        offsets: (B, A, 4) or (A, 4), as the network gives them.
        targets: From an `Assigner`.
        num_negatives_per_positive, min_negatives: As in `hard_negative_mining`, for each image.
        return_gradient: Give `(loss, logits_gradient, offsets_gradient)`, for NumPy and CuPy,
            which record none.
        backend: As for an `Assigner`.
    """
    require_targets(targets, "multibox_loss")
    settings = multibox_settings(num_negatives_per_positive, min_negatives, alpha)
    given = logits, offsets, targets.labels, targets.offsets
    return call_loss(MultiboxLoss(*settings, backend), *given, return_gradient=return_gradient)


def require_targets(targets: Any, caller: str) -> None:
    if not isinstance(targets, Targets):
        raise TypeError(f"{caller} takes the Targets of an Assigner, got {type(targets).__name__}")


def multibox_settings(ratio: Any, at_least: Any, alpha: Any) -> tuple[float, int, float]:
    return *mining_settings(ratio, at_least), number(alpha, "alpha", 0, math.inf)


@dataclass(slots=True, unsafe_hash=True)
class MultiboxLoss(Operation):
    """Gives the loss, the mask of the anchors in it, and the divisor."""

    num_negatives_per_positive: float
    min_negatives: int
    alpha: float
    backend: str | None

    name = "multibox_loss"
    arguments = "logits", "offsets", "targets.labels", "targets.offsets"
    carries_gradient, differentiable = True, 2

    def check_shapes(self, logits: Any, offsets: Any, labels: Any, wanted: Any) -> None:
        check_logits_and_labels(logits, labels, has_background=True)
        shape = *labels.shape, 4
        for name, given in ("offsets", offsets), ("targets.offsets", wanted):
            if not same_shape(tuple(given.shape), shape):
                raise ValueError(f"{name} must have shape {shape}, got {tuple(given.shape)}")
        if shape[-2] is not None:
            require_indexable(shape[-2], "anchors")

    def results(self, logits: Any, offsets: Any, labels: Any, wanted: Any) -> Sequence[Spec]:
        real = _loss_dtype(logits, offsets)
        return [((), real), (labels.shape, BOOL), ((), real)]

    def run(self, route: Route, results: Sequence[Array], *arrays: Array) -> None:
        loss, keep, divisor = results
        if not keep.size:
            loss[...], divisor[...] = 0, 1
            return
        backend, count = route.backend, keep.shape[-1]
        batch = MultiboxBatch(*route.to_backend(*_prepared(*arrays)))
        entropy = backend.cross_entropy(batch.logits, batch.labels)
        losses, labels, mask = (x.reshape(-1, count) for x in (entropy, batch.labels, keep))
        backend.mine(
            losses, labels, self.num_negatives_per_positive, min(self.min_negatives, count), mask
        )
        mined = Mined(keep.reshape(-1), divisor.reshape(1))
        backend.multibox_loss(batch, self.alpha, entropy, mined, loss)

    def portable(self, library: Adapter, *tensors: Array) -> Sequence[Array]:
        per_image = portable.multibox_loss(
            library, self.num_negatives_per_positive, self.min_negatives, self.alpha, *tensors
        )
        return [portable.per_positive(library, library.xp.sum(per_image), tensors[2])]

    def judge(self, library: Adapter, logits: Array, _: Array, labels: Array, __: Array) -> Any:
        return judge_targets(library, labels, library.shape(logits)[-1] - 1)

    def backward(self) -> Operation:
        return MultiboxGradient(self.alpha, self.backend)


@dataclass(slots=True, unsafe_hash=True)
class MultiboxGradient(Operation):
    alpha: float
    backend: str | None

    name = "multibox_gradient"
    arguments = *MultiboxLoss.arguments, "keep", "divisor", "upstream"
    optional = ("upstream",)

    def check_shapes(self, *_: Any) -> None:
        """The forward pass has."""

    def results(self, logits: Any, offsets: Any, *_: Any) -> Sequence[Spec]:
        return [(x.shape, gradient_dtype(x.dtype)) for x in (logits, offsets)]

    def run(self, route: Route, results: Sequence[Array], *arrays: Array) -> None:
        real = _loss_dtype(*arrays[:2])
        later = map(as_flat, arrays[4:], (BOOL, real, real))
        *batch, keep, divisor, upstream = route.to_backend(*_prepared(*arrays[:4]), *later)
        gradients = [part.reshape(-1) for part in results]
        route.backend.multibox_gradient(
            MultiboxBatch(*batch), self.alpha, Mined(keep, divisor), upstream, gradients
        )


def _loss_dtype(logits: Any, offsets: Any) -> np.dtype[Any]:
    return np.promote_types(ranking_dtype(logits.dtype), ranking_dtype(offsets.dtype))


def _prepared(logits: Array, offsets: Array, labels: Array, wanted: Array) -> tuple[Array, ...]:
    return (
        as_rows(logits),
        as_rows(offsets),
        as_labels(labels, logits.shape[-1] - 1),
        as_flat(wanted, _loss_dtype(logits, offsets)),
    )
