"""The procedure of the VOC development kit for one class, step by step and in its own pixels."""

import math
from fractions import Fraction


def average_precision(truth, found, least_overlap, method):
    """`truth` has each image's (box, difficult), and `found` has (score, image, box)."""
    positives = sum(not difficult for objects in truth for _, difficult in objects)
    if not positives:
        return math.nan
    taken, misses, recalls, precisions = set(), 0, [], []
    for _, image, box in sorted(found, key=lambda detection: -detection[0]):
        most, best = -math.inf, None
        for row, (other, _) in enumerate(truth[image]):
            width = min(box[2], other[2]) - max(box[0], other[0]) + 1
            height = min(box[3], other[3]) - max(box[1], other[1]) + 1
            if width > 0 and height > 0:
                areas = sum((b[2] - b[0] + 1) * (b[3] - b[1] + 1) for b in (box, other))
                if (overlap := width * height / (areas - width * height)) > most:
                    most, best = overlap, row
        if most >= least_overlap and truth[image][best][1]:
            continue
        if most >= least_overlap and (image, best) not in taken:
            taken.add((image, best))
        else:
            misses += 1
        recalls.append(Fraction(len(taken), positives))
        precisions.append(len(taken) / (len(taken) + misses))

    if method == "11-point":
        curve = list(zip(recalls, precisions, strict=True))
        steps = (Fraction(tenths, 10) for tenths in range(11))
        return sum(max((p for r, p in curve if r >= step), default=0) for step in steps) / 11
    recalls, precisions = [0, *recalls, 1], [0, *precisions, 0]
    for k in reversed(range(len(precisions) - 1)):
        precisions[k] = max(precisions[k], precisions[k + 1])
    return sum((recalls[k] - recalls[k - 1]) * precisions[k] for k in range(1, len(recalls)))
