"""A whole training step of an ultralytics model on the CPU, with its own assigner and gpubox's.

python -m bench.training.ultralytics_step
"""

import argparse
import copy
import time
from statistics import median

import torch

import gpubox
from bench import scenes
from bench.memory import watched
from bench.peers.imports import import_peer
from examples.recipes.ultralytics_yolo import use_gpubox

from .common import print_cells, print_header

CLASSES = 80
CASES = {"COCO-like boxes": scenes.coco_like, "Crowds of 100 to 700": scenes.crowds}


class Trainer:
    """Takes steps, and keeps each one's loss, seconds, seconds in the assigner, and memory."""

    def __init__(self, model):
        self.model, self.steps = model.train(), []
        self.optimizer = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9)
        self.assigner, model.criterion.assigner = model.criterion.assigner, self._timed_assigner

    def _timed_assigner(self, *arguments):
        start = time.perf_counter()
        targets = self.assigner(*arguments)
        self.assigning = time.perf_counter() - start
        return targets

    def _update(self, batch):
        loss = self.model.loss(batch)[0].sum()
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()

    def step(self, batch):
        loss, seconds, megabytes = watched(self._update, batch)
        self.steps.append((loss, seconds, self.assigning, megabytes))

    def cells(self):
        """The first step gives the loss, as all start from the same weights, and is not timed."""
        _, seconds, assigning, megabytes = zip(*self.steps[1:], strict=True)
        return [
            f"{median(seconds):.2f} s",
            f"{median(assigning) * 1e3:,.1f} ms",
            "" if None in megabytes else f"{median(megabytes):,.0f} MB",
            f"{self.steps[0][0]:,.3f}",
        ]


def trainers_of(model):
    own, same_rule, default = (copy.deepcopy(model) for _ in range(3))
    own.criterion = own.init_criterion()
    use_gpubox(same_rule, force=None)
    use_gpubox(default)
    models = {"ultralytics": own, "gpubox, `force=None`": same_rule, "gpubox": default}
    return {name: Trainer(each) for name, each in models.items()}


def batch_of(images, side):
    scene = scenes.truth(images, side, CLASSES)
    boxes, labels = torch.from_numpy(scene.boxes), torch.from_numpy(scene.labels)
    return {
        "img": torch.rand(len(images), 3, side, side),
        "batch_idx": labels.nonzero()[:, 0].float(),
        "cls": labels[labels > 0][:, None] - 1.0,
        "bboxes": gpubox.box_convert(boxes[labels > 0] / side, "xyxy", "cxcywh"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--side", type=int, default=640)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--steps", type=int, default=5, help="timed, after one that is not")
    args = parser.parse_args()

    torch.manual_seed(0)
    tasks = import_peer("ultralytics.nn.tasks")
    model = tasks.DetectionModel("yolov8n.yaml", nc=CLASSES, verbose=False)
    model.args = import_peer("ultralytics.cfg").get_cfg()
    print(
        f"YOLOv8n, {args.batch} images of {args.side} x {args.side}, "
        f"{torch.get_num_threads()} threads, the median of {args.steps} steps\n"
    )
    print_header("Batch", "Assigner", "Step", "In the assigner", "Peak memory", "First loss")
    for case, images in CASES.items():
        batch, trainers = batch_of(images(args.batch), args.side), trainers_of(model)
        for _ in range(1 + args.steps):
            for trainer in trainers.values():  # In turn, so that a slow spell hits all alike.
                trainer.step(batch)
        for name, trainer in trainers.items():
            print_cells(case, name, *trainer.cells())


if __name__ == "__main__":
    main()
