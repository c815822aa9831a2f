import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import gpubox
from tests.coco.files import annotation, document, image, save


def generated(rng):
    """Whole pixels, so that many IoUs are exactly a threshold; and some boxes beyond the border."""
    ids = rng.permutation(100)[:30].tolist()
    annotations = []
    for number in range(1, 300):
        box = [*rng.integers(0, 300, 2).tolist(), *(rng.integers(1, 16, 2) * 10).tolist()]
        stated = {"id": number, "iscrowd": int(rng.random() < 0.1), "area": box[2] * box[3] * 0.7}
        annotations.append(
            annotation(int(rng.choice(ids[1:])), int(rng.choice([3, 18])), box, **stated)
        )
    return document(*annotations, images=[image(k, f"{k}.jpg", width=427, height=375) for k in ids])


@pytest.mark.parametrize("letterbox", [None, (512, 640)])
@pytest.mark.parametrize("source", [0, 1, 2, "real"])
def test_evaluate_equals_pycocotools(request, tmp_path, source, letterbox):
    rng = np.random.default_rng(3 if source == "real" else source)
    if source == "real":
        folder = request.getfixturevalue("real_data") / "coco/coco2017/annotations"
        content = json.loads((folder / "instances_val2017.json").read_bytes())
    else:
        content = generated(rng)
    path = save(tmp_path / "truth.json", {"info": {}, **content})
    data, truth = gpubox.load(path), COCO(path)
    indices = rng.permutation(len(data))[:-3]

    # Detections are made in COCO's own terms, and taken to the network's by hand.
    listed, batches = [], []
    for index in indices:
        record, rows = truth.imgs[data.original_ids[index]], []
        size = np.array([record["width"], record["height"]])
        for own in truth.imgToAnns[record["id"]] * rng.integers(1, 13):
            x, y, width, height = own["bbox"]
            x, width = x + rng.choice([0, 0, 3]), round(width * rng.choice([1, 0.75, 0.5, 0.3]), 2)
            corners = np.clip([x, y, x + width, y + height], 0, np.tile(size, 2)).round(2)
            box = [*corners[:2], *(corners[2:] - corners[:2]).round(2)]
            score = rng.integers(1, 16) / 16
            listed.append(annotation(record["id"], own["category_id"], box, score=score))
            rows.append([*corners, score, data.category_ids.index(own["category_id"]) + 1])
        rows = np.reshape(rows, (-1, 6))
        frame = size if letterbox is None else np.array(letterbox[::-1])
        scaled = (size * (frame / size).min()).round()
        boxes = (rows[:, :4].reshape(-1, 2) * scaled / size + (frame - scaled) // 2) / frame
        found = (
            boxes.astype("f").reshape(-1, 4),
            rows[:, 4].astype("f"),
            rows[:, 5].astype("i"),
            np.array(len(rows)),
        )
        batches.append(gpubox.Detections(*found))
    assert gpubox.coco.results(batches, data, indices, letterbox=letterbox) == listed

    evaluator = COCOeval(truth, truth.loadRes(listed), "bbox")
    evaluator.params.imgIds = [data.original_ids[index] for index in indices]
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    figures = gpubox.coco.evaluate(batches, data, indices, letterbox=letterbox)
    assert 0.05 < figures.ap < 0.95
    assert figures == pytest.approx(evaluator.stats.tolist(), abs=1e-12)
