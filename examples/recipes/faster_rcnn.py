"""gpubox in the second stage of torchvision's Faster R-CNN: `use_gpubox(model)`."""

from functools import partial

import torch
from torch.nn.utils.rnn import pad_sequence

import gpubox


def select_training_samples(head, proposals, targets):
    boxes, labels = [image["boxes"] for image in targets], [image["labels"] for image in targets]
    proposals = pad_sequence(head.add_gt_proposals(proposals, boxes), batch_first=True)
    variances = [1 / weight for weight in head.box_coder.weights]
    threshold = head.proposal_matcher.high_threshold
    new = gpubox.match_proposals(proposals, boxes, labels, threshold=threshold, variances=variances)
    quota = head.fg_bg_sampler.batch_size_per_image, head.fg_bg_sampler.positive_fraction
    keep = gpubox.sample_balanced(new.labels, *quota, seed=torch.randint(2**62, ()))
    parts = proposals, new.matches.long().clamp(min=0), new.labels.long(), new.offsets
    sizes = keep.sum(1).tolist()
    return [list(part[keep].split(sizes)) for part in parts]


def use_gpubox(model):
    model.roi_heads.select_training_samples = partial(select_training_samples, model.roi_heads)
