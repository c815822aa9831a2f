"""JAX arrays and tracers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import gpu
from ._adapter import Array, Combine, State
from ._framework import Framework, copy_out
from .versions import require_version

require_version("JAX", jax.__version__)


class Jax(Framework):
    name = "JAX"
    xp = jnp

    def owns(self, x: Array) -> bool:
        return isinstance(x, jax.Array)

    def device(self, x: Array) -> int | None:
        # An array that is spread over several GPUs is gathered on the host.
        if self.is_symbolic(x) or len(devices := x.sharding.device_set) > 1:
            return None
        (device,) = devices
        return device.local_hardware_id if device.platform == "gpu" else None

    def is_on_host(self, x: Array) -> bool:
        return [device.platform for device in x.sharding.device_set] == ["cpu"]

    def is_symbolic(self, x: Array) -> bool:
        return isinstance(x, jax.core.Tracer)  # As under `jit`, so under `grad` and `vmap`.

    def unwrap(self, x: Array) -> Array:
        device = self.device(x)
        if device is None:
            return np.asarray(x)
        with jax.ensure_compile_time_eval(), gpu.Scope(device):
            x = x.astype("float32") if x.dtype == jnp.bfloat16 else x
            return copy_out(gpu.view(x, device))  # DLPack makes CuPy's stream wait for JAX's.

    def wrap(self, plain: Array) -> Array:
        if isinstance(plain, np.ndarray):
            # Left uncommitted where that is safe, a result can meet arrays on any other device.
            is_default = jax.default_backend() == "cpu"
            with jax.ensure_compile_time_eval():  # An aligned array is not copied.
                return jax.device_put(
                    plain, None if is_default else jax.local_devices(backend="cpu")[0]
                )
        # DLPack makes JAX wait for CuPy's stream, but JAX may release the buffer as soon as its
        # reads are queued, after which CuPy's pool would reuse it.
        with jax.ensure_compile_time_eval(), gpu.Scope(plain.device.id):
            borrowed = jax.dlpack.from_dlpack(plain)
            return jnp.copy(borrowed).block_until_ready()

    def convert(self, x: Array, like: Array) -> Array:
        if self.owns(x):
            return x
        return jnp.asarray(x) if isinstance(x, np.ndarray) else self.wrap(x)

    def stop_gradient(self, x: Array) -> Array:
        return jax.lax.stop_gradient(x)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        chances = jax.nn.log_softmax(logits)
        return -jnp.take_along_axis(chances, labels[..., None], -1, mode="fill")[..., 0]

    def reinterpret(self, x: Array, dtype: Any) -> Array:
        return jax.lax.bitcast_convert_type(x, dtype)

    def jit(self, function: Callable[..., Any], *arrays: Any, **constants: Any) -> Any:
        compiled = jax.jit(function, static_argnums=0, static_argnames=tuple(constants))
        return compiled(self, *arrays, **constants)

    def loop(self, more: Callable[..., Array], step: Callable[..., State], state: State) -> State:
        return jax.lax.while_loop(
            lambda now: more(*now).any(), lambda now: tuple(step(*now)), tuple(state)
        )

    # Under `vmap` the batch's axis is known as such, so a sharded batch is not gathered.
    def take(self, x: Array, indices: Array) -> Array:
        return jax.vmap(partial(jnp.take, axis=0, mode="clip"))(x, indices)

    def scatter(
        self, target: Array, indices: Array, values: Array, mask: Array, combine: Combine = "set"
    ) -> Array:
        def one_image(row: Array, places: Array, own: Array) -> Array:
            return getattr(row.at[places], combine)(own, mode="drop")

        return jax.vmap(one_image)(target, jnp.where(mask, indices, target.shape[1]), values)

    def top_k(self, x: Array, k: int) -> tuple[Array, Array]:
        if jax.device_count() == 1:
            values, indices = jax.lax.top_k(jnp.where(x == 0, 0, x), k)  # XLA ranks -0.0 lower.
            return values, indices
        # For `top_k`, every device would gather a sharded batch. A sort is slower, but stays put.
        order = jnp.argsort(x, stable=True, descending=True)[..., :k].astype(jnp.int32)
        return jnp.take_along_axis(x, order, -1), order

    def first_indices(self, indices: Array, count: Array) -> Array:
        if self.is_symbolic(count):
            raise TypeError(
                "JAX cannot trace this call: the length of its result depends on values. Make it "
                "outside the compiled function, or use detect"
            )
        return indices[:count].astype(int)

    def repeat(self, times: int, step: Callable[[Any], Any], state: Any) -> Any:
        return jax.lax.fori_loop(0, times, lambda _, now: step(now), state)

    def shortcut(
        self, allowed: Array, quick: Callable[[], Array], general: Callable[[], Array]
    ) -> Array:
        return jax.lax.cond(allowed.all(), quick, general)


LIBRARY = Jax()
