"""What the stored files hold. `python -m tests.stored.write NAME` writes them with this gpubox.

Those of a released format are never written again.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

import gpubox

HERE = Path(__file__).parent
POINTS = gpubox.anchors.points((32, 48), (8, 16), scale=2)
_rng = np.random.default_rng(0)
BOXES = np.float32([[[0.1, 0.1, 0.5, 0.6], [0.4, 0.3, 0.9, 1]], [[0.2, 0.5, 0.3, 0.7], [0] * 4]])
LABELS = np.int32([[1, 3], [2, 0]])
PREDICTED = (POINTS.boxes + _rng.normal(0, 0.02, (2, len(POINTS), 4))).astype("f4")
LOGITS = _rng.normal(-1, 1, (2, len(POINTS), 4)).astype("f4")


def assigners():
    """No setting has its default, and no two of one assigner are alike."""
    variances, how = (0.1, 0.15, 0.2, 0.25), {"backend": "numpy", "check": False}
    return [
        gpubox.Assigner(
            POINTS,
            threshold=0.4,
            inclusive=True,
            ignore_from=0.2,
            force="last",
            variances=variances,
        ),
        gpubox.ATSSAssigner(POINTS, top_k=3, force=None, **how),
        gpubox.FCOSAssigner(POINTS, radius=2.5, force=None, device="cpu"),
        gpubox.TaskAlignedAssigner(POINTS, top_k=4, keep=2, alpha=1, beta=3, from_logits=True),
        gpubox.SimOTAAssigner(POINTS, radius=0.9, from_logits=True, force=None),
        gpubox.HungarianAssigner(
            weights=(1, 4, 3), class_cost="softmax", groups=2, from_logits=True
        ),
    ]


def assign_all(assigners, boxes, labels, predicted, logits):
    found = [assign(boxes, labels) for assign in assigners[:3]]
    return found + [assign(boxes, labels, predicted, logits) for assign in assigners[3:]]


def every_operation(assigners, boxes, labels, predicted, logits):
    found = assign_all(assigners, boxes, labels, predicted, logits)
    targets, scores, offsets = found[0], logits.softmax(-1), predicted - 0.5
    mining = {"num_negatives_per_positive": 2, "min_negatives": 5}
    options = {"score_threshold": 0.2, "iou_threshold": 0.3, "top_k": 9, "max_detections": 12}
    found += [
        gpubox.match_proposals(predicted, boxes, labels, threshold=0.3, inclusive=False),
        assigners[0].detect(offsets, scores, clip=(1, 1), **options),
        gpubox.detect(predicted, scores, background=False, **options),
        [gpubox.nms(predicted[0], scores[0, :, 0], 0.2)],
        [gpubox.hard_negative_mining(scores[..., 0], targets.labels, **mining)],
        [gpubox.sample_balanced(targets.labels, 8, 0.25, seed=5)],
        [gpubox.focal_loss(logits, targets.labels, alpha=0.4, gamma=1.5)],
        [gpubox.multibox_loss(logits, offsets, targets, alpha=0.7, **mining)],
    ]
    return tuple(part for parts in found for part in parts)


def dataset():
    return gpubox.load("examples/sample")


def objects():
    return {"assigners": assigners(), "anchors": POINTS, "dataset": dataset()}


def keras_loss():
    import gpubox.keras

    return gpubox.keras.FocalLoss(alpha=0.3, gamma=1.5, box_weight=2)


def write(name):
    import keras
    import torch

    stored = objects()
    (HERE / f"objects-{name}.pickle").write_bytes(pickle.dumps(stored))

    class Step(torch.nn.Module):
        def forward(self, *tensors):
            return every_operation(stored["assigners"], *tensors)

    tensors = tuple(map(torch.tensor, (BOXES, LABELS, PREDICTED, LOGITS)))
    program = torch.export.export(Step(), tensors)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It has the paths of the machine.
    torch.export.save(program, HERE / f"program-{name}.pt2")

    model = keras.Sequential([keras.Input((5, 2)), keras.layers.Dense(6)])
    model.compile(loss=keras_loss())
    model.save(HERE / f"focal-{name}.keras")


if __name__ == "__main__":
    write(sys.argv[1])
