"""gpubox in the region proposal network of torchvision's Faster R-CNN: `use_gpubox(model)`."""

from functools import lru_cache, partial

import torch
from torch.nn.functional import pad
from torchvision.models.detection.image_list import ImageList

import gpubox


def build_assigner(rpn, shape, *grids):
    pictures = ImageList(torch.empty(0, *shape), [shape])
    (anchors,) = rpn.anchor_generator(pictures, [torch.empty(0, *grid) for grid in grids])
    high, low = rpn.proposal_matcher.high_threshold, rpn.proposal_matcher.low_threshold
    return gpubox.Assigner(anchors, threshold=high, inclusive=True, ignore_from=low, force="ties")


def assign(assigner, _, targets):
    boxes = [image["boxes"] for image in targets]
    labels, _, matches = assigner(boxes)
    pairs = zip(boxes, matches.clamp(min=0), strict=True)
    return list(labels.float()), [pad(own, (0, 0, 0, 1))[rows] for own, rows in pairs]


def choose_assigner(assigner_for, rpn, inputs):
    if rpn.training:
        sizes = [each.shape[-2:] for each in (inputs[0].tensors, *inputs[1].values())]
        rpn.assign_targets_to_anchors = partial(assign, assigner_for(*sizes))


def sample(old, labels):
    labels, quota = torch.stack(labels), (old.batch_size_per_image, old.positive_fraction)
    keep = gpubox.sample_balanced(labels, *quota, seed=torch.randint(2**62, ()))
    return list(keep & (labels > 0)), list(keep & (labels == 0))


def use_gpubox(model):
    assigner_for = lru_cache(32)(partial(build_assigner, model.rpn))  # For each size of picture.
    model.rpn.register_forward_pre_hook(partial(choose_assigner, assigner_for))
    model.rpn.fg_bg_sampler = partial(sample, model.rpn.fg_bg_sampler)
