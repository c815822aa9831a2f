"""The `.npz` format stays what 0.1.0 wrote.

The fixture is the output of 0.1.0 for `encode examples/sample` with `OPTIONS`.
"""

import json
import shutil
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from tests.cli.test_encode import dense_targets_by_the_manual

RELEASED = Path(__file__).with_name("targets-0.1.0.npz")
OPTIONS = "--anchors ssd_mobilenet300 --force last --ignore-from 0.4 --variances 0.1,0.1,0.2,0.2"


def test_a_released_file_opens_whole(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(RELEASED, "targets.npz")
    with np.load(RELEASED) as file:
        settings = json.loads(file["settings"].item())
        reading = {key: settings.pop(key) for key in ("split", "origin", "difficult")}
        data = gpubox.voc.load(sample, file["class_names"].tolist(), **reading)
        assert file["image_ids"].tolist() == data.ids
        targets = gpubox.Assigner(file["anchors"], **settings)(*data.batch(range(len(data))))
    assert {-1, 0, 15} <= set(targets.labels.flat)
    for image in range(len(data)):
        for stored, fresh in zip(dense_targets_by_the_manual()(image), targets, strict=True):
            assert_allclose(stored, fresh[image], atol=1e-5)


def test_encode_writes_the_same_today(cli, sample):
    cli("encode", sample, "-o", "today.npz", *OPTIONS.split())
    with np.load(RELEASED) as released, np.load("today.npz") as today:
        assert list(today) == list(released)
        assert today["format_version"] == 1
        for key in released:
            compare = assert_allclose if key == "offsets" else assert_array_equal
            slack = {"atol": 1e-5} if key == "offsets" else {}
            compare(today[key], released[key], strict=True, **slack)
