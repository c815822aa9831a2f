"""Spoilt COCO and YOLO files give sound boxes or an `AnnotationError`, and nothing else."""

import json
import random
import re

import pytest

import gpubox
from tests.coco.files import annotation, document
from tests.voc.files import write

TURNED = annotation(category_id=3, iscrowd=0, area=5, attributes={"rotation": 30})
SEEDS = {
    "a.json": json.dumps(document(annotation(), TURNED)),
    "labels/a.txt": "1 0.3 0.6 0.4 0.4\n0 0.5 0.1 0.9 0.1 0.8 0.5 0.5 0.5\n",
    "data.yaml": "path: .\ntrain: [labels]\nnc: 2\nkpt_shape: [2, 2]\nnames:\n  0: a\n  1: b\n",
}
SPLICES = [
    *("", " ", "\n", "\0", "-1", "0", "1e308", "1e999", "9" * 400, "NaN", "null", "true", "²"),
    *('""', '"x"', '"nan"', "[]", "{}", "[[1]]", "[null]", ",", "/", "..", "*a", "x" * 300),
]


@pytest.mark.filterwarnings("error", "ignore::gpubox.AnnotationWarning")
@pytest.mark.parametrize("name", SEEDS)
def test_mutated_files(tmp_path, name):
    rng, read = random.Random(0), 0
    kind = "coco" if name.endswith("json") else "yolo"
    write(tmp_path / "labels/a.txt", "1 0.3 0.6 0.4 0.4")
    for _ in range(1000):
        tokens = re.findall(r'(?s)"[^"]*"|[\w.]+|.', SEEDS[name])
        words = [at for at, token in enumerate(tokens) if re.match(r'["\w.]', token)]
        for at in rng.sample(words, rng.randint(1, 2)):
            tokens[at] = rng.choice([*SPLICES, rng.choice(tokens)])
        write(tmp_path / name, "".join(tokens))
        try:
            boxes = gpubox.load(tmp_path, format=kind).all_boxes()
        except gpubox.AnnotationError:
            continue
        read += 1
        assert ((boxes >= 0) & (boxes <= 1)).all()
        assert (boxes[:, 2:] > boxes[:, :2]).all()
    assert 10 < read < 990
