"""Matching fixed anchors by IoU, and SSD's encoding.

These force matches by the last-wins rule, their cheapest, and give `(labels, offsets)` with no
`matches`, so they do less than gpubox. Under XLA, a loop over the boxes often beats the IoU matrix.
"""

from functools import partial

import numpy as np

from ..workloads import VARIANCES
from .convert import to_jax, to_tensorflow, to_torch, without_padding
from .iou import dense_iou, overlaps
from .namespaces import jax_namespace, tensorflow_namespace


def torchvision_assign(anchors, device="cpu", boxes_on=None):
    """SSD's own loop over images. Boxes that wait on another device are uploaded in each call."""
    import torch
    from torchvision.models.detection._utils import BoxCoder, SSDMatcher
    from torchvision.ops import box_iou

    (anchors,) = to_torch(anchors, device=device)
    matcher, coder = SSDMatcher(0.5), BoxCoder([1 / variance for variance in VARIANCES])

    def convert(*batch):
        return [to_torch(*part, device=boxes_on or device) for part in without_padding(*batch)]

    def call(boxes, labels):
        out_labels = torch.zeros((len(boxes), len(anchors)), dtype=torch.int32, device=device)
        offsets = torch.zeros((len(boxes), len(anchors), 4), device=device)
        for image, own in enumerate(boxes):
            if len(own):
                own = own.to(device)
                matches = matcher(box_iou(own, anchors))
                # A CPU gains by encoding only the positives; a GPU would wait to find them.
                some = slice(None) if anchors.is_cuda else torch.where(matches >= 0)[0]
                rows = matches[some]
                out_labels[image, some] = labels[image].to(device)[rows] * (rows >= 0)
                offsets[image, some] = coder.encode_single(own[rows], anchors[some])
        return out_labels, offsets

    return convert, call


def dali_assign(anchors):
    from nvidia.dali import Pipeline, fn

    pipelines = {}

    def build(images):
        options = {"prefetch_queue_depth": 1, "exec_async": False, "exec_pipelined": False}
        with Pipeline(images, num_threads=2, device_id=None, **options) as pipeline:
            inputs = [fn.external_source(name=name, no_copy=True) for name in ("boxes", "labels")]
            flat = np.asarray(anchors).ravel().tolist()
            encoded = fn.box_encoder(*inputs, anchors=flat, offset=True, stds=VARIANCES)
            pipeline.set_outputs(*encoded[::-1])
        return pipeline

    def call(boxes, labels):
        if len(boxes) not in pipelines:
            pipelines[len(boxes)] = build(len(boxes))
        return [part.as_tensor() for part in pipelines[len(boxes)].run(boxes=boxes, labels=labels)]

    return without_padding, call


def _offsets(log, box, anchor):
    sides = anchor[2] - anchor[0], anchor[3] - anchor[1]
    shifts = [(box[i] + box[i + 2] - anchor[i] - anchor[i + 2]) / (2 * sides[i]) for i in (0, 1)]
    scales = [log((box[i + 2] - box[i]) / sides[i]) for i in (0, 1)]
    return [part / variance for part, variance in zip(shifts + scales, VARIANCES, strict=True)]


