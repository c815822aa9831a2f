"""The scalar oracles, applied to arguments of any shape and dtype that a function has accepted.

NaN stands for a result that the manual leaves open, or that float32 cannot be held to.
"""

import numpy as np

from tests.oracles import boxes as oracle_boxes
from tests.oracles import core as oracle

OPEN = np.full(4, np.nan)


def expect(function, arguments):
    """`function` names one of those below."""
    with np.errstate(all="ignore"):
        return globals()[function](*map(as_float64, arguments))


def as_float64(value):
    if value is None or isinstance(value, str):
        return value
    return np.array(min(value, 1e300) if isinstance(value, int) else value, float)


def as_rows(array, width=4):
    return array.reshape(0, width) if array.shape == (0,) else array


def is_tame(*boxes):
    """Whether all numbers are finite, and none is so large that it rounds the others away."""
    return all(abs(value) < 1e3 for box in boxes for value in box)


def is_upright(box):
    return box[0] <= box[2] and box[1] <= box[3]


def each(function, operands, core_ranks, result_shapes):
    """`function` on the last axes of each operand, broadcast over the axes before them."""
    cores = [x.shape[x.ndim - rank :] for x, rank in zip(operands, core_ranks, strict=True)]
    pairs = list(zip(operands, cores, strict=True))
    batch = np.broadcast_shapes(*(x.shape[: x.ndim - len(core)] for x, core in pairs))
    spread = [np.broadcast_to(x, batch + core) for x, core in pairs]
    results = tuple(np.empty(batch + shape) for shape in result_shapes)
    for index in np.ndindex(batch):
        for result, part in zip(results, function(*(x[index] for x in spread)), strict=True):
            result[index] = part
    return results


def each_box(function, *operands):
    def guarded(*boxes):
        return [function(*boxes) if is_tame(*boxes) else OPEN]

    return each(guarded, list(map(as_rows, operands)), [1] * len(operands), [(4,)])


def assign(anchors, threshold, variances, boxes, labels, regions):
    def one_image(boxes, labels, regions):
        labels = np.where((labels % 1 == 0) & (labels < 2**31), labels, 0)
        options = {"threshold": threshold, "variances": variances}
        return oracle.assign(anchors, boxes, labels, regions, **options)

    boxes, count = as_rows(boxes), len(anchors)
    labels = np.ones(boxes.shape[:-1]) if labels is None else labels
    regions = np.zeros((0, 4)) if regions is None else as_rows(regions)
    return each(one_image, [boxes, labels, regions], [2, 1, 2], [(count,), (count, 4), (count,)])


def ssd(rows, anchors, threshold):
    rows = as_rows(rows, 5)
    labels, offsets, _ = assign(anchors, threshold, np.ones(4), rows[..., :4], rows[..., 4], None)
    return labels, offsets, labels > 0


def detect(anchors, offsets, scores, top_k, clip):
    def one_image(offsets, scores):
        if not is_tame(*anchors, *offsets) or np.isnan(scores).any():
            return [np.nan] * 4
        found = oracle.detect(anchors, offsets, scores, top_k=int(top_k or len(scores)), clip=clip)
        padded = found + [(np.zeros(4), 0, 0)] * (200 - len(found))
        return *zip(*padded, strict=True), len(found)

    return each(one_image, [offsets, scores], [2, 2], [(200, 4), (200,), (200,), ()])


def mine(losses, labels, ratio, least):
    def one_row(losses, labels):
        return [oracle.mine(losses, labels, min(ratio, 1e9), int(least))]

    return each(one_row, [losses, labels], [1, 1], [losses.shape[-1:]])


def nms(boxes, scores, threshold, labels):
    return np.array(oracle.nms(as_rows(boxes), scores, threshold, labels))


def iou(a, b):
    def one_pair(a, b):
        return [oracle.iou(a, b) if (abs(np.append(a, b)) <= 1e18).all() else np.nan]

    return each(one_pair, [as_rows(a)[..., None, :], as_rows(b)[..., None, :, :]], [1, 1], [()])


def encode(boxes, anchors, variances):
    def one_box(box, anchor):
        if not oracle.is_valid_box(box):
            return np.zeros(4)
        return oracle.encode(box, anchor, variances) if oracle.is_valid_box(anchor) else OPEN

    return each_box(one_box, boxes, anchors)


def decode(offsets, anchors, variances):
    def one_box(offsets, anchor):
        return oracle.decode(offsets, anchor, variances) if is_tame(variances) else OPEN

    return each_box(one_box, offsets, anchors)


def flip(boxes, vertical):
    def one_box(box):
        return oracle_boxes.flip(box, True, vertical != 0) if is_upright(box) else OPEN

    return each_box(one_box, boxes)


def crop(boxes, window):
    def one_box(box, window):
        is_borderline = abs(oracle_boxes.visible_share(box, window) - 0.25) < 1e-6
        if is_borderline or not is_upright(box) or abs(box).max() > 1:
            return OPEN
        return oracle_boxes.crop(box, window)

    return each_box(one_box, boxes, window if window.ndim == 1 else window[..., None, :])


def grid(image_shape, sides, sizes, ratios):
    grids, sizes = [np.broadcast_to(each, 2) for each in sides], map(np.atleast_1d, sizes)
    ratios = np.broadcast_to(ratios, (len(grids), ratios.shape[-1]))
    return np.array(oracle_boxes.grid(image_shape, grids, sizes, ratios))


def convert(boxes, *_):
    return each_box(oracle.centre_size, boxes)


def normalize(boxes, image_shape):
    shapes = image_shape if image_shape.ndim == 1 else image_shape[..., None, :]
    return each(
        lambda box, shape: [oracle_boxes.normalize(box, shape) if is_tame(box) else OPEN],
        [as_rows(boxes), shapes],
        [1, 1],
        [(4,)],
    )
