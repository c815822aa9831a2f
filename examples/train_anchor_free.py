"""Train a small anchor-free detector on a Pascal VOC, COCO or YOLO folder, and score it.

python examples/train_anchor_free.py BCCD
"""

import argparse
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import nn

import gpubox

SHAPE = 192, 256  # The network's input: height and width.
STRIDES = 8, 16
POINTS = gpubox.anchors.points(SHAPE, STRIDES)
assign = gpubox.TaskAlignedAssigner(POINTS, from_logits=True)


def layer(inputs, outputs, stride=1, dilation=1):
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Detector(nn.Module):
    """For each of `POINTS`, a box in 0..1 and a logit for each class."""

    def __init__(self, classes):
        super().__init__()
        self.fine = nn.Sequential(layer(3, 16, 2), layer(16, 24, 2), layer(24, 48, 2))
        self.coarse = nn.Sequential(layer(48, 48, 2), layer(48, 48), layer(48, 48, dilation=2))
        self.merge = layer(48, 48)
        self.heads = nn.ModuleList(nn.Conv2d(48, 4 + classes, 3, padding=1) for _ in STRIDES)
        for head in self.heads:
            nn.init.constant_(head.bias[:4], 1.5)
            nn.init.constant_(head.bias[4:], -5)  # Nearly every point is background.
        self.register_buffer(
            "cells", gpubox.box_convert(torch.tensor(POINTS.boxes), "xyxy", "cxcywh")
        )

    def forward(self, pictures):
        fine = self.fine(pictures / 127.5 - 1)
        coarse = self.coarse(fine)
        fine = self.merge(fine + F.interpolate(coarse, scale_factor=2))
        levels = [head(level) for head, level in zip(self.heads, (fine, coarse), strict=True)]
        outputs = torch.cat([level.flatten(2).mT for level in levels], 1)
        # The first four outputs are the distances to the box's sides, in cells.
        centres, sizes, sides = self.cells[:, :2], self.cells[:, 2:], F.softplus(outputs[..., :4])
        corners = centres - sides[..., :2] * sizes, centres + sides[..., 2:] * sizes
        return torch.cat(corners, -1), outputs[..., 4:]


def loss_of(model, pictures, boxes, labels, crowds):
    predicted, logits = model(pictures)
    targets = assign(boxes, labels, predicted, logits, ignore_regions=crowds)
    quality = targets.quality
    class_loss = gpubox.focal_loss(logits, targets.labels, alpha=None, gamma=0, quality=quality)
    overlap = gpubox.box_iou(predicted, targets.boxes, kind="giou", aligned=True)
    box_loss = ((1 - overlap) * quality).sum()
    return (class_loss + 5 * box_loss) / quality.sum().clamp(min=1)


@lru_cache(maxsize=4096)
def letterboxed(path):
    with Image.open(path) as picture:
        return ImageOps.pad(ImageOps.exif_transpose(picture).convert("RGB"), SHAPE[::-1])


def as_tensor(pictures):
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2).float()


def random_batches(data, size):
    """Pictures, boxes, labels and crowds: zoomed, shifted and mirrored at random."""
    # Padded once for the whole dataset, so that every step has one shape and is compiled once.
    everything = range(len(data))
    boxes, labels = map(torch.from_numpy, data.batch(everything, letterbox=SHAPE))
    crowds = torch.from_numpy(data.ignore_regions(everything, letterbox=SHAPE))
    while True:
        chosen = torch.randint(len(data), (size,))
        windows = torch.tensor([0, 0, 1, 1]) + torch.empty(size, 4).uniform_(-0.12, 0.12)
        extents = gpubox.denormalize_bboxes(windows, SHAPE).tolist()
        pictures = as_tensor(
            [
                letterboxed(data.image_path(i)).transform(
                    SHAPE[::-1], Image.EXTENT, extent, Image.BILINEAR
                )
                for i, extent in zip(chosen.tolist(), extents, strict=True)
            ]
        )
        moved = [gpubox.crop_boxes(each[chosen], windows) for each in (boxes, crowds)]
        if torch.rand(()) < 0.5:
            pictures, moved = pictures.flip(-1), [gpubox.flip_boxes(each) for each in moved]
        yield pictures, moved[0], labels[chosen], moved[1]


def train(model, data, steps, batch_size, compiled=True):
    device = model.cells.device
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    step_loss = torch.compile(loss_of, fullgraph=True) if compiled else loss_of
    model.train()
    for step, batch in zip(range(1, steps + 1), random_batches(data, batch_size), strict=False):
        loss = step_loss(model, *(part.to(device) for part in batch))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 200 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)


@torch.no_grad()
def detect(model, data, indices):
    """The detections in these images, in 0..1 of the network's input."""
    pictures = as_tensor([letterboxed(data.image_path(i)) for i in indices])
    predicted, logits = model.eval()(pictures.to(model.cells.device))
    return gpubox.detect(predicted, logits.sigmoid(), background=False, iou_threshold=0.6)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", help="a dataset's folder")
    parser.add_argument("--train-split", default="trainval")
    parser.add_argument("--test-split", default="test")
    parser.add_argument("--steps", type=int, default=2400)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--eager", action="store_true", help="do without a C++ compiler")
    parser.add_argument("-o", "--output", default="detector.pt")
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    data = gpubox.load(args.path, split=args.train_split)
    test = gpubox.load(args.path, split=args.test_split)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Detector(len(data.class_names)).to(device, memory_format=torch.channels_last)
    train(model, data, args.steps, args.batch, compiled=not args.eager)
    torch.save(model.state_dict(), args.output)

    indices = range(len(test))
    found = [detect(model, test, indices[start : start + 32]) for start in indices[::32]]
    first = test.to_pixels(detect(model, test, [0]), [0], letterbox=SHAPE)
    for box, score, label in zip(first.boxes[0], first.scores[0], first.labels[0], strict=True):
        if score > 0.5:
            print(
                f"{test.ids[0]}: {test.class_names[label - 1]} {score:.2f} at {box.round().tolist()}"
            )
    scores = gpubox.coco.evaluate(found, test, indices, letterbox=SHAPE)
    print(f"AP {scores.ap:.3f}  AP50 {scores.ap50:.3f}")


if __name__ == "__main__":
    main()
