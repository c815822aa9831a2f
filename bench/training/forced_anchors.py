"""What the choice among a small box's equally good anchors does to AP.

python -m bench.training.forced_anchors BCCD
"""

import torch
from torch import nn

import gpubox

from .common import Split, layer, parser_for, per_anchor, print_header, print_row, train_and_score

SHAPE = 96, 128
ANCHORS = gpubox.anchors.grid(SHAPE, [(24, 32)], [(22, 42)])


class FiveLayers(nn.Sequential):
    def __init__(self, classes, force):
        super().__init__(
            layer(3, 16, stride=2),
            layer(16, 32, stride=2),
            layer(32, 32, dilation=2),
            layer(32, 32, dilation=2),
            nn.Conv2d(32, 2 * (5 + classes), 3, padding=1),
        )
        self.columns = 5 + classes
        self.assign = gpubox.Assigner(ANCHORS, force=force, variances=(0.1, 0.1, 0.2, 0.2))

    def predict(self, pictures):
        outputs = per_anchor(self(pictures), self.columns)
        return outputs[..., 4:], outputs[..., :4]

    def loss(self, pictures, boxes, labels):
        return gpubox.multibox_loss(*self.predict(pictures), self.assign(boxes, labels))

    def detect(self, pictures):
        logits, offsets = self.predict(pictures)
        return self.assign.detect(offsets, logits.softmax(-1), clip=(1, 1))


def main():
    args = parser_for(__doc__, steps=600).parse_args()
    torch.set_num_threads(1)
    train, test = Split(args.path, "trainval", SHAPE), Split(args.path, "test", SHAPE)
    names = train.data.class_names
    print_header("`force`", *names, "Mean")
    for force in "first", "bipartite":
        runs = []
        for seed in range(args.seeds):
            torch.manual_seed(seed)
            runs.append(train_and_score(FiveLayers(len(names), force), train, test, args.steps))
        print_row([f'`"{force}"`'], runs)


if __name__ == "__main__":
    main()
