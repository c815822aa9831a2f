"""The COCO and YOLO readers, COCO's figures and anchor fitting, beside their peers."""

import json
import os
from functools import cache

import hotcoco
import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import gpubox
from tests.support.kmeans import kmeans_anchors, share_passing

from .bench_data import PEAK, name_row, python

COCO_SIZES = {"val2017": (5_000, 36_781), "train2017": (118_287, 860_001)}
LOADERS = {"gpubox": gpubox.coco.load, "hotcoco": hotcoco.COCO, "pycocotools": COCO}
# Files, their mean number of lines, and the most values on a line. COCO has about seven lines.
LABELS = {
    "5,000 files": (5_000, 7, 4),
    "2,000 files of polygons": (2_000, 7, 96),
    "1,000 files of 150 boxes": (1_000, 150, 4),
}


def write_coco(path, images, annotations):
    """With outlines of COCO's length, which make up most of its files."""
    rng = np.random.default_rng(0)
    outlines = [json.dumps([(rng.random(2 * n) * 480).round(2).tolist()]) for n in range(4, 50)]
    records = [
        {"license": 3, "file_name": f"{k:012}.jpg", "coco_url": f"val2017/{k:012}.jpg" * 2}
        | {"height": 480, "width": 640, "date_captured": "2013-11-20 16:28:24", "id": k}
        for k in range(images)
    ]
    categories = [{"id": k, "name": f"class {k}"} for k in range(1, 81)]
    boxes = (rng.random((annotations, 4)) * (320, 240, 300, 220) + 1).round(2).tolist()
    with path.open("w") as file:
        file.write(json.dumps({"info": {}, "images": records, "categories": categories})[:-1])
        file.write(', "annotations": [')
        for k, box in enumerate(boxes):
            file.write(
                f'{", " * (k > 0)}{{"segmentation": {outlines[k % len(outlines)]}, '
                f'"area": {box[2] * box[3] * 0.6}, "iscrowd": 0, "image_id": {k * 7919 % images}, '
                f'"bbox": {box}, "category_id": {k % 80 + 1}, "id": {k + 1}}}'
            )
        file.write("]}")
    return path


@pytest.fixture(scope="module")
def coco_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coco")
    return cache(lambda name: write_coco(folder / f"{name}.json", *COCO_SIZES[name]))


@pytest.mark.parametrize("contender", LOADERS)
@pytest.mark.parametrize("size", ["val2017", pytest.param("train2017", marks=pytest.mark.huge)])
def test_coco_load(benchmark, coco_file, size, contender):
    """`peak_mb` is what loading adds to the peak of a fresh process."""
    path = coco_file(size)
    name_row(benchmark, f"coco.load, {path.stat().st_size / 1e6:.0f} MB like {size}", contender)
    benchmark.pedantic(LOADERS[contender], [str(path)], rounds=5 if size == "val2017" else 1)
    if contender == "gpubox":
        script = (
            f"import resource, sys\nfrom gpubox import coco\n{PEAK}\nbefore = peak_mb\n"
            f"boxes = coco.load(sys.argv[1]).box_count\n{PEAK}\nprint(boxes, peak_mb - before)"
        )
        boxes, peak_mb = map(float, python("-c", script, path).split())
        assert boxes == COCO_SIZES[size][1]
        benchmark.extra_info["peak_mb"] = peak_mb


@pytest.fixture(scope="module", params=LABELS)
def labels(request, tmp_path_factory):
    """A name, a folder, and its number of lines."""
    folder, rng, lines = tmp_path_factory.mktemp("labels"), np.random.default_rng(0), 0
    files, mean, most = LABELS[request.param]
    for index in range(files):
        sizes = 2 * rng.integers(min(4, most // 2), most // 2 + 1, rng.geometric(1 / mean))
        rows = (" ".join(f"{value:.6f}" for value in rng.uniform(0.25, 0.5, n)) for n in sizes)
        text = "".join(f"{rng.integers(80)} {row}\n" for row in rows)
        (folder / f"{index:012}.txt").write_text(text)
        lines += len(sizes)
    return request.param, folder, lines


def read_and_split(folder):
    words = 0
    for entry in os.scandir(folder):
        with open(entry.path, "rb") as file:  # noqa: PTH123 - the quickest plain way
            words += len(file.read().split())
    return words


@pytest.mark.parametrize("contender", ["gpubox", "read and split"])
def test_yolo_load(benchmark, labels, contender):
    name, folder, lines = labels
    name_row(benchmark, f"yolo.load, {name}", contender)
    assert gpubox.yolo.load(folder).box_count == lines
    benchmark(gpubox.yolo.load if contender == "gpubox" else read_and_split, folder)


@pytest.mark.parametrize("contender", ["gpubox", "pycocotools"])
def test_coco_evaluate(benchmark, tmp_path, contender):
    name_row(benchmark, "coco.evaluate, 500 images x 7 detections", contender)
    path, images = write_coco(tmp_path / "truth.json", 500, 3500), range(500)
    data, rng = gpubox.coco.load(path), np.random.default_rng(0)
    boxes, labels = data.batch(images)
    boxes[..., 2:] += rng.random(boxes[..., 2:].shape) / 20
    detections = gpubox.Detections(
        boxes, rng.random(labels.shape), labels, (labels > 0).sum(axis=1)
    )
    truth, listed = COCO(path), gpubox.coco.results(detections, data, images)

    def by_pycocotools():
        evaluator = COCOeval(truth, truth.loadRes(listed), "bbox")
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
        return evaluator.stats

    def ours():
        return gpubox.coco.evaluate(detections, data, images)

    figures = benchmark.pedantic(ours if contender == "gpubox" else by_pycocotools, rounds=3)
    assert list(figures) == pytest.approx(ours())


@pytest.mark.parametrize("contender", ["gpubox", "k-means"])
def test_anchor_fit_on_a_voc_folder(benchmark, voc_data, contender):
    """`held_out_share` is the mean over eight random halvings of the images."""
    name, data = voc_data
    name_row(benchmark, f"anchors.fit, half of {name}", contender)
    orders = (np.random.default_rng(seed).permutation(len(data)) for seed in range(8))
    batches = ([data.batch(half) for half in (order[::2], order[1::2])] for order in orders)
    halvings = [[boxes[labels > 0] for boxes, labels in pair] for pair in batches]
    turns, found = iter(halvings), []

    def run():
        boxes, _ = next(turns)
        is_ours = contender == "gpubox"
        found.append(
            [gpubox.anchors.fit(boxes, (640, 640))]
            if is_ours
            else [*kmeans_anchors(boxes, (640, 640))]
        )

    benchmark.pedantic(run, rounds=len(halvings))
    pairs = zip(halvings, found, strict=False)
    shares = [max(share_passing(held_out, own) for own in sets) for (_, held_out), sets in pairs]
    benchmark.extra_info["held_out_share"] = np.mean(shares)
