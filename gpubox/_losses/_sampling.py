"""Sampling anchors or proposals to train on, with a set share of positives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._arrays import Adapter, Array, library_of, no_autograph, to_plain
from .._backends import portable
from .._core.arguments import BOOL, number, require_indexable, whole_number
from .._core.types import ArrayLike, ArrayT, BackendName
from .._dispatch.call import call
from .._dispatch.operation import Operation, Spec
from .._dispatch.route import Route
from ._mining import signed_labels


@no_autograph
def sample_balanced(
    labels: ArrayLike[ArrayT],
    count: int = 256,
    positive_fraction: float = 0.5,
    *,
    seed: Any,
    backend: BackendName | None = None,
) -> ArrayT:
    """The bool mask of a uniform sample of each image's positives, filled up with negatives.

    Each row of the last axis is sampled alone. It keeps up to `int(count * positive_fraction)`
    positives, and as many negatives as make `count`. The sample depends only on the labels, the
    seed and the row's number, so it is the same on every backend.

    >>> keep = gpubox.sample_balanced([3, 3, 3, 0, 0, 0, 0, -1], 4, 0.25, seed=0)
    >>> int(keep[:3].sum()), int(keep[3:7].sum()), bool(keep[7])
    (1, 3, False)

    Args:
        labels: (..., A), as in `Targets.labels`, whose ignored anchors are never chosen; or a bool
            mask of the positives.
        count, positive_fraction: The size of a row's sample, and the most of it that is positive.
        seed: An integer of up to 64 bits: give each step another, such as its number. In a compiled
            step or a CUDA graph, pass an integer array without axes.
        backend: As for an `Assigner`.
    """
    count = whole_number(count, "count", 0)
    require_indexable(count, "samples")
    most_positives = int(count * number(positive_fraction, "positive_fraction"))
    if hasattr(seed, "shape"):
        return call(Sampling(count, most_positives, 0, backend), labels, seed)[0]
    whole = whole_number(seed, "seed", -(2**63))
    if whole >= 2**64:
        raise ValueError(f"seed must fit in 64 bits, got {whole}")
    return call(Sampling(count, most_positives, _as_int64(whole), backend), labels, None)[0]


def _as_int64(seed: int) -> int:
    return seed - 2**64 if seed >= 2**63 else seed


@dataclass(slots=True)
class Sampling(Operation):
    count: int
    most_positives: int
    fixed_seed: int  # For a call without an array as its seed.
    backend: str | None

    name = "sample_balanced"
    arguments = "labels", "seed"
    feeds_training = True

    def take(self, route: Route, labels: Any, seed: Any) -> Sequence[Array]:
        if seed is not None:  # One on the host stays there, to go with the launch.
            is_on_host = library_of(seed).device(seed) is None
            seed = to_plain(seed, "seed") if is_on_host else route.take(seed, "seed")
        return route.take(labels, "labels"), seed

    def check_shapes(self, labels: Any, seed: Any) -> None:
        shape = tuple(labels.shape)
        if not shape or (len(shape) > 1 and shape[-1] == 1 and shape[-2] != 1):
            raise ValueError(
                f"labels must have shape (..., A), with anchors along the last axis, got {shape}"
            )
        require_indexable(shape[-1] or 0, "labels in a row")
        if seed is not None and (seed.shape != () or "int" not in str(seed.dtype)):
            raise TypeError(
                "seed must be an integer, or an integer array without axes, "
                f"got shape {seed.shape} and dtype {seed.dtype}"
            )

    def results(self, labels: Any, seed: Any) -> Sequence[Spec]:
        return [(labels.shape, BOOL)]

    def run(self, route: Route, results: Sequence[Array], labels: Array, seed: Array) -> None:
        length = labels.shape[-1]
        (labels,) = route.to_backend(signed_labels(labels).reshape(-1, length))
        if seed is None:
            seed = self.fixed_seed
        elif type(seed) is np.ndarray or route.backend_device is None:
            seed = _as_int64(int(seed))
        keep = results[0].reshape(-1, length)
        route.backend.sample(labels, self.count, self.most_positives, seed, keep)

    def portable(self, library: Adapter, labels: Array, seed: Array) -> Sequence[Array]:
        xp, shape = library.xp, library.shape(labels)
        rows = xp.reshape(labels, (math.prod(shape[:-1]), shape[-1]))
        own = self.fixed_seed if seed is None else library.convert(seed, labels)
        return [
            xp.reshape(portable.sample(library, rows, self.count, self.most_positives, own), shape)
        ]
