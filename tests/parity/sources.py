"""Lists of images' boxes in 0..1, for the assigners' tests."""

import json
import warnings
from collections import defaultdict
from functools import cache

import numpy as np

import gpubox
from bench import scenes

SOURCES = ["generated", "COCO", "COCO mosaics", "WIDER crowds"]


@cache
def coco(folder):
    document = json.loads(
        (folder / "coco/coco2017/annotations/instances_val2017.json").read_bytes()
    )
    sides = {image["id"]: max(image["width"], image["height"]) for image in document["images"]}
    images = defaultdict(list)
    for annotation in document["annotations"]:
        if not annotation["iscrowd"]:
            x, y, w, h = np.divide(annotation["bbox"], sides[annotation["image_id"]])
            images[annotation["image_id"]].append((x, y, x + w, y + h))
    return [np.array(boxes) for boxes in images.values()]


@cache
def wider_crowds(folder):
    """Those of 100 faces or more, the largest first."""
    with warnings.catch_warnings(action="ignore"):
        data = gpubox.voc.load(folder / "widerface", ["face"])
    images = [data.batch([index])[0][0] for index in range(len(data))]
    return sorted((boxes for boxes in images if len(boxes) >= 100), key=len, reverse=True)


def images_from(source, request, small):
    """`small` is for the emulator and the scalar oracle: two images of 40 boxes at most."""
    if source == "generated":
        images = [*scenes.mosaics(1), *scenes.crowds(1), np.zeros((0, 4)), *scenes.coco_like(5)]
    elif source == "WIDER crowds":
        images = wider_crowds(request.getfixturevalue("real_data"))[::4][:3]
    else:
        images = coco(request.getfixturevalue("real_data"))
        images = images[:12] if source == "COCO" else scenes.mosaics_of(images[12:36])
    return [boxes[:40] for boxes in images[:2]] if small else images
