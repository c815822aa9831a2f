import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpubox import AnnotationError, AnnotationWarning, yolo
from gpubox.yolo import _read, _text
from tests.voc.files import write

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "1 0.3 0.6 0.4 0.4\n0 0.75 0.25 0.5 0.5\n"
BOXES = [[0.1, 0.4, 0.5, 0.8], [0.5, 0, 1, 0.5]]


@pytest.fixture
def load(tmp_path):
    def load(content, config="", **options):
        write(tmp_path / "data.yaml", f"names: [cat, dog]\n{config}")
        write(tmp_path / "labels/a.txt", content)
        return yolo.load(tmp_path, **options)

    return load


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines and spaces": "\n  " + CLEAN.replace("\n", " \n\n").rstrip(),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "float classes": CLEAN.replace("1 ", "1.0 ").replace("\n0 ", "\n0.000e+00 "),
    "signs and zeros": CLEAN.replace(" 0.", " .").replace("1 ", "+1. ").replace("\n0 ", "\n00 "),
    "tabs": CLEAN.replace(" ", "\t"),
    "commas": CLEAN.replace(" ", ","),
    "commas and spaces": CLEAN.replace(" ", ", "),
    "decimal commas": CLEAN.replace(".", ","),
    "semicolons": CLEAN.replace(".", ",").replace(" ", ";"),
    "comment": "# class x y w h\n" + CLEAN,
    "polygons": "1 0.1 0.4 0.5 0.5 0.3 0.8\n0 0.5 0 1 0 1 0.5 0.5 0.5",
    "a polygon among boxes": "1 0.3 0.6 0.4 0.4\n0 0.5 0 1 0 1 0.5 0.5 0.5",
    "track ids": CLEAN.replace("\n", " 7\n"),
    "one track id": CLEAN.replace("\n", " 0\n", 1),
    "one keypoint": CLEAN.replace("\n", " 0.4 0.4 2\n"),
    "two keypoints": CLEAN.replace("\n", " 0.4 0.4 2 0 0 0\n"),
}


@pytest.mark.parametrize("kind", SAME_AS_CLEAN)
def test_harmless_oddities_read_as_the_clean_file(load, kind):
    data = load(SAME_AS_CLEAN[kind])
    boxes, labels = data.batch([0])
    assert (labels.tolist(), data.category_ids) == ([[2, 1]], [0, 1])
    assert_allclose(boxes, [BOXES], atol=1e-7)
    assert not data.report


def test_keypoints_without_flags_need_their_shape(load):
    row = "1 0.8 0.8 0.2 0.2 0.75 0.75 0.85 0.8"
    with pytest.raises(AnnotationError, match=r"polygon, or a box with keypoints.*kpt_shape"):
        load(row)
    assert_allclose(load(row, "kpt_shape: [2, 2]").batch([0])[0], [[[0.7, 0.7, 0.9, 0.9]]])
    assert_allclose(load(row, "task: segment").batch([0])[0], [[[0.2, 0.2, 0.85, 0.8]]])


