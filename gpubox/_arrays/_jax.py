"""JAX arrays and tracers."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import gpu
from ._framework import Framework, copy_out
from ._library import Array

_NAMESPACE = SimpleNamespace(
    minimum=jnp.minimum,
    maximum=jnp.maximum,
    where=jnp.where,
    log=jnp.log,
    exp=jnp.exp,
    arctan2=jnp.arctan2,
    stack=jnp.stack,
    astype=jnp.astype,
    bitcast=jax.lax.bitcast_convert_type,
    count=lambda mask: mask.sum(-1, "int32", keepdims=True),
    running_count=lambda mask: mask.cumsum(-1, "int32"),
)


class Jax(Framework):
    name = "JAX"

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
        with jax.ensure_compile_time_eval(), gpu.use_device(device):
            x = x.astype("float32") if x.dtype == jnp.bfloat16 else x
            return copy_out(gpu.view(x))  # DLPack makes CuPy's stream wait for JAX's.

    def wrap(self, plain: Array) -> Array:
        if isinstance(plain, np.ndarray):
            return _host_importer()(plain)
        # DLPack makes JAX wait for CuPy's stream, but JAX may release the buffer as soon as its
        # reads are queued, after which CuPy's pool would reuse it.
        with jax.ensure_compile_time_eval(), gpu.use_device(plain.device.id):
            borrowed = jax.dlpack.from_dlpack(plain)
            return jnp.copy(borrowed).block_until_ready()

    def convert(self, x: Array, like: Array) -> Array:
        if self.owns(x):
            return x
        return jnp.asarray(x) if isinstance(x, np.ndarray) else self.wrap(x)

    def namespace(self, x: Array) -> Any:
        return _NAMESPACE

    def stage(self, function: Callable[..., Array], *tensors: Array, **constants: Any) -> Array:
        # Without `jit`, a bare `grad` would compile each loop and branch anew on every call.
        with jax.enable_x64():
            compiled = jax.jit(function, static_argnums=0, static_argnames=tuple(constants))
            return compiled(self, *tensors, **constants)

    def repeat(self, times: int, step: Callable[[Any], Any], state: Any) -> Any:
        return jax.lax.fori_loop(0, times, lambda _, now: step(now), state)

    def shortcut(
        self, allowed: Array, quick: Callable[[], Array], general: Callable[[], Array]
    ) -> Array:
        return jax.lax.cond(allowed.all(), quick, general)


@cache
def _host_importer() -> Callable[[Array], Array]:
    """The quickest way to adopt a NumPy array. No way copies one that is aligned."""
    cpu = jax.local_devices(backend="cpu")[0]
    # Left uncommitted where that is safe, a result can meet arrays on any other device.
    committed = jax.default_backend() != "cpu"
    try:
        # What `device_put` ends in, at a fifth of its cost. It is not public, so try it out first.
        from jax._src.lib import xla_client

        sharding = jax.sharding.SingleDeviceSharding(cpu)

        @lru_cache(maxsize=64)
        def kind_of(shape: tuple[int, ...], dtype: Any) -> Any:
            return jax.core.ShapedArray(shape, dtype)

        def adopt(plain: Array) -> Array:
            kind = kind_of(plain.shape, jax.dtypes.canonicalize_dtype(plain.dtype))
            return xla_client.batched_device_put(kind, sharding, [plain], [cpu], committed)

        adopt(np.zeros(1))
    except (ImportError, AttributeError, TypeError):
        return partial(jax.device_put, device=cpu if committed else None)
    return adopt


LIBRARY = Jax()
