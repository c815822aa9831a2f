import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpubox
from gpubox.cli import _matching
from tests.support.processes import ROOT
from tests.voc.files import obj, write, write_root, xml


def dense_targets_by_the_manual():
    """Run the manual's own recipe on `targets.npz`."""
    manual = (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    (recipe,) = [b for b in re.findall(r"```python\n(.*?)```", manual, re.S) if "np.load" in b]
    names = {}
    exec(recipe, names)
    return names["dense_targets"]


@pytest.mark.parametrize(
    ("options", "reading", "matching"),
    [
        ("", {}, {}),
        (
            "--split train --difficult ignore --origin 0 --threshold 0.6 --inclusive "
            "--ignore-from 0.3 --force none --variances 0.1,0.1,0.2,0.2",
            {"split": "train", "difficult": "ignore", "origin": 0},
            {
                "threshold": 0.6,
                "inclusive": True,
                "ignore_from": 0.3,
                "force": None,
                "variances": [0.1, 0.1, 0.2, 0.2],
            },
        ),
    ],
)
def test_the_file_gives_back_the_dense_targets(
    cli, sample, monkeypatch, options, reading, matching
):
    monkeypatch.setattr(_matching, "_MAX_BATCH", 2)
    out = cli("encode", sample, "-o", "targets.npz", *options.split()).out

    data = gpubox.voc.load(sample, **reading)
    assign = gpubox.Assigner(gpubox.anchors.ssd300(), **matching)
    images = range(len(data))
    expected = assign(*data.batch(images), ignore_regions=data.ignore_regions(images))
    dense_targets = dense_targets_by_the_manual()
    for image in images:
        for rebuilt, batch in zip(dense_targets(image), expected, strict=True):
            assert_array_equal(rebuilt, batch[image], strict=True)

    with np.load("targets.npz") as file:
        assert file["image_ids"].tolist() == data.ids
        assert file["class_names"].tolist() == data.class_names
        assert file["format_version"] == 1
        assert_array_equal(file["anchors"], assign.anchors)
        assert json.loads(file["settings"].item()).items() >= (reading | matching).items()
    matched = sum(len(set(row[row >= 0])) for row in expected.matches)
    assert f"Matched {matched} of {data.box_count} boxes" in out
    assert f"{(expected.labels > 0).sum()} positive, {(expected.labels < 0).sum()} ignored" in out


def test_a_dataset_without_boxes(cli, tmp_path):
    cli("encode", write_root(tmp_path, a=xml()), "-o", "targets.npz")
    assert not dense_targets_by_the_manual()(0)[0].any()


@pytest.mark.parametrize(
    ("options", "count"),
    [("ssd512", 24564), ("ssdlite320", 3234), ("retinanet --image-shape 128,128", 3069)],
)
def test_presets(cli, sample, options, count):
    out = cli("encode", sample, "-o", "t.npz", "--anchors", *options.split()).out
    assert f"{count:,} anchors" in out


def test_anchors_from_a_file(cli, sample):
    np.save("pixels.npy", [[0, 0, 100, 50], [0, 0, 200, 100]])
    command = ["encode", sample, "-o", "t.npz", "--anchors", "pixels.npy"]
    assert "add --image-shape" in cli(*command, status=1).err
    cli(*command, "--image-shape", "100,200")
    with np.load("t.npz") as file:
        assert file["anchors"].tolist() == [[0, 0, 0.5, 0.5], [0, 0, 1, 1]]


def test_the_suggested_classes_can_be_pasted(cli, tmp_path):
    names = ["$x$", "C&A", "it's", "red, ripe", "苹果"]
    command = ["encode", write_root(tmp_path, a=xml(*map(obj, names))), "-o", "t.npz"]
    advice = cli(*command, status=1).err.partition("pass ")[2]
    cli(*command, *shlex.split(advice))
    with np.load("t.npz") as file:
        assert file["class_names"].tolist() == names


def test_classes_on_lines_of_their_own(cli, sample):
    assert "2 classes" in cli("encode", sample, "-o", "t.npz", "--classes", "car\r\nbus\r\n").out


def test_bad_files_stop_it_unless_skipped(cli, sample):
    write_root(sample, broken="<annotation>")
    command = ["encode", sample, "-o", "t.npz"]
    assert re.search(r"(?s)broken\.xml.*--on-error skip", cli(*command, status=1).err)
    assert not Path("t.npz").exists()
    assert "1 bad file left out" in cli(*command, "--on-error", "skip").out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o sample/Annotations/stop.xml", "must end in .npz"),
        ("-o nowhere/t.npz", "folder 'nowhere' does not exist"),
        ("-o folder.npz", "is not a file"),
        ("--anchors ssd301", "expected ssd300, "),
        ("--anchors retinanet", "add --image-shape"),
        ("--image-shape 512,512", "fixed input size"),
        ("--anchors lost.npy", "lost.npy"),
        ("--anchors text.npy", "not a .npy file"),
        ("--anchors torn.npy", "not a .npy file"),
        ("--anchors flat.npy", "must hold (A, 4)"),
        ("--threshold 50", "threshold"),
        ("--backend abacus", "abacus"),
        ("--split test", "['train', 'val']"),
        ("--classes car,,bus", "must be names"),
    ],
)
def test_bad_input_gets_one_line(cli, sample, options, message):
    Path("folder.npz").mkdir()
    write(Path("text.npy"), "0 0 1 1\n0 0 2 2")
    np.save("flat.npy", np.ones(4))
    Path("torn.npy").write_bytes(Path("flat.npy").read_bytes().replace(b"}", b" "))
    (line,) = cli("encode", sample, "-o", "t.npz", *options.split(), status=1).err.splitlines()
    assert message in line


def test_replacing_a_file_keeps_its_mode_and_links(cli, sample):
    target = write(Path("kept.npz"), "old")
    target.chmod(0o640)
    Path("link.npz").symlink_to(target)
    cli("encode", sample, "-o", "link.npz")
    assert target.read_bytes().startswith(b"PK")
    assert target.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("classes", ["\ufeffcar,bus", '\ufeff"car",bus', "\ufeffcar\r\nbus\r"])
def test_a_byte_order_mark_before_the_classes(cli, sample, classes):
    assert "2 boxes" in cli("encode", sample, "-o", "t.npz", "--classes", classes).out
    with np.load("t.npz") as file:
        assert file["class_names"].tolist() == ["car", "bus"]


def test_anchors_in_0_to_1_are_not_scaled_again(cli, sample):
    np.save("unit.npy", [[0, 0, 0.5, 1]])
    cli("encode", sample, "-o", "t.npz", "--anchors", "unit.npy", "--image-shape", "100,200")
    with np.load("t.npz") as file:
        assert file["anchors"].tolist() == [[0, 0, 0.5, 1]]


def test_the_output_is_not_blamed_for_another_file(cli, sample, monkeypatch):
    def fail(*_, **__):
        raise OSError(28, "No space left on device", "/cache/kernel")

    monkeypatch.setattr(gpubox.Assigner, "__call__", fail)
    err = cli("encode", sample, "-o", "t.npz", status=1).err
    assert "/cache/kernel" in err
    assert "t.npz" not in err
