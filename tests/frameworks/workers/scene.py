"""What every worker, and the test that checks it, starts from. This loads no framework."""

import numpy as np

import gpubox
from tests.support.strategies import smooth_boxes

rng = np.random.default_rng(0)
assign = gpubox.Assigner(gpubox.anchors.ssd_mobilenet300())

BOXES = smooth_boxes(rng, 8 * 6).reshape(8, 6, 4)
BOXES[4:, 2:] = 0  # The second worker gets fewer positives.
LABELS = rng.integers(1, 4, (8, 6))
Y_PRED = rng.normal(size=(8, len(assign.anchors), 8)).astype("f4")
HALVES = slice(0, 4), slice(4, 8)
