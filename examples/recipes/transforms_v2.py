"""A gpubox dataset through torchvision's `transforms.v2`, into batches that any assigner takes.

`DataLoader(Augmented(data, transform), 16, collate_fn=collate)`. Images must end up one size.
Boxes come out as XYXY in pixels, so build the anchors with `pixels=True`.
"""

import torch
from torch.nn.utils.rnn import pad_sequence
from torchvision.io import decode_image
from torchvision.transforms.v2.functional import convert_bounding_box_format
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
        image, target = self.transform(image, {"boxes": boxes, "labels": labels})
        # Padding gives a plain tensor, which no longer says what its format is.
        return (
            image,
            convert_bounding_box_format(target["boxes"], new_format="XYXY"),
            target["labels"],
        )


def collate(samples):
    """A box that a crop left without area is padding to gpubox, so none has to be removed."""
    images, *ragged = zip(*samples, strict=True)
    return torch.stack(images), *(pad_sequence(part, batch_first=True) for part in ragged)
