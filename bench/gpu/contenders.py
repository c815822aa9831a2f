"""gpubox and its peers on a GPU, each in the fastest form found for it.

A contender is a function of the machine and a row's host inputs that returns an `Entry`. The
assignment peers force matches by the last-wins rule, their cheapest, and write no `matches`. The
sorting peers of mining keep every loss that ties with the last. So peers do less than gpubox.
"""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import torch

from ..peers import without_padding
from ..workloads import VARIANCES

RATIO = 3


class Entry(NamedTuple):
    call: Callable
    plain_call: Callable | None = None  # Without the CUDA graph, whose memory cannot be watched.
    jax_bytes: int | None = None  # JAX has its own pool and streams, so it reports for itself.


def on_cupy(function):
    return lambda machine, inputs: Entry(partial(function, *map(machine.cupy.asarray, inputs)))


def on_torch(function):
    return lambda machine, inputs: Entry(partial(function, *map(machine.to_torch, inputs)))


def from_host(function):
    return lambda _, inputs: Entry(partial(function, *inputs))


def in_graph(function):
    def enter(machine, inputs):
        tensors = [machine.to_torch(array) for array in inputs]
        replay = machine.as_graph(function, tensors)
        return Entry(partial(replay, *tensors), partial(function, *tensors))

    return enter


def array_peers(formula, *constants):
    """`formula(xp, *constants, *inputs)` under torch.compile, under jax.jit and in plain CuPy."""

    def compiled(machine, inputs):
        torch.compiler.reset()
        fused = torch.compile(formula, backend=machine.compiler, dynamic=False, fullgraph=True)
        return in_graph(partial(fused, _TORCH, *map(machine.to_torch, constants)))(machine, inputs)

    def jitted(_, inputs):
        import jax
        import jax.numpy as jnp

        xp = _namespace(jnp, lambda table, index, values: table.at[index].max(values))
        arrays = [jnp.asarray(array) for array in (*constants, *inputs)]
        program = jax.jit(partial(formula, xp)).lower(*arrays).compile()
        memory = program.memory_analysis()
        return Entry(
            lambda: jax.block_until_ready(program(*arrays)),
            jax_bytes=memory.temp_size_in_bytes + memory.output_size_in_bytes,
        )

    def plain(machine, inputs):
        cupy = machine.peer_cupy

        def scatter_max(table, index, values):
            cupy.maximum.at(table, index, values)
            return table

        arrays = map(cupy.asarray, (*constants, *inputs))
        return Entry(partial(formula, _namespace(cupy, scatter_max), *arrays))

    return {"torch.compile + graph": compiled, "jax.jit": jitted, "plain CuPy": plain}


def _namespace(module, scatter_max, **others):
    names = ("amax", "full_like", "log", "maximum", "minimum", "sort", "stack", "where")
    functions = {name: getattr(module, name) for name in names}
    return SimpleNamespace(**functions | others, scatter_max=scatter_max)


_TORCH = _namespace(
    torch,
    lambda table, index, values: table.scatter_reduce(0, index, values, "amax"),
    sort=lambda values: values.sort().values,
)


def dense_iou(xp, a, b):
    a, b = [a[..., i, None] for i in range(4)], [b[:, i] for i in range(4)]
    width, height = (
        (xp.minimum(a[i + 2], b[i + 2]) - xp.maximum(a[i], b[i])).clip(0, None) for i in (0, 1)
    )
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return width * height / (areas - width * height)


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
    box, sides = boxes[images, chosen], anchors[:, 2:] - anchors[:, :2]
    shifts = (box[..., :2] + box[..., 2:] - anchors[:, :2] - anchors[:, 2:]) / (2 * sides)
    scales = xp.log((box[..., 2:] - box[..., :2]) / sides)
    parts = shifts[..., 0], shifts[..., 1], scales[..., 0], scales[..., 1]
    offsets = xp.stack([parts[i] / VARIANCES[i] for i in range(4)], -1)
    return (
        xp.where(matches >= 0, labels[images, chosen], 0),
        xp.where(matches[..., None] >= 0, offsets, 0),
    )


def sort_mining(xp, rows, losses, labels):
    """`rows` (B,) counts from 0."""
    positive, length = labels > 0, losses.shape[1]
    quotas = RATIO * positive.sum(1)
    ordered = xp.sort(xp.where(positive, float("-inf"), losses))
    cuts = ordered[rows, (length - quotas).clip(0, length - 1)]
    return positive | ((losses >= cuts[:, None]) & (quotas > 0)[:, None])


def topk_mining(losses, labels):
    positive = labels > 0
    quotas = RATIO * positive.sum(1, keepdim=True)
    most = min(int(quotas.max()), losses.shape[1])
    hardest = losses.masked_fill(positive, -torch.inf).topk(most, sorted=len(losses) > 1).indices
    wanted = torch.arange(most, device=losses.device) < quotas
    return positive | torch.zeros_like(positive).scatter_(1, hardest, wanted)


def torchvision_assign(anchors, upload_each_call=False):
    """SSD's own loop over images."""

    def enter(machine, inputs):
        from torchvision.models.detection._utils import BoxCoder, SSDMatcher
        from torchvision.ops import box_iou

        matcher, coder = SSDMatcher(0.5), BoxCoder([1 / variance for variance in VARIANCES])
        fixed = machine.to_torch(anchors)
        upload = torch.from_numpy if upload_each_call else machine.to_torch
        images = [
            tuple(map(upload, image)) for image in zip(*without_padding(*inputs), strict=True)
        ]

        def one_image(boxes, labels):
            boxes, labels = boxes.to(fixed.device), labels.to(fixed.device)
            matches = matcher(box_iou(boxes, fixed))
            rows = matches.clamp(min=0)
            return labels[rows] * (matches >= 0), coder.encode_single(boxes[rows], fixed)

        def call():
            parts = zip(*(one_image(*image) for image in images), strict=True)
            return tuple(map(torch.stack, parts))

        return Entry(call)

    return enter


def torchvision_detect(anchors, image_shape):
    """SSD's own post-processing. It takes logits, so its time includes a softmax."""

    def enter(machine, inputs):
        from torchvision.models.detection._utils import BoxCoder
        from torchvision.models.detection.ssd import SSD

        model = SimpleNamespace(box_coder=BoxCoder([1 / variance for variance in VARIANCES]))
        model.score_thresh, model.nms_thresh = 0.01, 0.45
        model.topk_candidates, model.detections_per_img = 400, 200
        offsets, logits, fixed = map(machine.to_torch, (inputs[0], np.log(inputs[1]), anchors))
        heads, count = {"bbox_regression": offsets, "cls_logits": logits}, len(offsets)
        return Entry(
            partial(
                SSD.postprocess_detections, model, heads, [fixed] * count, [image_shape] * count
            )
        )

    return enter
