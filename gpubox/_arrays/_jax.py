"""JAX arrays and tracers."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import gpu
from ._framework import Framework, copy_out
from ._library import Array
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

    def dtype_name(self, x: Array) -> str:
        return x.dtype.name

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

    def stage(self, function: Callable[..., Array], *tensors: Array, **constants: Any) -> Array:
        from ._jax_x64 import with_x64  # Only now, since a JAX that is too old could not.

        # Without `jit`, a bare `grad` would compile each loop and branch anew on every call.
        compiled = jax.jit(function, static_argnums=0, static_argnames=tuple(constants))
        return with_x64(lambda *own: compiled(self, *own, **constants), *tensors)

    def repeat(self, times: int, step: Callable[[Any], Any], state: Any) -> Any:
        return jax.lax.fori_loop(0, times, lambda _, now: step(now), state)

    def shortcut(
        self, allowed: Array, quick: Callable[[], Array], general: Callable[[], Array]
    ) -> Array:
        return jax.lax.cond(allowed.all(), quick, general)


LIBRARY = Jax()
