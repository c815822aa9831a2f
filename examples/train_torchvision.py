"""Train torchvision's SSDlite on a Pascal VOC folder, with targets and loss from gpubox.

python examples/train_torchvision.py BCCD --classes RBC,WBC,Platelets
"""

import argparse

import torch
from torchvision.io import decode_image
from torchvision.models.detection import ssdlite320_mobilenet_v3_large
from torchvision.transforms.v2.functional import resize

import gpubox

SHAPE = 320, 320


class Examples(torch.utils.data.Dataset):
    """Images with their targets, which have one shape and so need no custom collate function."""

    def __init__(self, data):
        self.data = data
        # torchvision's own anchors, matching rule and offsets, so that the model's inference fits.
        self.assign = gpubox.Assigner(
            gpubox.anchors.ssdlite320(),
            inclusive=True,
            force="last",
            variances=(0.1, 0.1, 0.2, 0.2),
        )

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        image = resize(decode_image(self.data.image_path(index), "RGB"), SHAPE) / 127.5 - 1
        boxes, labels = (torch.from_numpy(part[0]) for part in self.data.batch([index]))
        if torch.rand(()) < 0.5:
            image, boxes = image.flip(-1), gpubox.flip_boxes(boxes)
        return image, self.assign(boxes, labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", help="a folder with Annotations, JPEGImages and ImageSets")
    parser.add_argument("--classes", type=lambda names: names.split(","), help="default: VOC's")
    parser.add_argument("--split", default="trainval")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("-o", "--output", default="ssdlite.pt")
    args = parser.parse_args()

    data = gpubox.voc.load(args.path, args.classes, split=args.split)
    examples = Examples(data)
    sampler = torch.utils.data.RandomSampler(examples, num_samples=args.steps * args.batch)
    loader = torch.utils.data.DataLoader(examples, args.batch, sampler=sampler, num_workers=2)

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = ssdlite320_mobilenet_v3_large(
        num_classes=1 + len(data.class_names), weights_backbone=None
    ).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    for step, (images, targets) in enumerate(loader, start=1):
        # The backbone and head alone: calling the model would run torchvision's own matching.
        outputs = model.head(list(model.backbone(images.to(device)).values()))
        targets = gpubox.Targets(*(part.to(device) for part in targets))
        loss = gpubox.multibox_loss(outputs["cls_logits"], outputs["bbox_regression"], targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.3f}")
    torch.save(model.state_dict(), args.output)


if __name__ == "__main__":
    main()
