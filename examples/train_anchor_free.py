"""Train a small anchor-free detector on a Pascal VOC, COCO or YOLO folder, and score it.

python examples/train_anchor_free.py BCCD
"""

import argparse
from functools import lru_cache
from importlib.util import find_spec

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import nn

import gpubox

SHAPE = 144, 192  # The network's input: height and width.
STRIDES = 4, 8, 16
GREY = 128, 128, 128
POINTS = gpubox.anchors.points(SHAPE, STRIDES)
assign = gpubox.TaskAlignedAssigner(POINTS, from_logits=True)


def layer(inputs, outputs, stride=1):
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Detector(nn.Module):
    """For each of `POINTS`, a normalized box and a logit for each class."""

    def __init__(self, classes):
        super().__init__()
        self.down = nn.ModuleList(
            [
                nn.Sequential(layer(3, 16, 2), layer(16, 32, 2)),
                nn.Sequential(layer(32, 32, 2), layer(32, 32)),
                nn.Sequential(layer(32, 64, 2), layer(64, 64), layer(64, 32)),
            ]
        )
        self.up = nn.ModuleList([layer(32, 32), layer(32, 32)])
        self.heads = nn.ModuleList(nn.Conv2d(32, 4 + classes, 1) for _ in STRIDES)
        for head in self.heads:
            nn.init.constant_(head.bias[:4], 2)
            nn.init.constant_(head.bias[4:], -5)  # Nearly every point is background.
        cells = gpubox.box_convert(torch.tensor(POINTS.boxes), "xyxy", "cxcywh")
        self.register_buffer("cells", cells)

    def forward(self, pictures):
        fine = self.down[0](pictures / 127.5 - 1)
        middle = self.down[1](fine)
        coarse = self.down[2](middle)
        middle = self.up[0](middle + F.interpolate(coarse, scale_factor=2))
        fine = self.up[1](fine + F.interpolate(middle, scale_factor=2))
        levels = zip(self.heads, (fine, middle, coarse), strict=True)
        outputs = torch.cat([head(level).flatten(2).mT for head, level in levels], 1)
        # The first four outputs are the distances to the box's sides, in cells.
        centres, sizes = self.cells[:, :2], self.cells[:, 2:]
        corners = centres - outputs[..., :2] * sizes, centres + outputs[..., 2:4] * sizes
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
        upright = ImageOps.exif_transpose(picture).convert("RGB")
    # The picture goes where a box around all of it would.
    window = gpubox.letterbox_window(upright.size[::-1], SHAPE)
    place = gpubox.denormalize_bboxes(gpubox.crop_boxes([0, 0, 1, 1], window), SHAPE)
    left, top, right, bottom = map(round, place.tolist())
    padded = Image.new("RGB", SHAPE[::-1], GREY)
    padded.paste(upright.resize((right - left, bottom - top)), (left, top))
    return padded


def cropped(picture, window):
    extent = gpubox.denormalize_bboxes(window, SHAPE).tolist()
    return picture.transform(picture.size, Image.EXTENT, extent, Image.BILINEAR, fillcolor=GREY)


def as_tensor(pictures):
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2).float()


def random_batches(data, size):
    """Pictures, boxes, labels and crowds: zoomed, shifted and mirrored at random."""
    # Padded once for the whole dataset, so that every step has one shape and is compiled once.
    everything = range(len(data))
    boxes, labels = data.batch(everything, letterbox=SHAPE)
    crowds = data.ignore_regions(everything, letterbox=SHAPE)
    rng = np.random.default_rng(torch.initial_seed())
    while True:
        chosen = rng.integers(len(data), size=size)
        windows = np.float32([0, 0, 1, 1]) + rng.uniform(-0.08, 0.08, (size, 4)).astype("f4")
        pictures = [letterboxed(data.image_path(i)) for i in chosen]
        pictures = as_tensor(list(map(cropped, pictures, windows)))
        across, down = (rng.random(2) < 0.5).tolist()
        moved = [gpubox.crop_boxes(each[chosen], windows) for each in (boxes, crowds)]
        moved = [gpubox.flip_boxes(each, horizontal=across, vertical=down) for each in moved]
        pictures = pictures.flip([3] * across + [2] * down)
        yield pictures, *map(torch.from_numpy, (moved[0], labels[chosen], moved[1]))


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
        if step % 500 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)


@torch.no_grad()
def detect(model, data, indices):
    """The detections in these images, normalized to the network's input."""
    pictures = as_tensor([letterboxed(data.image_path(i)) for i in indices])
    predicted, logits = model.eval()(pictures.to(model.cells.device))
    return gpubox.detect(predicted, logits.sigmoid(), background=False, iou_threshold=0.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", help="a dataset's folder")
    parser.add_argument("--train-split", default="trainval")
    parser.add_argument("--test-split", default="test")
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--eager", action="store_true", help="do without a C++ compiler")
    parser.add_argument("-o", "--output", default="detector.pt")
    args = parser.parse_args()

    if not find_spec("hotcoco"):
        parser.error("the scores need gpubox's coco extra: pip install hotcoco")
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
            print(test.ids[0], test.class_names[label - 1], f"{score:.2f}", box.round().tolist())
    scores = gpubox.coco.evaluate(found, test, indices, letterbox=SHAPE)
    print(f"AP {scores.ap:.3f}  AP50 {scores.ap50:.3f}")


if __name__ == "__main__":
    main()
