"""What is timed, against whom, and what it should reach."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import torchvision

import gpubox

from .. import scenes, workloads
from ..peers import dense_points
from ..peers.anchor_matching import dense_assign, torchvision_assign
from ..peers.detect import torchvision_detect
from ..peers.iou import dense_iou
from ..peers.matching import batched_hungarian, torchvision_proposals
from ..peers.mining import double_sort_mining, sort_mining, topk_mining
from ..rules import RULES
from .contenders import (
    array_peers,
    from_host,
    in_eager_torch,
    in_graph,
    on_cupy,
    on_torch,
    torch_peer,
)
from .loss_rows import loss_rows


class Row(NamedTuple):
    name: str
    inputs: tuple
    ours: dict[str, Callable]
    peers: dict[str, Callable]
    speedup: tuple | None = None  # Over the fastest peer: (at least, aim).
    bandwidth: tuple | None = None  # Output bytes a second over copy bandwidth: (at least, aim).
    read_bytes: int = 0  # Input that counts with the output there.


def _ours(function, waits=False):
    entries = {"gpubox, CuPy": on_cupy(function), "gpubox, torch": on_torch(function)}
    return entries if waits else {**entries, "gpubox, torch graph": in_graph(function)}


def _anchors(large, tiny):
    if tiny:
        return gpubox.anchors.ssd300().boxes[::40]
    # A detector's anchors on an 800 x 1344 image: 201,600 of them.
    return (gpubox.anchors.retinanet((800, 1344)) if large else gpubox.anchors.ssd300()).boxes


def _batch(images, count, sizes, tiny, padded=True):
    """Images with `count` boxes each, or if `padded` with that many on average."""
    images, count = (2, 3) if tiny else (images, count)
    if padded:
        return workloads.batches(images, count, sizes, variants=1)[0]
    rng = np.random.default_rng(count)
    boxes = workloads.boxes(rng, images * count, sizes).reshape(images, count, 4)
    return boxes, rng.integers(1, 21, (images, count), np.int32)


def _assign_row(name, anchors, batch, **targets):
    assign = gpubox.Assigner(anchors, variances=workloads.VARIANCES)
    images, rows = batch[1].shape
    counters = np.arange(images)[:, None], np.arange(rows, dtype=np.int32)
    rivals = array_peers(dense_assign, anchors, *counters)
    rivals["torchvision"] = torch_peer(torchvision_assign, anchors)
    return Row(f"assign, {name}", batch, _ours(assign), rivals, **targets)


def assign(tiny):
    small, large = _anchors(False, tiny), _anchors(True, tiny)
    voc_like = partial(_batch, count=3, sizes=workloads.LARGE_OBJECTS, tiny=tiny)
    yield _assign_row("SSD300 x 32", small, voc_like(32), speedup=(2, 5))
    yield _assign_row("SSD300 x 1,024", small, voc_like(1024), bandwidth=(0.5, 0.8))
    for count, sizes, speedup in (
        (8, workloads.MIXED_OBJECTS, (2, 5)),
        (300, workloads.CROWD, (10, 30)),
    ):
        batch = _batch(8, count, sizes, tiny, padded=False)
        yield _assign_row(f"201,600 anchors x 8, {count} boxes each", large, batch, speedup=speedup)


def assign_variants(tiny):
    anchors, batch = _anchors(False, tiny), _batch(32, 3, workloads.LARGE_OBJECTS, tiny)
    uploading = gpubox.Assigner(anchors, variances=workloads.VARIANCES, device="cuda")
    yield Row(
        'assign, SSD300 x 32, host boxes with device="cuda"',
        batch,
        {"gpubox, NumPy": from_host(uploading)},
        {"torchvision": torch_peer(torchvision_assign, anchors, boxes_on="cpu")},
        speedup=(20, None),
    )

    crowds = _batch(32, 130, workloads.FACES, tiny, padded=False)
    yield _assign_row("SSD300 x 32, crowds of 130 faces", anchors, crowds)
    identical = np.tile(np.float32([0.4, 0.4, 0.45, 0.47]), (1, 5 if tiny else 500, 1))
    labels = np.ones(identical.shape[:2], np.int32)
    yield _assign_row("SSD300, 500 identical boxes", anchors, (identical, labels))


def mining(tiny):
    for rows, length in (32, 8732), (8, 200_000), (1, 20_000_000):
        shape = (min(rows, 2), 900) if tiny else (rows, length)
        yield Row(
            f"mining, {rows} x {length:,}",
            workloads.loss_batches(*shape, variants=1)[0],
            _ours(gpubox.hard_negative_mining),
            {
                "torch.topk": on_torch(partial(topk_mining, ratio=3)),
                "torchvision": on_torch(partial(double_sort_mining, ratio=3)),
                **array_peers(partial(sort_mining, ratio=3), np.arange(shape[0])),
            },
            speedup=(2, 5),
        )


def losses(tiny):
    return (Row(*fields, **targets) for *fields, targets in loss_rows(tiny))


def iou(tiny):
    rng = np.random.default_rng(0)
    yield Row(
        "IoU matrix, 2,000 x 200,000",
        tuple(workloads.boxes(rng, count) for count in ((5, 80) if tiny else (2000, 200_000))),
        _ours(gpubox.box_iou),
        {"torchvision": on_torch(torchvision.ops.box_iou), **array_peers(dense_iou)},
        speedup=(1, None),
        bandwidth=(0.7, 0.9),
    )


def detection(tiny):
    rng = np.random.default_rng(0)
    yield Row(
        "nms, 9,000 boxes",
        workloads.proposals(rng, 90 if tiny else 9000),
        _ours(partial(gpubox.nms, iou_threshold=0.5), waits=True),
        {"torchvision": on_torch(partial(torchvision.ops.nms, iou_threshold=0.5))},
        speedup=(2, 5),
    )
    anchors = _anchors(False, tiny)
    detect = partial(gpubox.Assigner(anchors, variances=workloads.VARIANCES).detect, clip=(1, 1))
    images, columns = (1, 3) if tiny else (32, 21)
    for scores, trained in ("trained", True), ("near-uniform", False):
        yield Row(
            f"detect, 32 x 8732 x 21, {scores} scores",
            workloads.network_outputs(rng, anchors, images, columns, trained),
            _ours(detect, waits=True),
            {"torchvision": torch_peer(torchvision_detect, anchors, (1, 1))},
            speedup=(10, 50),
        )


def _two_stages(proposals, boxes, labels):
    targets = gpubox.match_proposals(proposals, boxes, labels)
    return *targets, gpubox.sample_balanced(targets.labels, 512, 0.25, seed=0)


def _torchvision_two_stages(device):
    peer = torchvision_proposals(device=device)
    return lambda proposals, *truth: peer.convert(scenes.Scene(*truth, proposals)), peer.call


def matching(tiny):
    images = [boxes[: 3 if tiny else None] for boxes in scenes.mosaics(2 if tiny else 16)]
    truth = scenes.truth(images, 640, 80)
    scene = scenes.with_query_predictions(truth, 640, 10 if tiny else 300, 80, trained=True)
    layers = (np.stack([np.roll(x, layer, 1) for layer in range(6)]) for x in scene[2:4])
    inputs = *scene[:2], *layers
    solvers = {"SciPy": (5, 20)}
    if find_spec("torch_linear_assignment"):
        solvers["torch-hungarian"] = 2, 5
    for solver, speedup in solvers.items():
        yield Row(
            f"Hungarian, 6 layers x 16 mosaics x 300 queries, against {solver}",
            inputs,
            _ours(gpubox.HungarianAssigner(from_logits=True)),
            {f"costs in torch, {solver}": torch_peer(batched_hungarian, solver)},
            speedup=speedup,
        )
    scene = scenes.with_proposals(truth, 640, 40 if tiny else 2000)
    yield Row(
        "proposals and sampling, 16 mosaics x 2,000",
        (scene.predicted, *scene[:2]),
        _ours(_two_stages, waits=True),
        {"torchvision": torch_peer(_torchvision_two_stages)},
        speedup=(10, 20),
    )


def points(tiny):
    """The rules that read predictions have targets. The others are timed on mosaics."""
    cases = ("mosaics", 16, (5, 20)), ("mosaics", 128, (5, 20)), ("crowds", 16, (20, 100))
    for name, rule in RULES.items():
        for kind, count, speedup in cases if rule.reads_predictions else [(*cases[0][:2], None)]:
            images = [
                boxes[: 3 if tiny else None]
                for boxes in getattr(scenes, kind)(2 if tiny else count)
            ]
            layout, classes = rule.layout(64 if tiny else 640), 3 if tiny else 80
            scene = rule.scene(images, layout, classes, trained=True)
            centres, strides, image_numbers, *inputs = dense_points.arrays_for(
                rule.dense, layout, scene
            )

            def dense(xp, *arrays, rule=rule, layout=layout):
                return rule.dense(xp, layout, *arrays)

            peers = array_peers(dense, centres, strides, image_numbers)
            del peers["plain CuPy"]
            peers["eager torch"] = in_eager_torch(dense, centres, strides, image_numbers)
            yield Row(
                f"{name}, {count} {kind} x 8,400 points",
                tuple(inputs),
                _ours(rule.build(layout)),
                peers,
                speedup=speedup,
            )


GROUPS = {
    group.__name__: group
    for group in (assign, assign_variants, mining, losses, iou, detection, matching, points)
}
