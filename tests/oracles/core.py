"""The rules, one number at a time. This shares no code and no algorithm with the package."""

import math

import numpy as np

f32 = np.float32


def overlap_area(a, b):
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    return width * height if width > 0 and height > 0 else 0


def area(box):
    return (box[2] - box[0]) * (box[3] - box[1])


def iou(a, b):
    """In the dtype of the coordinates, in the documented order."""
    inter = overlap_area(a, b)
    return inter / ((area(a) + area(b)) - inter) if inter > 0 else 0


def centre_size(box):
    x1, y1, x2, y2 = map(float, box)
    return (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1


def iou_of_kind(a, b, kind):
    a, b = list(map(float, a)), list(map(float, b))
    plain, inter = iou(a, b), overlap_area(a, b)
    if kind == "iou":
        return plain
    if kind == "iof":
        return inter / area(a) if inter else 0
    hull = min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])
    if kind == "giou":
        return plain - (1 - (area(a) + area(b) - inter) / area(hull) if area(hull) else 0)
    (*centre_a, wa, ha), (*centre_b, wb, hb) = centre_size(a), centre_size(b)
    diagonal = math.dist(hull[:2], hull[2:])
    distance = plain - ((math.dist(centre_a, centre_b) / diagonal) ** 2 if diagonal else 0)
    if kind == "diou":
        return distance
    v = (2 / math.pi * (math.atan2(wa, ha) - math.atan2(wb, hb))) ** 2
    return distance - (v * v / (1 - plain + v) if v else 0)


def encode(box, anchor, variances=(1, 1, 1, 1)):
    (cx, cy, w, h), (ax, ay, aw, ah) = centre_size(box), centre_size(anchor)
    raw = (cx - ax) / aw, (cy - ay) / ah, math.log(w / aw), math.log(h / ah)
    return [value / variance for value, variance in zip(raw, variances, strict=True)]


def decode(offsets, anchor, variances=(1, 1, 1, 1)):
    ax, ay, aw, ah = centre_size(anchor)
    dx, dy, dw, dh = (float(o) * v for o, v in zip(offsets, variances, strict=True))
    cx, cy = ax + dx * aw, ay + dy * ah
    w, h = aw * min(math.exp(min(dw, 99)), 62.5), ah * min(math.exp(min(dh, 99)), 62.5)
    return [cx - w / 2, cy - h / 2, cx + w / 2, cy + h / 2]


def is_valid_box(box):
    return all(abs(value) <= f32(1e18) for value in box) and box[2] > box[0] and box[3] > box[1]


def bipartite_order(pairs, anchors, boxes):
    """The pairs by falling grade, then by distance, anchor and row, as the manual states them."""
    least = [float(min(a[axis + 2] - a[axis] for a in anchors)) for axis in (0, 1)]
    extent = [
        float(max(a[axis + 2] for a in anchors)) - float(min(a[axis] for a in anchors))
        for axis in (0, 1)
    ]
    per_side = 2**14 / max(extent[0] / least[0], extent[1] / least[1])
    best = {}
    for (_, row), value in pairs.items():
        best[row] = max(best.get(row, 0), value)

    def key(pair):
        anchor, box, value, top = anchors[pair[0]], boxes[pair[1]], pairs[pair], best[pair[1]]
        value = top if value >= top * f32(1 - 2**-13) else value
        grade = f32(4097) * value - (f32(4097) * value - value)
        x, y = (
            ((box[i] - anchor[i]) + (box[i + 2] - anchor[i + 2])) / 2 * f32(per_side / least[i])
            for i in (0, 1)
        )
        return -grade, min(math.floor(np.sqrt(x * x + y * y) + f32(0.5)), 2**15 - 1), *pair

    return sorted(pairs, key=key)


def forced_matches(pairs, best_row, force, anchors, boxes):
    """{anchor: row}, from the {(anchor, row): IoU} of all pairs that overlap."""
    forced = {}
    if force == "bipartite":
        for anchor, row in bipartite_order(pairs, anchors, boxes):
            if anchor not in forced and row not in forced.values():
                forced[anchor] = row
    elif force is not None:
        for row in sorted({row for _, row in pairs}, reverse=force == "first"):
            own = {anchor: value for (anchor, other), value in pairs.items() if other == row}
            top = max(own.values())
            tied = sorted(anchor for anchor, value in own.items() if value == top)
            for anchor in tied if force.startswith("ties") else tied[:1]:
                forced[anchor] = best_row[anchor] if force == "ties" else row
    return forced


