"""What giving every box a positive point does to AP, where objects are smaller than a cell.

python -m bench.training.forced_points BCCD
"""

import torch
import torch.nn.functional as F
from torch import nn

import gpubox

from .common import Split, layer, parser_for, per_anchor, print_header, print_row, train_and_score


class PointDetector(nn.Module):
    """Each point predicts its distances to a box's sides, a centerness, and the classes."""

    def __init__(self, classes, points):
        super().__init__()
        self.stem = nn.Sequential(layer(3, 8, 2), layer(8, 16, 2), layer(16, 32, 2))
        finest = nn.Sequential(layer(32, 48, int(points.strides[0]) // 8), layer(48, 48))
        self.levels = nn.ModuleList([finest, layer(48, 48, 2), layer(48, 48, 2)])
        self.heads = nn.ModuleList(nn.Conv2d(48, 5 + classes, 1) for _ in self.levels)
        for head in self.heads:
            nn.init.constant_(head.bias[5:], -4)
        self.cells = gpubox.box_convert(torch.tensor(points.boxes), "xyxy", "cxcywh")
        self.boxes_seen = self.boxes_with_a_positive = 0

    def forward(self, pictures):
        features, parts = self.stem(pictures), []
        for level, head in zip(self.levels, self.heads, strict=True):
            features = level(features)
            parts.append(per_anchor(head(features), head.out_channels))
        outputs = torch.cat(parts, 1)
        # As in FCOS and YOLOv8 a box holds its point, which is the hard case for a forced one.
        centres, sizes = self.cells[:, :2], self.cells[:, 2:].repeat(1, 2)
        sides = F.softplus(outputs[..., :4]) * sizes
        predicted = torch.cat([centres - sides[..., :2], centres + sides[..., 2:]], -1)
        return predicted, outputs[..., 4], outputs[..., 5:]

    def count(self, labels, targets):
        hits = torch.zeros(len(labels), 1 + labels.shape[1], dtype=torch.bool)
        hits.scatter_(1, targets.matches.long() + 1, True)
        self.boxes_seen += int((labels > 0).sum())
        self.boxes_with_a_positive += int(hits[:, 1:].sum())

    def detect(self, pictures):
        predicted, centerness, logits = self(pictures)
        scores = self.scores(centerness, logits)
        return gpubox.detect(predicted, scores, background=False, clip=(1, 1))


def box_loss(predicted, targets, kind):
    positive = targets.labels > 0
    overlap = gpubox.box_iou(predicted[positive], targets.boxes[positive], kind=kind, aligned=True)
    return ((1 - overlap) * targets.quality[positive]).sum() / targets.quality.sum().clamp(min=1)


class TaskAligned(PointDetector):
    """YOLO's loss: the quality is the class's target, and weighs the box's loss."""

    def __init__(self, classes, points, force):
        super().__init__(classes, points)
        self.assign = gpubox.TaskAlignedAssigner(points, from_logits=True, force=force)

    def loss(self, pictures, boxes, labels):
        predicted, _, logits = self(pictures)
        targets = self.assign(boxes, labels, predicted, logits)
        self.count(labels, targets)
        quality = targets.quality
        classes = gpubox.focal_loss(logits, targets.labels, alpha=None, gamma=0, quality=quality)
        return 0.5 * classes / quality.sum().clamp(min=1) + 7.5 * box_loss(
            predicted, targets, "ciou"
        )

    def scores(self, _, logits):
        return logits.sigmoid()


class FCOS(PointDetector):
    """FCOS's loss: the quality is the centerness's target, and weighs the box's loss."""

    def __init__(self, classes, points, force):
        super().__init__(classes, points)
        self.assign = gpubox.FCOSAssigner(points, force=force)

    def loss(self, pictures, boxes, labels):
        predicted, centerness, logits = self(pictures)
        targets = self.assign(boxes, labels)
        self.count(labels, targets)
        positive = targets.labels > 0
        quality, count = targets.quality[positive], positive.sum().clamp(min=1)
        classes = gpubox.focal_loss(logits, targets.labels)
        centres = F.binary_cross_entropy_with_logits(centerness[positive], quality, reduction="sum")
        return (classes + centres) / count + 2 * box_loss(predicted, targets, "giou")

    def scores(self, centerness, logits):
        return (logits.sigmoid() * centerness.sigmoid()[..., None]).sqrt()


class ATSS(FCOS):
    def __init__(self, classes, points, force):
        super().__init__(classes, points, force)
        anchors = gpubox.anchors.points(points.image_shape, points.strides, scale=8)
        self.assign = gpubox.ATSSAssigner(anchors, force=force)


class SimOTA(PointDetector):
    """YOLOX's loss: every point learns an objectness, and a positive's class target is its IoU."""

    def __init__(self, classes, points, force):
        super().__init__(classes, points)
        self.assign = gpubox.SimOTAAssigner(points, from_logits=True, force=force)

    def loss(self, pictures, boxes, labels):
        predicted, objectness, logits = self(pictures)
        targets = self.assign(boxes, labels, predicted, logits, objectness)
        self.count(labels, targets)
        positive, plain = targets.labels > 0, {"alpha": None, "gamma": 0}
        objects = gpubox.focal_loss(objectness[..., None], positive.int(), **plain)
        only_positives = targets.labels.where(positive, -1)
        classes = gpubox.focal_loss(logits, only_positives, quality=targets.quality, **plain)
        overlap = gpubox.box_iou(predicted[positive], targets.boxes[positive], aligned=True)
        return (objects + classes + 5 * (1 - overlap**2).sum()) / positive.sum().clamp(min=1)

    def scores(self, objectness, logits):
        return logits.sigmoid() * objectness.sigmoid()[..., None]


RULES = {"task-aligned": TaskAligned, "simota": SimOTA, "fcos": FCOS, "atss": ATSS}


def main():
    parser = parser_for(__doc__, steps=800)
    parser.add_argument("--rules", nargs="+", choices=RULES, default=list(RULES))
    parser.add_argument("--shape", nargs=2, type=int, default=(64, 96))
    parser.add_argument("--stride", type=int, choices=(8, 16), default=16, help="the finest")
    parser.add_argument("--classes", nargs="+")
    args = parser.parse_args()
    points = gpubox.anchors.points(args.shape, [args.stride, 2 * args.stride, 4 * args.stride])
    torch.set_num_threads(1)
    train, test = (
        Split(args.path, name, args.shape, args.classes) for name in ("trainval", "test")
    )
    names = train.data.class_names
    print_header("Rule", "`force`", "Boxes with no positive", *names, "Mean")
    for rule in args.rules:
        for force in None, "nearest":
            runs, left_out = [], 0
            for seed in range(args.seeds):
                torch.manual_seed(seed)
                model = RULES[rule](len(names), points, force)
                runs.append(train_and_score(model, train, test, args.steps))
                left_out += (1 - model.boxes_with_a_positive / model.boxes_seen) / args.seeds
            print_row(
                [rule, "`None`" if force is None else f'`"{force}"`', f"{left_out:.1%}"], runs
            )


if __name__ == "__main__":
    main()
