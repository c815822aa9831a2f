"""One set of names for every array library, `xp`, so that a dense peer is written once.

`top(values, k)` gives the k greatest along the last axis, falling.
"""

from types import SimpleNamespace

import numpy as np

_SAME_EVERYWHERE = (
    "amax amin arctan concatenate full_like log maximum minimum ones_like sort stack where"
)


def _namespace(module, **own):
    shared = {name: getattr(module, name) for name in _SAME_EVERYWHERE.split()}
    return SimpleNamespace(**shared | own, at_least_0=lambda values: values.clip(0, None))


def torch_namespace():
    import torch

    return _namespace(
        torch,
        scatter_max=lambda table, index, values: table.scatter_reduce(0, index, values, "amax"),
        sort=lambda values: values.sort().values,
        top=lambda values, k: values.topk(k).values,
    )


def jax_namespace():
    import jax

    return _namespace(
        jax.numpy,
        scatter_max=lambda table, index, values: table.at[index].max(values),
        top=lambda values, k: jax.lax.top_k(values, k)[0],
    )


def numpy_namespace(module=np):
    """For NumPy, or for CuPy."""

    def scatter_max(table, index, values):
        module.maximum.at(table, index, values)
        return table

    def top(values, k):
        return module.sort(module.partition(values, -k)[..., -k:])[..., ::-1]

    return _namespace(module, scatter_max=scatter_max, top=top)


def tensorflow_namespace():
    """Only what `overlaps` needs."""
    import tensorflow as tf

    return SimpleNamespace(minimum=tf.minimum, maximum=tf.maximum, at_least_0=tf.nn.relu)
