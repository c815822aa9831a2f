"""The anchors of well-known detectors."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from .._core.arguments import height_and_width, one_of
from ._anchors import Anchors
from ._builders import grid, ssd, tile
from ._constant import constant_when_compiled


@constant_when_compiled
def ssd300(
    sizes: Literal["voc", "coco", "torchvision"] = "voc", *, pixels: bool = False
) -> Anchors:
    """SSD300's 8732 anchors, normalized unless `pixels`.

    `sizes` are those of Caffe's "voc" or "coco" model, or "torchvision"'s.

    >>> gpubox.anchors.ssd300(pixels=True)[0].round(3)
    array([-11., -11.,  19.,  19.], dtype=float32)
    """
    coco = 21, 45, 99, 153, 207, 261, 315
    ladders = {"voc": (30, 60, 111, 162, 213, 264, 315), "coco": coco, "torchvision": coco}
    one_of(sizes, ladders, "sizes")
    return ssd(
        (300, 300),
        (38, 19, 10, 5, 3, 1),
        ladders[sizes],
        [(2,), (2, 3), (2, 3), (2, 3), (2,), (2,)],
        steps=(8, 16, 32, 64, 100, 300),
        clip=sizes == "torchvision",
        pixels=pixels,
    )


@constant_when_compiled
def ssd512(*, pixels: bool = False) -> Anchors:
    """The 24,564 anchors of Caffe's SSD512, normalized unless `pixels`.

    >>> gpubox.anchors.ssd512().per_cell
    (4, 6, 6, 6, 6, 4, 4)
    """
    sizes = 35, 76, 153, 230, 307, 384, 460, 537
    ratios = [(2,), (2, 3), (2, 3), (2, 3), (2, 3), (2,), (2,)]
    return ssd((512, 512), (64, 32, 16, 8, 4, 2, 1), sizes, ratios, pixels=pixels)


_MOBILE_SCALES = 0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1.0


@constant_when_compiled
def ssdlite320(*, pixels: bool = False) -> Anchors:
    """The 3234 anchors of torchvision's SSDlite, normalized unless `pixels`.

    >>> gpubox.anchors.ssdlite320().shape
    (3234, 4)
    """
    sizes = [320 * scale for scale in _MOBILE_SCALES]
    return ssd((320, 320), (20, 10, 5, 3, 2, 1), sizes, (2, 3), clip=True, pixels=pixels)


@constant_when_compiled
def ssd_mobilenet300(*, pixels: bool = False) -> Anchors:
    """The 1917 anchors of TensorFlow Object Detection's SSD MobileNet, normalized unless `pixels`.

    >>> gpubox.anchors.ssd_mobilenet300().per_cell
    (3, 6, 6, 6, 6, 6)
    """
    # Its cells follow neither builder's pattern. Each box is (scale, width over height).
    levels = [[(0.1, 1.0), (0.2, 2), (0.2, 0.5)]] + [
        [(scale, ratio) for ratio in (1, 2, 0.5, 3, 0.3333)] + [(math.sqrt(scale * larger), 1)]
        for scale, larger in pairwise(_MOBILE_SCALES[1:])
    ]
    cells = [
        np.array([(300 * scale * ratio**0.5, 300 * scale / ratio**0.5) for scale, ratio in level])
        for level in levels
    ]
    return tile((300, 300), (19, 10, 5, 3, 2, 1), cells, None, 0.5, pixels)


@constant_when_compiled
def retinanet(image_shape: Sequence[int], *, pixels: bool = False) -> Anchors:
    """The anchors of torchvision's RetinaNet for an `image_shape`, normalized unless `pixels`.

    >>> len(gpubox.anchors.retinanet((800, 1344)))
    201600
    """
    height, width = height_and_width(image_shape)
    grids = [(math.ceil(height / 2**level), math.ceil(width / 2**level)) for level in range(3, 8)]
    return grid(
        image_shape,
        grids,
        [[int(2 ** (octave + third / 3)) for third in range(3)] for octave in range(5, 10)],
        (0.5, 1, 2),
        steps=[(height // rows, width // columns) for rows, columns in grids],
        offset=0,
        whole_pixels=True,
        pixels=pixels,
    )
