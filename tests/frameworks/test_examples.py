"""A few steps of each training script."""

import math
import sys

import torch
from PIL import Image

from tests.support.processes import ROOT, run


def run_example(name, output, options):
    script = sys.executable, f"examples/{name}.py", "examples/sample"
    return run(*script, "-o", output, *options.split(), PYTHONPATH=str(ROOT))


def test_keras(tmp_path):
    options = "--steps 3 --train-split train --test-split val"
    output = run_example("train_keras", tmp_path / "found.png", options)
    name, value = output.splitlines()[-1].split()
    assert name == "mAP"
    assert 0 <= float(value) <= 1
    with Image.open(tmp_path / "found.png") as picture:
        assert picture.format == "PNG"


def test_torchvision(tmp_path):
    output = run_example(
        "train_torchvision", tmp_path / "ssd.pt", "--steps 3 --batch 2 --split train"
    )
    losses = [float(line.split()[-1]) for line in output.splitlines()]
    assert len(losses) == 3
    assert all(0 < loss < math.inf for loss in losses)
    assert (tmp_path / "ssd.pt").exists()


def test_anchor_free(tmp_path):
    options = "--steps 4 --batch 2 --train-split train --test-split val"
    output = run_example("train_anchor_free", tmp_path / "detector.pt", options)
    _, ap, name, ap50 = output.splitlines()[-1].split()
    assert name == "AP50"
    assert 0 <= float(ap) <= float(ap50) <= 1
    assert all(each.isfinite().all() for each in torch.load(tmp_path / "detector.pt").values())
