"""A gpubox dataset through torchvision's `transforms.v2`, into batches that any assigner takes.

`DataLoader(Augmented(data, transform), 16, collate_fn=collate)`. The transform must end at one size
and leave the boxes XYXY. They are in pixels, so build the anchors with `pixels=True`.
"""

import torch
from torch.nn.utils.rnn import pad_sequence
from torchvision.io import decode_image
from torchvision.tv_tensors import BoundingBoxes, Image

import gpubox


class Augmented(torch.utils.data.Dataset):
    def __init__(self, data, transform):
        self.data, self.transform = data, transform

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        image = Image(decode_image(self.data.image_path(index), "RGB", apply_exif_orientation=True))
        boxes, labels = (torch.from_numpy(part[0]) for part in self.data.batch([index]))
        shape = tuple(image.shape[1:])
        pixels = gpubox.denormalize_bboxes(boxes, shape)
        boxes = BoundingBoxes(pixels, format="XYXY", canvas_size=shape)
        return self.transform(image, {"boxes": boxes, "labels": labels})


def collate(samples):
    """A box that a crop left without area is padding to gpubox, so none has to be removed."""
    images, targets = zip(*samples, strict=True)
    boxes, labels = (
        pad_sequence([target[key] for target in targets], batch_first=True)
        for key in ("boxes", "labels")
    )
    return torch.stack(images), boxes, labels
