"""gpubox in both stages of torchvision's Faster R-CNN: `use_gpubox(model)`."""

from functools import lru_cache, partial

import torch
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence
from torchvision.models.detection.image_list import ImageList

import gpubox


def sample(sampler, labels):
    count, fraction = sampler.batch_size_per_image, sampler.positive_fraction
    return gpubox.sample_balanced(labels, count, fraction, seed=torch.randint(2**62, ()))


def use_in_the_rpn(rpn):
    high, low = rpn.proposal_matcher.high_threshold, rpn.proposal_matcher.low_threshold
    sampler, rule = rpn.fg_bg_sampler, {"inclusive": True, "ignore_from": low, "force": "ties"}

    @lru_cache(maxsize=32)  # The anchors change with the size of a batch's pictures.
    def assigner_for(shape, *grids):
        pictures = ImageList(torch.empty(0, *shape), [shape])
        (anchors,) = rpn.anchor_generator(pictures, [torch.empty(0, *grid) for grid in grids])
        return gpubox.Assigner(anchors, threshold=high, **rule)

    def assign(sizes, _, targets):
        boxes = [image["boxes"] for image in targets]
        labels, _, matches = assigner_for(*sizes)(boxes)
        pairs = zip(boxes, matches.clamp(min=0), strict=True)
        return list(labels.float()), [pad(own, (0, 0, 0, 1))[rows] for own, rows in pairs]

    def note_sizes(_, inputs):
        sizes = [each.shape[-2:] for each in (inputs[0].tensors, *inputs[1].values())]
        rpn.assign_targets_to_anchors = partial(assign, sizes)

    def positives_and_negatives(labels):
        keep = sample(sampler, labels := torch.stack(labels))
        return list(keep & (labels > 0)), list(keep & (labels == 0))

    rpn.register_forward_pre_hook(note_sizes)
    rpn.fg_bg_sampler = positives_and_negatives


def select_training_samples(head, proposals, targets):
    boxes, labels = [image["boxes"] for image in targets], [image["labels"] for image in targets]
    proposals = pad_sequence(head.add_gt_proposals(proposals, boxes), batch_first=True)
    variances = [1 / weight for weight in head.box_coder.weights]
    threshold = head.proposal_matcher.high_threshold
    new = gpubox.match_proposals(proposals, boxes, labels, threshold=threshold, variances=variances)
    keep = sample(head.fg_bg_sampler, new.labels)
    parts = proposals, new.matches.long().clamp(min=0), new.labels.long(), new.offsets
    sizes = keep.sum(1).tolist()
    return [list(part[keep].split(sizes)) for part in parts]


def use_gpubox(model):
    use_in_the_rpn(model.rpn)
    model.roi_heads.select_training_samples = partial(select_training_samples, model.roi_heads)
