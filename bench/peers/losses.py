"""The losses, each with its gradients.

A loss takes the network's outputs first. The dense ones take `xp` before those, and are written
once for every compiler.
"""

from functools import partial
from types import SimpleNamespace

from .convert import to_jax, to_tensorflow, to_torch
from .mining import topk_mining


def torch_operations():
    import torch
    import torch.nn.functional as F

    return SimpleNamespace(
        widen=lambda x: x.float(),
        where=torch.where,
        sum=torch.sum,
        sigmoid=torch.sigmoid,
        constant=torch.detach,
        classes=lambda logits: torch.arange(1, logits.shape[-1] + 1, device=logits.device),
        pick=lambda x, index: x.gather(-1, index.long()[..., None])[..., 0],
        top_k=lambda x, k: x.topk(k).values,
        logsumexp=partial(torch.logsumexp, dim=-1),
        binary_entropy=partial(F.binary_cross_entropy_with_logits, reduction="none"),
    )


def jax_operations():
    import jax
    import jax.numpy as jnp

    return SimpleNamespace(
        widen=lambda x: x.astype("float32"),
        where=jnp.where,
        sum=jnp.sum,
        sigmoid=jax.nn.sigmoid,
        constant=jax.lax.stop_gradient,
        classes=lambda logits: jnp.arange(1, logits.shape[-1] + 1),
        pick=lambda x, index: jnp.take_along_axis(x, index[..., None], -1)[..., 0],
        top_k=lambda x, k: jax.lax.top_k(x, k)[0],
        logsumexp=partial(jax.nn.logsumexp, axis=-1),
        binary_entropy=lambda x, target: jax.nn.softplus(x) - x * target,
    )


def tensorflow_operations():
    import tensorflow as tf

    return SimpleNamespace(
        widen=lambda x: tf.cast(x, tf.float32),
        where=tf.where,
        sum=tf.reduce_sum,
        sigmoid=tf.sigmoid,
        constant=tf.stop_gradient,
        classes=lambda logits: tf.range(1, logits.shape[-1] + 1),
        pick=lambda x, index: tf.gather(x, index, batch_dims=len(index.shape)),
        top_k=lambda x, k: tf.math.top_k(x, k).values,
        logsumexp=partial(tf.reduce_logsumexp, axis=-1),
        binary_entropy=lambda x, target: tf.nn.sigmoid_cross_entropy_with_logits(target, x),
    )


def dense_multibox(xp, logits, offsets, labels, wanted, *, most):
    """It is told the `most` negatives that an image needs, which spares it a sort."""
    logits, positive = xp.widen(logits), labels > 0
    entropy = xp.logsumexp(logits) - xp.pick(logits, xp.where(positive, labels, 0))
    negatives = xp.constant(xp.where(labels == 0, entropy, -1.0))
    quotas = xp.sum(xp.where(positive, 3, 0), 1)
    cuts = xp.pick(xp.top_k(negatives, most), xp.where(quotas > 0, quotas - 1, 0))
    mined = positive | ((negatives >= cuts[:, None]) & (quotas > 0)[:, None])
    errors = abs(xp.where(positive[..., None], xp.widen(offsets) - wanted, 0.0))
    boxes = xp.sum(xp.where(errors < 1, errors * errors / 2, errors - 0.5))
    return (xp.sum(xp.where(mined, entropy, 0.0)) + boxes) / xp.sum(xp.widen(positive))


def dense_focal(xp, logits, labels):
    logits, is_own = xp.widen(logits), labels[..., None] == xp.classes(logits)
    target, weight = xp.widen(is_own), xp.where(is_own, 0.25, 0.75)
    gap = xp.sigmoid(logits) - target
    terms = weight * gap * gap * xp.binary_entropy(logits, target)
    return xp.sum(xp.where(labels[..., None] >= 0, terms, 0.0))


def dense_soft(xp, logits, labels, quality):
    target = xp.where(labels[..., None] == xp.classes(logits), quality[..., None], 0.0)
    return xp.sum(xp.binary_entropy(xp.widen(logits), target))


def eager_multibox(logits, offsets, labels, wanted):
    import torch.nn.functional as F

    positive, flat = labels > 0, labels.flatten().long()
    entropy = F.cross_entropy(logits.flatten(0, 1).float(), flat, reduction="none", ignore_index=-1)
    entropy = entropy.view_as(labels)
    mined = topk_mining(entropy.detach(), labels, 3)
    boxes = F.smooth_l1_loss(offsets[positive].float(), wanted[positive], reduction="sum")
    return ((entropy * mined).sum() + boxes) / positive.sum()


def through_torch(loss, outputs):
    """A call that gives the gradients of the first `outputs` arguments, and then the loss."""
    import torch

    def call(*tensors):
        own = [x.detach().requires_grad_() for x in tensors[:outputs]]
        value = loss(*own, *tensors[outputs:])
        return *torch.autograd.grad(value, own), value.detach()

    return call


def through_jax(loss, outputs):
    """The same, not yet compiled."""
    import jax

    def call(*arrays):
        value, gradients = jax.value_and_grad(loss, tuple(range(outputs)))(*arrays)
        return *gradients, value

    return call


def compiled_peer(dense, outputs, **options):
    import torch

    torch.compiler.reset()
    fused = torch.compile(dense, dynamic=False, fullgraph=True, **options)
    return to_torch, through_torch(partial(fused, torch_operations()), outputs)


def jitted_peer(dense, outputs):
    import jax

    call = jax.jit(through_jax(partial(dense, jax_operations()), outputs))
    return to_jax, lambda *arrays: jax.block_until_ready(call(*arrays))


def xla_peer(dense, outputs):
    import tensorflow as tf

    @tf.function(jit_compile=True, autograph=False)
    def call(*tensors):
        value = dense(tensorflow_operations(), *tensors)
        return *tf.gradients(value, list(tensors[:outputs])), value

    return to_tensorflow, call


COMPILED = {"torch.compile": compiled_peer, "jax.jit": jitted_peer, "TensorFlow XLA": xla_peer}
