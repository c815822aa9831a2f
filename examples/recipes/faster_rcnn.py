"""gpubox in the RoI head of torchvision's Faster R-CNN: `use_gpubox(model)`."""

from functools import partial

import torch

import gpubox


def select_training_samples(head, proposals, targets):
    boxes, labels = [image["boxes"] for image in targets], [image["labels"] for image in targets]
    proposals = torch.nn.utils.rnn.pad_sequence(
        head.add_gt_proposals(proposals, boxes), batch_first=True
    )
    threshold, variances = (
        head.proposal_matcher.high_threshold,
        [1 / w for w in head.box_coder.weights],
    )
    new = gpubox.match_proposals(proposals, boxes, labels, threshold=threshold, variances=variances)
    count, fraction = head.fg_bg_sampler.batch_size_per_image, head.fg_bg_sampler.positive_fraction
    keep = gpubox.sample_balanced(new.labels, count, fraction, seed=int(torch.randint(2**31, ())))
    parts, sizes = (
        (proposals, new.matches.long().clamp(min=0), new.labels.long(), new.offsets),
        keep.sum(1).tolist(),
    )
    return [list(part[keep].split(sizes)) for part in parts]


def use_gpubox(model):
    model.roi_heads.select_training_samples = partial(select_training_samples, model.roi_heads)
