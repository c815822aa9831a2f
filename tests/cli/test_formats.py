"""Every command takes every format, and gives the same for the same boxes."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import gpubox
from tests.coco.files import annotation, document, save
from tests.voc.files import obj, write, xml

FILES = {
    "voc": {"annotations/a.xml": xml(obj())},
    "coco": {"annotations/a.json": document(annotation())},
    "yolo": {"labels/a.txt": "1 0.3 0.6 0.4 0.4", "classes.txt": "cat\ndog"},
}


@pytest.fixture(params=FILES)
def folder(request, tmp_path):
    for name, content in FILES[request.param].items():
        save(tmp_path / "set" / name, content)
    Image.new("RGB", (100, 50)).save(write(tmp_path / "set/images/a.jpg", b""))
    return tmp_path / "set"


@pytest.mark.parametrize(
    ("options", "box"), [([], [0.1, 0.4, 0.5, 0.8]), (["--letterbox"], [0.1, 0.45, 0.5, 0.65])]
)
def test_encode_inspect_and_show(cli, folder, options, box):
    assign = gpubox.Assigner(gpubox.anchors.ssd300())
    expected = assign([box])
    cli("encode", folder, "-o", "t.npz", *options)
    with np.load("t.npz") as file:
        assert set(file["class_names"][file["label"] - 1]) == {"dog"}
        assert_array_equal(file["anchor"], expected.labels.nonzero()[0])
        assert_allclose(file["offsets"], expected.offsets[file["anchor"]], atol=1e-5)
        assert ("letterbox" in json.loads(file["settings"].item())) == bool(options)

    facts = json.loads(cli("inspect", folder, "--json", *options).out)
    assert facts["all"]["median_best_iou"] == pytest.approx(
        gpubox.box_iou([box], assign.anchors).max(), abs=1e-4
    )
    shown = cli("show", folder, "-o", "out.png", "--image", "a.jpg", *options)
    assert f"1 box, {expected.labels.sum()} threshold anchors" in shown.out
    assert not shown.err
    for name in ("a.jpg", "a.png"):
        assert "of the dataset" in cli("show", folder, "-o", folder / "images" / name, status=1).err


def test_a_plot_does_not_join_a_yolo_dataset(cli, tmp_path):
    write(tmp_path / "labels/a.txt", "0 0.5 0.5 0.2 0.2")
    write(tmp_path / "images/a.jpg", b"")
    assert "of the dataset" in cli("inspect", ".", "--plot", "images/new.png", status=1).err
    cli("inspect", ".", "--plot", "new.png")
    assert gpubox.load(tmp_path).ids == ["a"]


def test_crowds_are_ignored_in_the_targets(cli):
    save(Path("a.json"), document(annotation(), annotation(bbox=(60, 0, 40, 50), iscrowd=1)))
    cli("encode", "a.json", "-o", "t.npz")
    with np.load("t.npz") as file:
        assert set(file["label"]) == {-1, 2}


def test_fit_prints_the_call_that_builds_its_file(cli, folder):
    options = ["--image-shape", "64,96", "--letterbox"]
    out = cli("fit", folder, "--strides", "8,16", "--per-cell", "1", "-o", "a.npy", *options).out
    assert re.search(r"after +100\.0% +120 anchors", out)
    call = re.search(r"(?s)gpubox\.anchors.*\n\)", out)[0]
    assert_array_equal(eval(call), np.load("a.npy"))
    assert "100% of the boxes" in cli("inspect", folder, "--anchors", "a.npy", *options).out
    again = cli("fit", folder, "--anchors", "a.npy", "-o", "a.npy", *options, status=1)
    assert "also an input" in again.err


@pytest.mark.parametrize(("side", "blamed"), [(5, "The stride is the limit"), (18, "Other shapes")])
def test_shapes_and_strides_are_told_apart(cli, side, blamed):
    corners = np.random.default_rng(0).integers(1, 280, (300, 2))
    write(Path("a.xml"), xml(*(obj(box=(*c, *c + side)) for c in corners), size=(300, 300)))
    coarse = gpubox.anchors.from_shapes((300, 300), [8], [[(5, 5)]])
    np.save("coarse.npy", coarse.boxes)
    options = ["a.xml", "--image-shape", "300,300", "--anchors", "coarse.npy"]
    prospects = json.loads(cli("inspect", *options, "--json").out)["prospects"]
    assert blamed in prospects["advice"][-1].replace("Beyond that, the", "The")
    assert (blamed in cli("fit", *options, "--strides", "8", "--per-cell", "1").out) == (side == 5)

    finer = cli("fit", *options, "--strides", "4", "--per-cell", "1").out
    reached = float(re.search(r"after +([\d.]+)%", finer)[1]) / 100
    assert prospects["half_stride"] == pytest.approx(reached, abs=0.08)


def test_inspect_names_both_sizes(cli):
    Image.new("L", (200, 150)).save("a.png")
    out = cli("inspect", write(Path("a.xml"), xml(obj(), size=(800, 600)))).out
    assert "the image is 200 x 150, but its annotation says 800 x 600" in out
