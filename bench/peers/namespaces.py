"""One set of names for every array library, `xp`, so that a dense peer is written once."""

from types import SimpleNamespace

_SAME_EVERYWHERE = ("amax", "full_like", "log", "maximum", "minimum", "sort", "stack", "where")


def _namespace(module, **own):
    shared = {name: getattr(module, name) for name in _SAME_EVERYWHERE}
    return SimpleNamespace(**shared | own, at_least_0=lambda values: values.clip(0, None))


def torch_namespace():
    import torch

    return _namespace(
        torch,
        scatter_max=lambda table, index, values: table.scatter_reduce(0, index, values, "amax"),
        sort=lambda values: values.sort().values,
    )


def jax_namespace():
    import jax.numpy as jnp

    return _namespace(jnp, scatter_max=lambda table, index, values: table.at[index].max(values))


def cupy_namespace(cupy):
    def scatter_max(table, index, values):
        cupy.maximum.at(table, index, values)
        return table

    return _namespace(cupy, scatter_max=scatter_max)


def tensorflow_namespace():
    """Only what `overlaps` needs."""
    import tensorflow as tf

    return SimpleNamespace(minimum=tf.minimum, maximum=tf.maximum, at_least_0=tf.nn.relu)
