"""SSD's loss and its gradient, one anchor at a time in float64."""

import numpy as np

from tests import oracle


def multibox(targets, y_pred, ratio=3, min_negatives=0, alpha=1):
    total, gradient = 0, np.zeros(y_pred.shape)
    for image, (outputs, labels) in enumerate(
        zip(y_pred.astype("f8"), targets.labels, strict=True)
    ):
        chances = np.exp(outputs[:, 4:])
        chances /= chances.sum(axis=1, keepdims=True)
        entropy = [-np.log(row[label]) for row, label in zip(chances, labels, strict=True)]
        for anchor in np.flatnonzero(oracle.mine(entropy, labels, ratio, min_negatives)):
            total += entropy[anchor]
            gradient[image, anchor, 4:] = chances[anchor]
            gradient[image, anchor, 4 + labels[anchor]] -= 1
            if labels[anchor] > 0:
                errors = outputs[anchor, :4] - targets.offsets[image, anchor]
                total += alpha * sum(e * e / 2 if abs(e) < 1 else abs(e) - 0.5 for e in errors)
                gradient[image, anchor, :4] = alpha * errors.clip(-1, 1)
    positives = max((targets.labels > 0).sum(), 1)
    return total / positives, gradient / positives