def tensorflow_assign(anchors, looped=False):
    """`call` takes a padded batch of any size, and can go into `Dataset.map`."""
    import tensorflow as tf

    xp = tensorflow_namespace()
    columns, count = to_tensorflow(*np.asarray(anchors).T), len(anchors)

    def by_matrix(boxes):
        iou = overlaps(xp, tf.unstack(boxes[..., None], axis=2), columns)
        return tf.reduce_max(iou, 1), tf.argmax(iou, 1, tf.int32), tf.argmax(iou, 2, tf.int32)

    def by_loop(boxes):
        def step(row, best, matches, favourites):
            iou = overlaps(xp, tf.unstack(boxes[:, row, :, None], axis=1), columns)
            tops = tf.where(iou == tf.reduce_max(iou, 1, keepdims=True), tf.range(count), count)
            favourites = favourites.write(row, tf.reduce_min(tops, 1))
            return row + 1, tf.maximum(best, iou), tf.where(iou > best, row, matches), favourites

        shape, width = (tf.shape(boxes)[0], count), tf.shape(boxes)[1]
        start = 0, tf.zeros(shape), tf.zeros(shape, tf.int32), tf.TensorArray(tf.int32, width)
        _, best, matches, favourites = tf.while_loop(lambda row, *_: row < width, step, start)
        return best, matches, tf.transpose(favourites.stack())

    @tf.function(jit_compile=True)
    def call(boxes, labels):
        best, matches, favourites = (by_loop if looped else by_matrix)(boxes)
        matches = tf.where(best >= 0.5, matches, -1)
        images, rows = tf.meshgrid(*map(tf.range, tf.unstack(tf.shape(labels))), indexing="ij")
        places = tf.stack([images, favourites], -1)
        claims = tf.tensor_scatter_nd_max(matches * 0 - 1, places, tf.where(labels > 0, rows, -1))
        matches = tf.where(claims >= 0, claims, matches)
        chosen = tf.maximum(matches, 0)
        matched = tf.unstack(tf.gather(boxes, chosen, batch_dims=1), axis=-1)
        offsets = tf.stack(_offsets(tf.math.log, matched, columns), -1)
        return (
            tf.where(matches >= 0, tf.gather(labels, chosen, batch_dims=1), 0),
            tf.where(matches[..., None] >= 0, offsets, 0.0),
        )

    return to_tensorflow, call


def jax_assign(anchors):
    import jax
    import jax.numpy as jnp

    xp = jax_namespace()
    columns, count = to_jax(*np.asarray(anchors).T), len(anchors)

    def one_image(boxes, labels):
        def step(state, row):
            (best, matches), iou = state, overlaps(xp, boxes[row], columns)
            favourite = jnp.where(iou == iou.max(), jnp.arange(count), count).min()
            return (jnp.maximum(best, iou), jnp.where(iou > best, row, matches)), favourite

        start = jnp.zeros(count), jnp.zeros(count, "int32")
        (best, matches), favourites = jax.lax.scan(step, start, jnp.arange(len(boxes)))
        matches = jnp.where(best >= 0.5, matches, -1)
        rows = jnp.where(labels > 0, jnp.arange(len(labels)), -1)
        claims = jnp.full_like(matches, -1).at[favourites].max(rows)
        matches = jnp.where(claims >= 0, claims, matches)
        offsets = jnp.stack(_offsets(jnp.log, boxes[matches].T, columns), -1)
        return (
            jnp.where(matches >= 0, labels[matches], 0),
            jnp.where(matches[:, None] >= 0, offsets, 0),
        )

    compiled = jax.jit(jax.vmap(one_image))
    return to_jax, lambda *batch: jax.block_until_ready(compiled(*batch))


def dense_assign(xp, anchors, images, rows, boxes, labels):
    """`images` (B, 1) and `rows` (G,) count from 0."""
    iou = dense_iou(xp, boxes, anchors)
    matches = xp.where(xp.amax(iou, 1) > 0.5, iou.argmax(1), -1)
    claims = xp.scatter_max(
        xp.full_like(matches, -1, dtype=rows.dtype).reshape(-1),
        (images * len(anchors) + iou.argmax(2)).reshape(-1),
        xp.where(labels > 0, rows, -1).reshape(-1),
    ).reshape(matches.shape)
    matches = xp.where(claims >= 0, claims, matches)

    chosen = matches.clip(0, None)
    matched = boxes[images, chosen]
    offsets = xp.stack(_offsets(xp.log, [matched[..., i] for i in range(4)], anchors.T), -1)
    return (
        xp.where(matches >= 0, labels[images, chosen], 0),
        xp.where(matches[..., None] >= 0, offsets, 0),
    )


ASSIGN = {
    "DALI": dali_assign,
    "TF XLA": tensorflow_assign,
    "TF XLA loop": partial(tensorflow_assign, looped=True),
    "jax.jit": jax_assign,
    "torchvision": torchvision_assign,
}