def assign(
    anchors,
    boxes,
    labels,
    regions=(),
    size=(math.inf, math.inf),
    *,
    threshold=0.5,
    inclusive=False,
    ignore_from=None,
    force="bipartite",
    variances=(1, 1, 1, 1),
):
    """One image's labels, offsets and matches."""
    anchors, boxes, regions = (
        [tuple(box) for box in np.asarray(given, f32).reshape(-1, 4)]
        for given in (anchors, boxes, regions)
    )
    rows = [row for row, box in enumerate(boxes) if is_valid_box(box) and labels[row] >= 1]
    pairs, best_row = {}, {}
    beyond = [centre_size(a)[0] >= size[1] or centre_size(a)[1] >= size[0] for a in anchors]
    for index, anchor in enumerate(anchors):
        for row in () if beyond[index] else rows:
            if (value := iou(boxes[row], anchor)) > 0:
                pairs[index, row] = value
                if index not in best_row or value > pairs[index, best_row[index]]:
                    best_row[index] = row
    forced = forced_matches(pairs, best_row, force, anchors, boxes)

    out_labels, out_matches = np.zeros(len(anchors), int), np.full(len(anchors), -1)
    out_offsets = np.zeros((len(anchors), 4))
    for index, anchor in enumerate(anchors):
        best = pairs[index, best_row[index]] if index in best_row else 0
        passes = best > f32(threshold) or (inclusive and best > 0 and best == f32(threshold))
        if index in forced or passes:
            row = out_matches[index] = forced.get(index, best_row[index])
            out_labels[index] = labels[row]
            out_offsets[index] = encode(boxes[row], anchor, variances)
        elif (
            beyond[index]
            or (ignore_from is not None and best >= f32(ignore_from))
            or any(
                is_valid_box(region) and 2 * overlap_area(anchor, region) > area(anchor)
                for region in regions
            )
        ):
            out_labels[index], out_matches[index] = -1, -2
    return out_labels, out_offsets, out_matches


def falling(values, indices):
    return sorted(indices, key=lambda i: (0, 0) if math.isnan(values[i]) else (1, -values[i]))


def mine(losses, labels, ratio=3, min_negatives=0):
    """One row's mask."""
    losses, keep = [float(loss) for loss in losses], [bool(label > 0) for label in labels]
    negatives = [index for index, label in enumerate(labels) if label == 0]
    count = max(math.floor(ratio * sum(keep) + 1e-6), min_negatives)
    for index in falling(losses, negatives)[:count]:
        keep[index] = True
    return keep


def nms(boxes, scores, threshold, labels=None):
    boxes, kept = [tuple(box) for box in np.asarray(boxes, f32)], []
    for index in falling([float(score) for score in scores], range(len(boxes))):
        rivals = (k for k in kept if labels is None or labels[k] == labels[index])
        if not any(float(iou(boxes[k], boxes[index])) > threshold for k in rivals):
            kept.append(index)
    return kept


def detect(
    anchors,
    offsets,
    scores,
    variances=(1, 1, 1, 1),
    *,
    background=True,
    clip=None,
    score_threshold=0.01,
    iou_threshold=0.45,
    top_k=None,
    max_detections=200,
):
    """One image's detections as (box, score, label), best first."""
    found = []
    for label, column in enumerate(scores.T[int(background) :], start=1):
        passing = [i for i, s in enumerate(column) if s > scores.dtype.type(score_threshold)]
        top = falling(column, passing)[:top_k]
        boxes = np.reshape([decode(offsets[i], anchors[i], variances) for i in top], (-1, 4))
        if clip is not None:
            boxes = boxes.clip(0, [clip[1], clip[0]] * 2)
        for k in nms(boxes, column[top], iou_threshold):
            found.append((-column[top[k]], label, top[k], boxes[k]))
    found.sort(key=lambda entry: entry[:3])
    return [(box, -negated, label) for negated, label, _, box in found[:max_detections]]
