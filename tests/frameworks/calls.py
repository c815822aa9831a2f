"""One call of each public function, and each framework's way to make and differentiate it."""

import jax
import jax.numpy as jnp
import numpy as np
import tensorflow as tf
import torch

import gpubox
from tests.support.strategies import smooth_boxes

rng = np.random.default_rng(0)
ANCHORS = gpubox.anchors.grid((64, 64), [4, 2], [(12, 20), 40]).boxes
VARIANCES = 0.1, 0.1, 0.2, 0.2
assign = gpubox.Assigner(ANCHORS, ignore_from=0.3, variances=VARIANCES)

BOXES = smooth_boxes(rng, 15, smallest=0.1).reshape(3, 5, 4)
BOXES[0, 3], BOXES[2, 1] = 0, -1
OTHERS = smooth_boxes(rng, 15, smallest=0.2).reshape(3, 5, 4)
LABELS = rng.integers(1, 4, (3, 5), np.int32)
WINDOWS = smooth_boxes(rng, 3, smallest=0.6)
FLAGS = np.array([True, False, True])
OFFSETS = rng.normal(size=(3, len(ANCHORS), 4)).astype("f4")
SCORES = rng.dirichlet(np.ones(4), (3, len(ANCHORS))).astype("f4")
TARGETS = assign(BOXES, LABELS)

# Each is a function and its array arguments. These carry gradients and can be traced.
ARITHMETIC = {
    "box_convert": (lambda x: gpubox.box_convert(x, "xywh", "cxcywh"), BOXES),
    "center_size": (gpubox.convert_bboxes_to_center_size, BOXES),
    "normalize": (lambda x: gpubox.normalize_bboxes(x, (3, 7)), BOXES),
    "flip": (gpubox.flip_boxes, BOXES),
    "flip_each": (lambda x, flags: gpubox.flip_boxes(x, vertical=flags), BOXES, FLAGS),
    "crop": (lambda x: gpubox.crop_boxes(x, (0.125, 0.25, 0.875, 1)), BOXES),
    "crop_each": (gpubox.crop_boxes, BOXES, WINDOWS),
    "flip_pixels": (lambda x: gpubox.flip_boxes(x, image_shape=(3, 7)), BOXES),
    "uncrop": (gpubox.uncrop_boxes, BOXES, WINDOWS),
    "denormalize_each": (gpubox.denormalize_bboxes, BOXES, np.float32([[3, 7], [2, 2], [5, 1]])),
    "encode": (lambda x, y: gpubox.encode_boxes(x, y, VARIANCES), BOXES, OTHERS),
    "decode": (gpubox.decode_boxes, OFFSETS, ANCHORS),
    "assign.decode": (assign.decode, OFFSETS),
    "aligned_iou": (lambda a, b: gpubox.box_iou(a, b, aligned=True), BOXES, OTHERS),
    **{
        kind: (lambda a, b, kind=kind: gpubox.box_iou(a, b, kind=kind), BOXES, OTHERS)
        for kind in ("iou", "giou", "diou", "ciou", "iof")
    },
}
NEED_VALUES = {
    "assign": (assign, BOXES, LABELS),
    "assign_one": (assign, BOXES[1]),
    "regions": (lambda x, y: assign(x, ignore_regions=y), BOXES, OTHERS),
    "ssd_encode": (
        lambda x: gpubox.ssd_bboxes_encode(x, ANCHORS),
        np.concatenate([BOXES, LABELS[..., None]], -1, dtype="f4"),
    ),
    "nms": (lambda x, y: gpubox.nms(x, y, 0.2), ANCHORS, SCORES[0, :, 0]),
    "detect": (assign.detect, OFFSETS, SCORES),
    "detect_corners": (gpubox.detect, np.sort(OFFSETS), SCORES),
    "detect_one": (assign.detect, OFFSETS[0], SCORES[0]),
}
CALLS = {
    **ARITHMETIC,
    **NEED_VALUES,
    "mining": (gpubox.hard_negative_mining, SCORES[..., 0], TARGETS.labels),
}


class TensorFlow:
    kind = tf.Tensor

    @staticmethod
    def tensor(array, dtype=None):
        return tf.cast(tf.constant(array), dtype or array.dtype)

    @staticmethod
    def gradient(function, x):
        x = tf.constant(x)
        with tf.GradientTape() as tape:
            tape.watch(x)
            total = tf.reduce_sum(function(x))
        return tape.gradient(total, x)


class Torch:
    kind = torch.Tensor

    @staticmethod
    def tensor(array, dtype=None):
        return torch.tensor(array).to(getattr(torch, dtype or array.dtype.name))

    @staticmethod
    def gradient(function, x):
        x = torch.tensor(x, requires_grad=True)
        return torch.autograd.grad(function(x).sum(), x)[0]


class Jax:
    kind = jax.Array
    tensor = staticmethod(jnp.array)

    @staticmethod
    def gradient(function, x):
        return jax.jit(jax.grad(lambda x: function(x).sum()))(x)


FRAMEWORKS = [TensorFlow, Torch, Jax]


def parts(result):
    return result if isinstance(result, tuple) else (result,)


def assert_same(result, expected, kind, tolerance=0):
    """Equal in shape, dtype and values. JAX has no int64 by default."""
    for part, wanted in zip(parts(result), parts(expected), strict=True):
        assert isinstance(part, kind)
        part = np.asarray(part.detach() if isinstance(part, torch.Tensor) else part)
        if kind is jax.Array:
            wanted = wanted.astype(jax.dtypes.canonicalize_dtype(wanted.dtype))
        assert (part.shape, part.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(part, wanted, rtol=tolerance, atol=tolerance)
