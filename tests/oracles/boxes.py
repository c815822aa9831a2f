"""Box arithmetic and anchor grids, one number at a time. This shares no code with the package."""

import math
from itertools import product

from tests.oracles.core import area, is_valid_box, overlap_area


def normalize(box, image_shape):
    height, width = image_shape[:2]
    return [box[0] / width, box[1] / height, box[2] / width, box[3] / height]


def flip(box, horizontal, vertical):
    x1, y1, x2, y2 = box
    if is_valid_box(box) and horizontal:
        x1, x2 = 1 - x2, 1 - x1
    if is_valid_box(box) and vertical:
        y1, y2 = 1 - y2, 1 - y1
    return [x1, y1, x2, y2]


def visible_share(box, window):
    return overlap_area(box, window) / area(box) if area(box) else 0


def crop(box, window, min_visible=0.25):
    if not 0 < visible_share(box, window) >= min_visible:
        return [0, 0, 0, 0]
    starts, ends = [*window[:2]] * 2, [*window[2:]] * 2
    return [
        (min(max(value, start), end) - start) / (end - start)
        for value, start, end in zip(box, starts, ends, strict=True)
    ]


def grid(image_shape, grids, sizes, ratios):
    """In 0..1. Each level has its (rows, columns), its sizes and its ratios."""
    height, width = image_shape[:2]
    anchors = []
    for (rows, columns), own_sizes, own_ratios in zip(grids, sizes, ratios, strict=True):
        cells = range(int(rows)), range(int(columns))
        for row, column, ratio, size in product(*cells, own_ratios, own_sizes):
            x, y = (column + 0.5) / columns, (row + 0.5) / rows
            w, h = size / math.sqrt(ratio) / width, size * math.sqrt(ratio) / height
            anchors.append([x - w / 2, y - h / 2, x + w / 2, y + h / 2])
    return anchors
