"""The four point rules, one float64 at a time. This shares no code with the package.

Each takes one image in pixels, with `points` as rows of x, y and stride, and gives lists of each
point's match and quality. Scores are probabilities. Ties go to the lowest point, or the lowest row.
"""

import math
import statistics

from tests.oracles.core import area, centre_size, iou, is_valid_box, overlap_area


def as_floats(rows):
    return [tuple(map(float, row)) for row in rows]


def real_boxes(boxes, labels):
    """{row: box}, without the padding."""
    return {
        row: box
        for row, box in enumerate(as_floats(boxes))
        if is_valid_box(box) and labels[row] > 0
    }


def strides_of(points):
    return sorted({stride for _, _, stride in points})


def to_sides(point, box):
    return point[0] - box[0], point[1] - box[1], box[2] - point[0], box[3] - point[1]


def squared_distance(point, box):
    x, y, _, _ = centre_size(box)
    return (point[0] - x) ** 2 + (point[1] - y) ** 2


def is_central(point, box, radius):
    x, y, _, _ = centre_size(box)
    return max(abs(point[0] - x), abs(point[1] - y)) < radius * point[2]


def centerness(point, box):
    left, top, right, bottom = to_sides(point, box)
    return math.sqrt(min(left, right) / max(left, right) * min(top, bottom) / max(top, bottom))


def lowest(count, keys):
    """The `count` indices of {index: key} with the lowest keys."""
    return sorted(keys, key=lambda index: (keys[index], index))[:count]


def takers_of(picks):
    """{point: rows} from {row: points}."""
    takers = {}
    for row, indices in picks.items():
        for index in indices:
            takers.setdefault(index, []).append(row)
    return takers


def results(points, owners, quality):
    indices = range(len(points))
    matches = [owners.get(index, -1) for index in indices]
    return matches, [quality(owners[index], index) if index in owners else 0.0 for index in indices]


def complete_iou(box, predicted):
    """Floored at 0. An inverted prediction overlaps nothing."""
    if not (shared := overlap_area(box, predicted)):
        return 0.0
    (x, y, w, h), (px, py, pw, ph) = centre_size(box), centre_size(predicted)
    h, ph = h + 1e-7, ph + 1e-7
    plain = shared / (w * h + pw * ph - shared + 1e-7)
    hull = [max(box[i + 2], predicted[i + 2]) - min(box[i], predicted[i]) for i in (0, 1)]
    distance = ((x - px) ** 2 + (y - py) ** 2) / (hull[0] ** 2 + hull[1] ** 2 + 1e-7)
    v = (2 / math.pi * (math.atan(w / h) - math.atan(pw / ph))) ** 2
    return max(plain - distance - v * v / (1 - plain + v + 1e-7), 0.0)


def task_aligned(
    points, boxes, labels, predicted, scores, *, top_k=10, keep=None, alpha=0.5, beta=6
):
    points, boxes, predicted = as_floats(points), real_boxes(boxes, labels), as_floats(predicted)
    least_side = strides_of(points)[:2][-1]
    u, t, picks = {}, {}, {}
    for row, box in boxes.items():
        x, y, w, h = centre_size(box)
        w, h = max(w, least_side), max(h, least_side)
        grown = x - w / 2, y - h / 2, x + w / 2, y + h / 2
        candidates = [i for i, point in enumerate(points) if min(to_sides(point, grown)) > 1e-9]
        for i in candidates:
            u[row, i] = complete_iou(box, predicted[i])
            t[row, i] = float(scores[i][int(labels[row]) - 1]) ** alpha * u[row, i] ** beta
        picks[row] = lowest(top_k, {i: -t[row, i] for i in candidates if t[row, i] > 0})

    owners = {
        i: rows[0] if len(rows) == 1 else lowest(1, {r: -u[r, i] for r in boxes if (r, i) in u})[0]
        for i, rows in takers_of(picks).items()
    }
    count = None if keep in (None, top_k) else keep
    kept = {
        row: lowest(count, {i: -t[row, i] for i in owners if owners[i] == row}) for row in boxes
    }

    def quality(row, i):
        best_u, best_t = (max(table[row, j] for j in kept[row]) for table in (u, t))
        return t[row, i] * best_u / (best_t + 1e-9)

    return results(points, {i: row for row in kept for i in kept[row]}, quality)


