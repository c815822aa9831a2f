"""NumPy inputs in the forms that the peers take."""

import numpy as np


def as_given(*arrays):
    return arrays


def to_torch(*arrays, device="cpu"):
    import torch

    return tuple(torch.from_numpy(np.array(array)).to(device) for array in arrays)


def to_tensorflow(*arrays):
    import tensorflow as tf

    return tuple(tf.constant(array) for array in arrays)


def to_jax(*arrays):
    import jax.numpy as jnp

    return tuple(jnp.asarray(array) for array in arrays)


def without_padding(boxes, labels):
    real = labels > 0
    return (
        [image[rows] for image, rows in zip(boxes, real, strict=True)],
        [image[rows] for image, rows in zip(labels, real, strict=True)],
    )
