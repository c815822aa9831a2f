"""Hungarian matching, and a two-stage detector's proposals, as their own libraries run them."""

from types import SimpleNamespace

import numpy as np

from ..scenes import sigmoid
from .convert import to_torch, without_padding
from .imports import import_peer
from .iou import overlaps
from .namespaces import numpy_namespace
from .points import Peer, each_image, matched_boxes, to_centres


def with_ious(scene, matches):
    pairs = (np.moveaxis(x, -1, 0) for x in (matched_boxes(scene, matches), scene.predicted))
    return matches, np.where(matches >= 0, overlaps(numpy_namespace(), *pairs), 0)


def hungarian_costs(scene, image, class_cost="focal"):
    """One image's (A, G) costs in float64, to judge any solver's pairs by their total."""
    is_valid_box = scene.labels[image] > 0
    a, b = (
        scene.predicted[image, :, None].astype("f8"),
        scene.boxes[image, is_valid_box].astype("f8"),
    )
    logits, columns = scene.logits[image].astype("f8"), scene.labels[image, is_valid_box] - 1
    if class_cost == "focal":
        p = sigmoid(logits[:, columns])
        of_class = 0.75 * p**2 * np.log(1 - p + 1e-8) - 0.25 * (1 - p) ** 2 * np.log(p + 1e-8)
    else:
        of_class = -np.exp(logits[:, columns]) / np.exp(logits).sum(-1, keepdims=True)
    starts, ends = a[..., :2] - b[:, :2], a[..., 2:] - b[:, 2:]
    distance = (abs(starts + ends) / 2 + abs(ends - starts)).sum(-1)
    iou = overlaps(numpy_namespace(), np.moveaxis(a, -1, 0), b.T)
    union = sum((x[..., 2:] - x[..., :2]).prod(-1) for x in (a, b)) / (1 + iou)
    hull = (np.maximum(a[..., 2:], b[:, 2:]) - np.minimum(a[..., :2], b[:, :2])).prod(-1)
    return 2 * of_class + 5 * distance - 2 * (iou - 1 + union / hull)


def assert_least_total_cost(scene, matches, class_cost="focal", groups=1):
    """In each group of queries: as many pairs as can be, no box twice, and SciPy's total."""
    from scipy.optimize import linear_sum_assignment

    for image, own in enumerate(matches):
        whole = hungarian_costs(scene, image, class_cost)
        for costs, rows in zip(np.split(whole, groups), np.split(own, groups), strict=True):
            queries = np.flatnonzero(rows >= 0)
            assert len(set(rows[queries])) == len(queries) == min(costs.shape)
            excess = costs[queries, rows[queries]].sum() - costs[linear_sum_assignment(costs)].sum()
            assert abs(excess) < 1e-4, excess


def _hungarian(matcher, logits_key, labels_key, device):
    """Both libraries take logits, and boxes as centres and sizes."""

    def convert(scene):
        predicted, logits = to_torch(scene.predicted, scene.logits, device=device)
        pairs = zip(*each_image(scene, device), strict=True)
        targets = [{"boxes": to_centres(boxes), labels_key: labels} for boxes, labels in pairs]
        return {"pred_boxes": to_centres(predicted), logits_key: logits}, targets

    def read(scene, result):
        matches = np.full(scene.logits.shape[:2], -1)
        for own, (queries, rows) in zip(matches, result, strict=True):
            own[queries.cpu().numpy()] = rows.cpu().numpy()
        return with_ious(scene, matches)

    return Peer(convert, matcher, read)


def rfdetr_hungarian(groups=1, device="cpu"):
    matcher = import_peer("rfdetr.models.matcher").HungarianMatcher(2, 5, 2)
    return _hungarian(lambda *batch: matcher(*batch, groups), "pred_logits", "labels", device)


def transformers_hungarian(class_cost="focal", device="cpu"):
    """RT-DETR's matcher, or with the softmax cost DETR's."""
    if class_cost == "focal":
        config = import_peer("transformers.models.rt_detr.configuration_rt_detr").RTDetrConfig()
        matcher = import_peer("transformers.loss.loss_rt_detr").RTDetrHungarianMatcher(config)
    else:
        matcher = import_peer("transformers.loss.loss_for_object_detection").HungarianMatcher(
            2, 5, 2
        )
    return _hungarian(matcher, "logits", "class_labels", device)


def batched_hungarian(solver, device):
    """The costs of all layers and images in one piece, and "SciPy" or "torch-hungarian" on them.

    It takes (L, B, A, ...) logits and boxes with their padding last, and gives the queries' labels.
    """
    import torch
    from scipy.optimize import linear_sum_assignment
    from torchvision.ops import generalized_box_iou

    def costs_of(boxes, labels, predicted, logits):
        columns = (labels - 1).clamp(min=0)[:, None].expand(*logits.shape[:-1], -1)
        p = logits.gather(-1, columns).sigmoid()
        of_class = 0.75 * p**2 * (1 - p + 1e-8).log() - 0.25 * (1 - p) ** 2 * (p + 1e-8).log()
        distance = (to_centres(predicted)[..., None, :] - to_centres(boxes)[:, None]).abs().sum(-1)
        return 2 * of_class + 5 * distance - 2 * generalized_box_iou(predicted, boxes)

    def rows_by_scipy(costs, labels):
        costs, counts = costs.cpu().numpy(), labels.count_nonzero(1).tolist()
        matches = np.full(costs.shape[:-1], -1)
        for place in np.ndindex(costs.shape[:2]):
            queries, rows = linear_sum_assignment(costs[place][:, : counts[place[1]]])
            matches[place][queries] = rows
        return torch.from_numpy(matches).to(device)

    def rows_by_torch_hungarian(costs, labels):
        from torch_linear_assignment import batch_linear_assignment

        # With queries to spare, padding that costs the same for all of them disturbs no pair.
        costs = costs.where(labels[:, None] > 0, 0)
        return batch_linear_assignment(costs.flatten(0, 1)).view(costs.shape[:-1])

    def call(boxes, labels, predicted, logits):
        solve = rows_by_scipy if solver == "SciPy" else rows_by_torch_hungarian
        rows = solve(costs_of(boxes, labels, predicted, logits), labels)
        return labels.expand(len(rows), -1, -1).gather(-1, rows.clamp(min=0)) * (rows >= 0)

    return lambda *arrays: to_torch(*arrays, device=device), call


def torchvision_proposals(count=512, positive_fraction=0.25, device="cpu"):
    """The RoI head's matching and sampling. It gives no offsets, so it does less than gpubox.

    The result is lists of each image's rows, labels, sampled positives and sampled negatives.
    """
    from torchvision.models.detection._utils import BalancedPositiveNegativeSampler, Matcher
    from torchvision.models.detection.roi_heads import RoIHeads

    head = SimpleNamespace(proposal_matcher=Matcher(0.5, 0.5))
    sampler = BalancedPositiveNegativeSampler(count, positive_fraction)

    def convert(scene):
        parts = scene.predicted, *without_padding(scene.boxes, scene.labels)
        return [to_torch(*part, device=device) for part in parts]

    def call(*batch):
        rows, labels = RoIHeads.assign_targets_to_proposals(head, *batch)
        return rows, labels, *sampler(labels)

    def read(scene, result):
        pairs = zip(*result[:2], strict=True)
        return with_ious(scene, np.stack([rows.where(own > 0, -1).cpu() for rows, own in pairs]))

    return Peer(convert, call, read)
