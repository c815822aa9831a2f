"""What `--anchors` may name."""

from collections.abc import Callable
from functools import partial
from tokenize import TokenError
from typing import Any

import numpy as np

from .. import anchors, normalize_bboxes
from .._core.units import PIXELS_FROM

FIXED_PRESETS: dict[str, Callable[[], Any]] = {
    "ssd300": anchors.ssd300,
    "ssd300-coco": partial(anchors.ssd300, "coco"),
    "ssd300-torchvision": partial(anchors.ssd300, "torchvision"),
    "ssd512": anchors.ssd512,
    "ssdlite320": anchors.ssdlite320,
    "ssd_mobilenet300": anchors.ssd_mobilenet300,
}
PRESET_NAMES = ", ".join([*FIXED_PRESETS, "retinanet"])


def read_anchors(source: str, image_shape: tuple[int, ...] | None) -> Any:
    """The anchors of `--anchors`, normalized."""
    if source in FIXED_PRESETS:
        return FIXED_PRESETS[source]()
    if source == "retinanet":
        if not image_shape:
            raise ValueError("retinanet needs the network's input size: add --image-shape H,W")
        return anchors.retinanet(image_shape)
    if not source.lower().endswith(".npy"):
        raise ValueError(f"--anchors is {source!r}; expected {PRESET_NAMES} or a .npy file")

    try:
        boxes = np.lib.format.open_memmap(source, "r")
    except (ValueError, SyntaxError, TokenError) as error:  # The header is read as Python.
        raise ValueError(f"{source!r} is not a .npy file of numbers ({error})") from None
    if boxes.ndim != 2 or boxes.shape[1] != 4 or boxes.dtype.kind not in "iuf":
        raise ValueError(f"{source!r} must hold (A, 4) numbers, got {boxes.dtype} {boxes.shape}")
    if not boxes.max(initial=0) > PIXELS_FROM:
        return np.array(boxes)
    if not image_shape:
        raise ValueError(f"the anchors in {source!r} seem to be in pixels: add --image-shape H,W")
    return normalize_bboxes(np.array(boxes), image_shape)