BAD = {
    "line 3: has 5 values.*score": CLEAN + "0 0.9 0.5 0.5 0.2 0.2",
    "line 1: has 8 values.*a line of its own": CLEAN.replace("\n", "", 1),
    "line 1: has 9 values": CLEAN.replace("\n", " ", 1),
    "line 1: has 14 values": (CLEAN + "1 0.5 0.5 0.1 0.1").replace("\n", " "),
    "line 1: has 6 values.*extra columns": "0 0.2 0.25 0.2 0.3 0.91 1",
    "line 2: has 3 values": "\r\n0 0.5 0.5 0.2",
    "line 1: has 0 values": "0",
    "line 1: has 7 values": "0 0.1 0.1 0.2 0.2 0.3 0.1 0.93",
    "line 1: the values 215, 140, 27, 16 .*pixels": "0 215 140 27 16",
    "line 1: the values 5, 5, 90, 70 .*pixels": "0 5 5 90 5 40 70",
    "line 1: the values inf": "0 1e999 0.5 1e999 0.5",
    "line 1: 'cat' is not a number": "cat 0.5 0.5 0.2 0.2",
    "line 2: 'nan' is not a number": "\n0 nan 0.5 0.2 0.2",
    "line 1: '0.5.1' is not a number": "0 0.5.1 0.5 0.2 0.2",
    "the class is 0.5": "0.5 0.5 0.2 0.2 0",
    "the class is -1": "-1 0.5 0.5 0.2 0.2",
    "cannot decode": CLEAN.encode("utf-16"),
    "larger than the limit": " " * (_text.MAX_BYTES + 1),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_files_are_named_or_skipped(load, tmp_path, cause):
    write(tmp_path / "labels/b.txt", CLEAN)
    with pytest.raises(AnnotationError, match=rf"a\.txt: .*{cause}"):
        load(BAD[cause])
    with pytest.warns(AnnotationWarning, match="1 bad file"):
        data = load(BAD[cause], on_error="skip")
    assert (data.ids, data.batch([0])[1].tolist()) == (["b"], [[2, 1]])


def test_one_bad_row_does_not_turn_keypoints_into_polygons(load, tmp_path):
    write(tmp_path / "labels/b.txt", CLEAN.replace("\n", " 0.4 0.4 2 0 0 0\n"))
    with pytest.warns(AnnotationWarning, match="1 bad file"):
        data = load("1 0.3 0.6 0.4 0.4 0.4 0.4", on_error="skip")
    assert_allclose(data.all_boxes(), BOXES, atol=1e-7)


def test_files_without_line_ends_are_no_polygons(load, tmp_path):
    write(tmp_path / "labels/b.txt", "1 0.3 0.6 0.4 0.4")
    write(tmp_path / "labels/c.txt", CLEAN.replace("\n", ""))
    with pytest.raises(AnnotationError, match="2 bad files"):
        load(CLEAN.replace("\n", ""))


def test_a_row_means_the_same_in_every_split(tmp_path):
    write(tmp_path / "labels/val/a.txt", CLEAN + "0 0.1 0.1 0.2 0.1 0.2 0.3 0.1 0.3")
    with pytest.raises(AnnotationError, match="task: segment"):
        yolo.load(tmp_path, split="val")
    write(tmp_path / "labels/train/b.txt", "0 0.1 0.1 0.2 0.1 0.3 0.2 0.2 0.3 0.1 0.3")
    assert_allclose(yolo.load(tmp_path, split="val").all_boxes()[2], [0.1, 0.1, 0.2, 0.3])


def test_a_rotated_box_may_hang_over_its_tile(load):
    assert_allclose(load("0 0.6 0.1 1.6 0.2 1.55 0.6 0.55 0.5").all_boxes(), [[0.55, 0.1, 1, 0.6]])


def test_repairs(load):
    with pytest.warns(AnnotationWarning, match="1 box dropped.*1 row dropped.*1 class without"):
        data = load(
            CLEAN + "1 0.3 0.6 0.4 0.4\n0 0.5 0.5 1.0004 1\n0 0.5 0.5 0 1\n3 0.3 0.6 0.4 0.4"
        )
    found = {kind: [f.object for f in own] for kind, own in data.report.findings().items() if own}
    assert found == {"repeated": [3], "clipped": [4], "dropped": [5], "unnamed": [6]}
    assert (data.class_names, data.batch([0])[1].tolist()) == (
        ["cat", "dog", "2", "3"],
        [[2, 1, 1, 4]],
    )


def test_many_files_agree_with_reading_line_by_line(tmp_path, monkeypatch):
    monkeypatch.setattr(_read, "_BYTES_AT_ONCE", 300)
    rng, expected = random.Random(0), []
    for index in range(200):
        rows = [
            [rng.randrange(5), *(rng.uniform(0.3, 0.5) for _ in range(rng.choice([4, 4, 6, 12])))]
            for _ in range(rng.choice([0, 1, 5, 600 * (index == 9)]))
        ]
        end = rng.choice(["\n", "\r\n", "\n\n", "\r"])
        text = end.join(rng.choice(" \t,").join(map(str, row)) for row in rows)
        write(tmp_path / f"{index:03}.txt", text + rng.choice(["", end]))
        expected.append(rows)
    data = yolo.load(tmp_path)
    for index, rows in enumerate(expected):
        (boxes,), (labels,) = data.batch([index])
        assert labels.tolist() == [row[0] + 1 for row in rows]
        for box, (_, *values) in zip(boxes, rows, strict=True):
            points = np.reshape(values, (-1, 2))
            if len(points) == 2:
                points = points[0] + np.outer([-0.5, 0.5], points[1])
            assert_allclose(box, [*points.min(axis=0), *points.max(axis=0)], rtol=1e-6)
