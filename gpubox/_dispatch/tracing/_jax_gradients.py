"""An operation's backward pass as JAX's gradient.

`custom_vjp` would refuse forward mode. So the tangent of a result is a primitive of its own: if
JAX transposes it, it is the backward pass, and for anything else it is the portable form's tangent.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ..._arrays import Array
from ..._arrays._jax import LIBRARY as JAX
from ..operation import Operation

Run = Callable[[Any, Sequence[Array]], Sequence[Array]]
"""Gives an operation's results from the kernels, with no gradient."""


def differentiable(run: Run, operation: Operation, tensors: Sequence[Array]) -> Array:
    """The first result."""
    count = operation.differentiable
    backward = operation.backward()

    def traced(*given: Array) -> Array:
        return operation.portable(JAX, *given)[0]

    def traced_backward(*values: Array) -> Sequence[Array]:
        constants = values[count : len(tensors)]
        return jax.vjp(lambda *own: traced(*own, *constants), *values[:count])[1](values[-1])

    def push(values: Sequence[Array], tangents: Sequence[Array]) -> Array:
        constants = values[count : len(tensors)]
        return jax.jvp(lambda *own: traced(*own, *constants), values[:count], tangents)[1]

    @jax.custom_jvp
    def pull(*values: Array) -> Sequence[Array]:
        return tuple(run(backward, values))

    @jax.custom_jvp
    def forward(*given: Array) -> Sequence[Array]:
        return tuple(run(operation, given))

    @forward.defjvp
    def _(given: Sequence[Array], tangents: Sequence[Array]) -> Any:
        result, *saved = forward(*given)
        saved = [jax.lax.stop_gradient(x) for x in saved]
        leaves, structure = jax.tree.flatten(((*given, *saved), tuple(tangents[:count])))
        rules = {"push": push, "pull": pull, "structure": structure}
        tangent = _tangent.bind(*leaves, result=jax.typeof(result), **rules)
        return (result, *saved), (tangent, *map(ad.zeros_like_aval, map(_tangent_type, saved)))

    @pull.defjvp
    def _(values: Sequence[Array], tangents: Sequence[Array]) -> Any:
        return pull(*values), jax.jvp(traced_backward, values, tangents)[1]

    # Integers have no tangents.
    own = [x if "float" in x.dtype.name else x.astype(float) for x in tensors[:count]]
    return forward(*own, *tensors[count:])[0]


def _tangent_type(x: Array) -> Any:
    return jax.typeof(x).to_tangent_aval()


def _push(*leaves: Array, push: Callable[..., Array], structure: Any, **_: Any) -> Array:
    return push(*structure.unflatten(leaves))


def _pull(upstream: Any, *leaves: Any, pull: Any, structure: Any, **_: Any) -> Sequence[Array]:
    values, tangents = structure.unflatten(leaves)
    gradients = pull(*values, ad.instantiate_zeros(upstream))
    wanted = [
        g if ad.is_undefined_primal(t) else None for g, t in zip(gradients, tangents, strict=True)
    ]
    return [None] * (len(leaves) - len(wanted)) + wanted


def _push_batch(leaves: Sequence[Array], axes: Sequence[Any], **rules: Any) -> tuple[Array, int]:
    return jax.vmap(partial(_push, **rules), tuple(axes))(*leaves), 0


def _push_twice(leaves: Sequence[Array], tangents: Sequence[Any], **rules: Any) -> Any:
    return jax.jvp(partial(_push, **rules), (*leaves,), (*map(ad.instantiate_zeros, tangents),))


_tangent = Primitive("gpubox_tangent")
_tangent.def_impl(_push)
_tangent.def_abstract_eval(lambda *_, result, **__: result)
mlir.register_lowering(_tangent, mlir.lower_fun(_push, multiple_results=False))
ad.primitive_transposes[_tangent] = _pull
ad.primitive_jvps[_tangent] = _push_twice
batching.primitive_batchers[_tangent] = _push_batch
