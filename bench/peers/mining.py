"""Hard negative mining."""

import numpy as np

from .convert import as_given, to_torch


def topk_mining(losses, labels, ratio):
    import torch

    positive = labels > 0
    quotas = (ratio * positive.sum(1, keepdim=True)).long()
    most = min(int(quotas.max()), losses.shape[1])
    hardest = losses.masked_fill(positive, -torch.inf).topk(most, sorted=len(losses) > 1).indices
    wanted = torch.arange(most, device=losses.device) < quotas
    return positive | torch.zeros_like(positive).scatter_(1, hardest, wanted)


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


def sort_mining(xp, rows, losses, labels, ratio):
    """`rows` (B,) counts from 0. Keeps every loss that ties with the last, too."""
    positive, length = labels > 0, losses.shape[1]
    quotas = ratio * positive.sum(1)
    ordered = xp.sort(xp.where(positive, float("-inf"), losses))
    cuts = ordered[rows, (length - quotas).clip(0, length - 1)]
    return positive | ((losses >= cuts[:, None]) & (quotas > 0)[:, None])


MINING = {
    "torch.topk": (to_torch, topk_mining),
    "np.partition": (as_given, partition_mining),
    "double sort": (to_torch, double_sort_mining),
}
