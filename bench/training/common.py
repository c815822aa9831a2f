"""What the comparisons share: pictures in memory, a training loop, and a table over seeds."""

import argparse

import numpy as np
import torch
from PIL import Image
from torch import nn

import gpubox

BATCH = 16


def parser_for(description, steps):
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("path", help="BCCD's folder")
    parser.add_argument("--steps", type=int, default=steps)
    parser.add_argument("--seeds", type=int, default=3)
    return parser


def layer(inputs, outputs, stride=1, dilation=1):
    convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def per_anchor(output, columns):
    return output.permute(0, 2, 3, 1).reshape(len(output), -1, columns)


class Split:
    """A split's pictures, stretched to `shape`, and its boxes in 0..1."""

    def __init__(self, path, name, shape, classes=None):
        self.data = gpubox.load(path, classes, split=name)
        self.indices = range(len(self.data))
        pictures = np.stack(
            [Image.open(self.data.image_path(i)).resize(shape[::-1]) for i in self.indices]
        )
        self.pictures = torch.from_numpy(pictures).permute(0, 3, 1, 2) / 127.5 - 1
        self.boxes, self.labels = map(torch.from_numpy, self.data.batch(self.indices))

    def random_batch(self):
        chosen = torch.randperm(len(self.pictures))[:BATCH]
        horizontal, vertical = (torch.rand(2) < 0.5).tolist()
        pictures = self.pictures[chosen].flip([3] * horizontal + [2] * vertical)
        boxes = gpubox.flip_boxes(self.boxes[chosen], horizontal=horizontal, vertical=vertical)
        return pictures, boxes, self.labels[chosen]


def train_and_score(model, train, test, steps):
    """Each class's AP at an IoU of 0.5, for a model with `loss` and `detect`."""
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for _ in range(steps):
        optimizer.zero_grad()
        model.loss(*train.random_batch()).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        found = model.eval().detect(test.pictures)
    return gpubox.voc.average_precision(found, test.data, test.indices).per_class


def print_cells(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(*columns):
    print_cells(*columns)
    print("|---" * len(columns) + "|")


def print_row(cells, runs):
    """`runs` holds each seed's AP by class. A cell is their mean, and their range."""
    by_class = np.array([[*run.values(), np.mean([*run.values()])] for run in runs]).T
    figures = [f"{own.mean():.3f} ({own.min():.2f} to {own.max():.2f})" for own in by_class]
    print_cells(*cells, *figures)
