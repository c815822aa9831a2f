"""Every way of running a function of the portable backend, from NumPy arrays to NumPy arrays."""

import numpy as np

from gpubox._arrays import PLAIN, library_of

EAGER = ["numpy", "torch", "tensorflow"]
COMPILED = ["jax", "tf.function", "tf-xla"]
WAYS = EAGER + COMPILED


def each_array(function, tree):
    if isinstance(tree, (tuple, list)):
        parts = [each_array(function, part) for part in tree]
        return type(tree)(*parts) if hasattr(tree, "_fields") else tuple(parts)
    return None if tree is None else function(tree)


def runner(way, function, free_axes=1):
    """`function(library, *arrays)`. TensorFlow's graphs do not know the first `free_axes` sizes.

    `free_axes` may also have a number for each argument.
    """
    if way == "numpy":
        return lambda *arrays: function(PLAIN, *arrays)
    if way == "torch":
        import torch

        convert, call = torch.tensor, function
    elif way == "jax":
        import jax

        convert, call = jax.numpy.asarray, jax.jit(function, static_argnums=0)
    else:
        import tensorflow as tf

        convert = tf.constant
        call = function if way == "tensorflow" else _as_graph(function, way == "tf-xla", free_axes)
    library = library_of(convert(0))
    return lambda *arrays: each_array(np.asarray, call(library, *each_array(convert, arrays)))


def _as_graph(function, with_xla, free_axes):
    import tensorflow as tf

    graph = tf.function(function, jit_compile=with_xla, autograph=False)

    def describe(tree, free):
        return each_array(lambda x: tf.TensorSpec([None] * free + x.shape[free:], x.dtype), tree)

    def call(library, *arrays):
        free = np.broadcast_to(free_axes, len(arrays)).tolist()
        return graph.get_concrete_function(library, *map(describe, arrays, free))(library, *arrays)

    return call
