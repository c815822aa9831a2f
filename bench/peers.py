"""The same work done with other libraries, each in the fastest form found for it.

A peer is `(convert, call)`: `convert` puts NumPy inputs into the form that it likes, outside the
timing. The assignment peers force matches by the last-wins rule, their cheapest, and give
`(labels, offsets)`. Under XLA, a loop over the boxes often beats the whole IoU matrix.
"""

from functools import partial

import numpy as np

from .workloads import VARIANCES


def as_given(*arrays):
    return arrays


def to_torch(*arrays):
    import torch

    return tuple(torch.from_numpy(np.array(array)) for array in arrays)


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


def torchvision_assign(anchors):
    import torch
    from torchvision.models.detection._utils import BoxCoder, SSDMatcher
    from torchvision.ops import box_iou

    (anchors,) = to_torch(anchors)
    matcher, coder = SSDMatcher(0.5), BoxCoder([1 / variance for variance in VARIANCES])

    def call(boxes, labels):
        out_labels = torch.zeros((len(boxes), len(anchors)), dtype=torch.int32)
        offsets = torch.zeros((len(boxes), len(anchors), 4))
        for image, own in enumerate(boxes):
            if len(own):
                matches = matcher(box_iou(own, anchors))
                positive = torch.where(matches >= 0)[0]
                rows = matches[positive]
                out_labels[image, positive] = labels[image][rows]
                offsets[image, positive] = coder.encode_single(own[rows], anchors[positive])
        return out_labels, offsets

    return lambda *batch: [to_torch(*part) for part in without_padding(*batch)], call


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


def _overlaps(xp, box, anchor):
    width = xp.maximum(xp.minimum(box[2], anchor[2]) - xp.maximum(box[0], anchor[0]), 0.0)
    height = xp.maximum(xp.minimum(box[3], anchor[3]) - xp.maximum(box[1], anchor[1]), 0.0)
    areas = (box[2] - box[0]) * (box[3] - box[1]) + (anchor[2] - anchor[0]) * (
        anchor[3] - anchor[1]
    )
    return width * height / (areas - width * height)


def _offsets(log, box, anchor):
    sides = anchor[2] - anchor[0], anchor[3] - anchor[1]
    shifts = [(box[i] + box[i + 2] - anchor[i] - anchor[i + 2]) / (2 * sides[i]) for i in (0, 1)]
    scales = [log((box[i + 2] - box[i]) / sides[i]) for i in (0, 1)]
    return [part / variance for part, variance in zip(shifts + scales, VARIANCES, strict=True)]


def tensorflow_assign(anchors, looped=False):
    """`call` takes a padded batch of any size, and can go into `Dataset.map`."""
    import tensorflow as tf

    columns, count = to_tensorflow(*np.asarray(anchors).T), len(anchors)

    def by_matrix(boxes):
        iou = _overlaps(tf, tf.unstack(boxes[..., None], axis=2), columns)
        return tf.reduce_max(iou, 1), tf.argmax(iou, 1, tf.int32), tf.argmax(iou, 2, tf.int32)

    def by_loop(boxes):
        def step(row, best, matches, favourites):
            iou = _overlaps(tf, tf.unstack(boxes[:, row, :, None], axis=1), columns)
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

    columns, count = to_jax(*np.asarray(anchors).T), len(anchors)

    def one_image(boxes, labels):
        def step(state, row):
            (best, matches), iou = state, _overlaps(jnp, boxes[row], columns)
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


ASSIGN = {
    "DALI": dali_assign,
    "TF XLA": tensorflow_assign,
    "TF XLA loop": partial(tensorflow_assign, looped=True),
    "jax.jit": jax_assign,
    "torchvision": torchvision_assign,
}


def topk_mining(losses, labels, ratio):
    import torch

    positive = labels > 0
    quotas = (ratio * positive.sum(1, keepdim=True)).long()
    most = min(int(quotas.max()), losses.shape[1])
    hardest = losses.masked_fill(positive, -torch.inf).topk(most, sorted=len(losses) > 1).indices
    return positive | torch.zeros_like(positive).scatter_(1, hardest, torch.arange(most) < quotas)


def partition_mining(losses, labels, ratio):
    """Keeps every loss that ties with the last, so it does less than gpubox."""
    keep = labels > 0
    for row, own in zip(keep, losses, strict=True):
        if quota := min(int(ratio * np.count_nonzero(row)), len(row)):
            negatives = own.copy()
            negatives[row] = -np.inf
            negatives.partition(-quota)
            row |= own >= negatives[-quota]
    return keep


def double_sort_mining(losses, labels, ratio):
    import torch

    positive = labels > 0
    order = losses.masked_fill(positive, -torch.inf).argsort(1, descending=True)
    return positive | (order.argsort(1) < ratio * positive.sum(1, keepdim=True))


MINING = {
    "torch.topk": (to_torch, topk_mining),
    "np.partition": (as_given, partition_mining),
    "double sort": (to_torch, double_sort_mining),
}


def torchvision_iou(kind):
    from torchvision import ops

    functions = {
        "iou": ops.box_iou,
        "giou": ops.generalized_box_iou,
        "diou": ops.distance_box_iou,
        "ciou": ops.complete_box_iou,
        # torchvision has no such kind; this is its intersection over its area.
        "iof": lambda a, b: ops.boxes._box_inter_union(a, b)[0] / ops.box_area(a)[:, None],
    }
    return to_torch, functions[kind]


def torchvision_detect(anchors, image_shape):
    """SSD's own post-processing. It takes logits, so its time includes a softmax."""
    from types import SimpleNamespace

    from torchvision.models.detection._utils import BoxCoder
    from torchvision.models.detection.ssd import SSD

    (anchors,) = to_torch(anchors)
    model = SimpleNamespace(
        box_coder=BoxCoder([1 / variance for variance in VARIANCES]),
        score_thresh=0.01,
        nms_thresh=0.45,
        topk_candidates=400,
        detections_per_img=200,
    )

    def call(offsets, logits):
        heads, images = {"bbox_regression": offsets, "cls_logits": logits}, len(offsets)
        return SSD.postprocess_detections(model, heads, [anchors] * images, [image_shape] * images)

    return lambda offsets, scores: to_torch(offsets, np.log(scores)), call
