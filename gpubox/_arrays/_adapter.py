"""What the portable backend needs beyond the array API, and how NumPy and CuPy provide it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

Array: TypeAlias = Any
State: TypeAlias = tuple[Array, ...]
Combine: TypeAlias = Literal["set", "add", "max", "min"]

_UFUNCS = {"add": "add", "max": "maximum", "min": "minimum"}


class Adapter:
    """NumPy's ways, which each other library overrides where it differs.

    Arrays lead with the batch's axis, B. No method writes to an argument. Indices are int32, and
    none is negative or out of range unless a mask leaves it out.
    """

    @cached_property
    def xp(self) -> Any:
        """The array API namespace, at least as far as gpubox uses that standard."""
        from array_api_compat import numpy  # It takes longer to import than gpubox.

        return numpy

    def dtype_name(self, x: Array) -> str:
        """As NumPy spells it."""
        return x.dtype.name

    def shape(self, x: Array) -> tuple[Any, ...]:
        """While tracing, a size may be a symbol or a tensor, which Python cannot compare."""
        return tuple(x.shape)

    def convert(self, x: Array, like: Array) -> Array:
        """An own or plain array as a dense one that can meet `like` in arithmetic."""
        return self.xp.asarray(x)

    def full(self, shape: tuple[Any, ...], value: Any, dtype: Any, like: Array) -> Array:
        """On the device of `like`."""
        return self.xp.full(shape, value, dtype=dtype)

    def arange(self, count: Any, like: Array) -> Array:
        """In int32, on the device of `like`."""
        return self.xp.arange(count, dtype=self.xp.int32)

    def coordinates(self, boxes: Array) -> Any:
        """The four (...) parts of (..., 4) boxes."""
        return boxes[..., 0], boxes[..., 1], boxes[..., 2], boxes[..., 3]

    def reinterpret(self, x: Array, dtype: Any) -> Array:
        """The bits of `x` as another of `xp`'s dtypes, with no gradient."""
        return x.view(dtype)

    def has_values(self, x: Array) -> bool:
        return True

    def stop_gradient(self, x: Array) -> Array:
        return x

    def jit(self, function: Callable[..., Any], *arrays: Any, **constants: Any) -> Any:
        """`function(self, *arrays, **constants)`, compiled once if its loops would be each time.

        An array may also be None, or a tuple of arrays. The constants can be hashed.
        """
        with np.errstate(all="ignore"):
            return function(self, *arrays, **constants)

    def map(self, function: Callable[..., State], *batches: Any) -> State:
        """`function(*batches)`, where images are independent and may go a few at a time.

        The function always sees a leading axis. A batch may also be None, or a named tuple of
        batches. NumPy takes one image at a time, which stays in the cache and loops no longer
        than it must. The others take all at once, which keeps a device busy and a shard in place.
        """
        first = batches[0][0] if isinstance(batches[0], tuple) else batches[0]
        parts = [
            function(*(_one_image(batch, image) for batch in batches))
            for image in range(max(len(first), 1))
        ]
        return tuple(np.concatenate(part) for part in zip(*parts, strict=True))

    def loop(self, more: Callable[..., Array], step: Callable[..., State], state: State) -> State:
        """`state = step(*state)` while any of `more(*state)` is true.

        Each array keeps its shape and dtype. Images finish at different turns, so a step must
        leave the results of a finished one alone.
        """
        while more(*state).any():
            state = step(*state)
        return tuple(state)

    def take(self, x: Array, indices: Array) -> Array:
        """`x[b, indices[b]]` for each b: from (B, M, *rest) and (B, *some), (B, *some, *rest)."""
        if len(x) == 1:
            return x[0].take(indices, axis=0) if x.flags.c_contiguous else x[0][indices]
        return x[self._images(indices), indices]

    def scatter(
        self, target: Array, indices: Array, values: Array, mask: Array, combine: Combine = "set"
    ) -> Array:
        """(B, M) numbers, with `values` put at (B, ...) `indices` wherever `mask` is true.

        The three have one shape, and the values the target's dtype. To "set" one place twice gives
        either value, and only "set" may put a NaN.
        """
        result = target.copy()
        places = (self._images(indices) * target.shape[1] + indices)[mask]
        if combine == "set":
            result.reshape(-1)[places] = values[mask]
        else:
            getattr(self.xp, _UFUNCS[combine]).at(result.reshape(-1), places, values[mask])
        return result

    def top_k(self, x: Array, k: int) -> tuple[Array, Array]:
        """The k highest along the last axis, falling, and their indices: the lowest among equals.

        `x` is floats without NaN, or signed integers. `-0.0` equals `0.0`.
        """
        xp = self.xp
        order = xp.argsort(-x if x.dtype.kind == "f" else ~x, axis=-1, stable=True)[..., :k]
        return xp.take_along_axis(x, order, axis=-1), xp.astype(order, xp.int32)

    def first_indices(self, indices: Array, count: Array) -> Array:
        """The first `count` of (N,) indices in int64: the one step whose shape is not static."""
        return self.xp.astype(indices, self.xp.int64)[
            self.arange(self.shape(indices)[0], indices) < count
        ]

    def can_reinterpret(self) -> bool:
        return True

    def select_top_k(self, x: Array, k: int) -> tuple[Array, Array]:
        """`top_k` of (B, M) numbers, without sorting them all where the library has another way."""
        if type(x) is not np.ndarray or len(x) != 1 or not k:
            return self.top_k(x, k)
        reaching = np.flatnonzero(x >= np.sort(x[0])[-k])  # `partition` is slow among ties.
        values, indices = self.top_k(x[:, reaching], k)
        return values, reaching[indices].astype(np.int32)

    def largest(self, x: Array, k: Array) -> Array | None:
        """Each row's `max(k)` largest values, falling, or None if sizes must be static."""
        return np.sort(x)[..., ::-1][..., : int(k.max()) if k.size else 0]

    def repeat(self, times: int, step: Callable[[Any], Any], state: Any) -> Any:
        """`state = step(state)` so many times. Unlike `loop`, it never synchronizes."""
        for _ in range(times):
            state = step(state)
        return state

    def shortcut(
        self, allowed: Array, quick: Callable[[], Array], general: Callable[[], Array]
    ) -> Array:
        """`general()`, for which `quick()` may stand in when all of `allowed` is true."""
        return quick() if allowed.all() else general()

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        """Of the softmax along the last axis. A label past its end gives NaN, or an error."""
        xp, last = self.xp, logits.shape[-1] - 1
        shifted = logits - logits.max(axis=-1, keepdims=True)
        own = xp.take_along_axis(shifted, xp.minimum(labels, last)[..., None], axis=-1)[..., 0]
        return xp.where(labels > last, np.nan, xp.log(xp.exp(shifted).sum(axis=-1)) - own)

    def _images(self, indices: Array) -> Array:
        """Each index's image, in a shape that broadcasts with them."""
        return self.xp.arange(len(indices)).reshape((-1,) + (1,) * (indices.ndim - 1))


def _one_image(batch: Any, image: int) -> Any:
    if isinstance(batch, tuple):
        return type(batch)(*(_one_image(part, image) for part in batch))
    return None if batch is None else batch[image : image + 1]


class _CuPy(Adapter):
    @cached_property
    def xp(self) -> Any:
        from array_api_compat import cupy

        return cupy

    def map(self, function: Callable[..., State], *batches: Any) -> State:
        return function(*batches)


CUPY = _CuPy()
"""For CuPy's arrays, which `library_of` counts with NumPy's. Their device must be current."""