def floored_log(value):
    return max(math.log(value), -100) if value > 0 else -100


def simota(points, boxes, labels, predicted, scores, objectness=None, *, radius=1.5):
    """Without objectness, every point's is 1."""
    points, boxes, predicted = as_floats(points), real_boxes(boxes, labels), as_floats(predicted)
    pool = [
        i for i, p in enumerate(points) if any(is_central(p, b, radius) for b in boxes.values())
    ]

    def cost(row, i):
        """Points outside the box's region come after all inside."""
        total = -3 * math.log(iou(boxes[row], predicted[i]) + 1e-8)
        for label, score in enumerate(scores[i], start=1):
            q = math.sqrt(float(score) * (1 if objectness is None else float(objectness[i])))
            total -= floored_log(q if label == labels[row] else 1 - q)
        return not is_central(points[i], boxes[row], radius), total

    picks = {}
    for row, box in boxes.items():
        best_ious = sorted(iou(box, predicted[i]) for i in pool)[-10:]
        picks[row] = lowest(max(int(math.fsum(best_ious)), 1), {i: cost(row, i) for i in pool})
    owners = {
        i: rows[0] if len(rows) == 1 else lowest(1, {row: cost(row, i) for row in boxes})[0]
        for i, rows in takers_of(picks).items()
    }
    return results(points, owners, lambda row, i: iou(boxes[row], predicted[i]))


def nearest_on_level(count, points, stride, box, taken=()):
    free = (i for i, point in enumerate(points) if point[2] == stride and i not in taken)
    return lowest(count, {i: squared_distance(points[i], box) for i in free})


def atss(points, boxes, labels, *, scale=8, top_k=9):
    """An anchor is a square of `scale` strides. A lone candidate's deviation counts as 0."""
    points, boxes = as_floats(points), real_boxes(boxes, labels)

    def overlap(row, i):
        x, y, half = *points[i][:2], scale * points[i][2] / 2
        return iou(boxes[row], (x - half, y - half, x + half, y + half))

    picks = {}
    for row, box in boxes.items():
        near = [i for s in strides_of(points) for i in nearest_on_level(top_k, points, s, box)]
        ious = [float(overlap(row, i)) for i in near]
        threshold = statistics.mean(ious) + (statistics.stdev(ious) if len(ious) > 1 else 0)
        inside = [i for i in near if min(to_sides(points[i], box)) > 0.01]
        picks[row] = [i for i in inside if overlap(row, i) >= threshold]
    owners = {
        i: lowest(1, {row: -overlap(row, i) for row in rows})[0]
        for i, rows in takers_of(picks).items()
    }
    return results(points, owners, lambda row, i: centerness(points[i], boxes[row]))


def fcos(points, boxes, labels, *, radius=1.5):
    points, boxes = as_floats(points), real_boxes(boxes, labels)
    strides = strides_of(points)

    def is_eligible(point, box):
        sides, stride = to_sides(point, box), point[2]
        low = 0 if stride == strides[0] else 4 * stride
        high = math.inf if stride == strides[-1] else 8 * stride
        return min(sides) > 0 and low < max(sides) < high and is_central(point, box, radius)

    owners = {}
    for i, point in enumerate(points):
        if areas := {row: area(box) for row, box in boxes.items() if is_eligible(point, box)}:
            owners[i] = lowest(1, areas)[0]
    return results(points, owners, lambda row, i: centerness(points[i], boxes[row]))


def force_nearest(points, boxes, labels, matches):
    """Any rule's `matches` after each box without a positive has taken a free point."""
    points = as_floats(points)
    strides, owners = strides_of(points), {i: row for i, row in enumerate(matches) if row >= 0}
    for row, box in real_boxes(boxes, labels).items():
        if row in owners.values():
            continue
        longer_side = max(centre_size(box)[2:])
        level = max((k for k, stride in enumerate(strides) if 8 * stride <= longer_side), default=0)
        for stride in strides[level:] + strides[:level]:
            if free := nearest_on_level(1, points, stride, box, owners):
                owners[free[0]] = row
                break
    return [owners.get(index, -1) for index in range(len(points))]
