import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageFile

from gpubox import voc
from gpubox.voc import AnnotationError, AnnotationWarning
from tests.voc.files import hard, obj, write, write_root, xml

DOG = [0.1, 0.4, 0.5, 0.8]


def places(findings):
    return [(finding.file, finding.object) for finding in findings]


@pytest.fixture
def root(tmp_path):
    return write_root(tmp_path, a=xml(obj()), b=xml(), c=xml(obj("cat"), obj(), obj("cow")))


def test_batch_is_normalized_and_padded(root):
    data = voc.load(root)
    boxes, labels = data.batch([2, 1, 0])
    assert (boxes.dtype, labels.dtype) == (np.float32, np.int32)
    assert labels.tolist() == [[8, 12, 10], [0, 0, 0], [12, 0, 0]]
    assert_allclose(boxes, np.multiply.outer(labels > 0, DOG))
    assert boxes.ctypes.data % 64 == labels.ctypes.data % 64 == 0
    assert (len(data), data.ids, data.class_names[11]) == (3, ["a", "b", "c"], "dog")
    assert data.image_shapes.tolist() == [[50, 100]] * 3
    assert not data.report


def test_a_crowd_pads_only_its_own_batch(root):
    data = voc.load(write_root(root, crowd=xml(obj() * 300)))
    shapes = [data.batch(indices)[0].shape for indices in ([0, 3], [0, 1], [1], [])]
    assert shapes == [(2, 300, 4), (2, 1, 4), (1, 0, 4), (0, 0, 4)]


@pytest.mark.parametrize("indices", [range(2, 3), (-1,), np.uint8([2]), iter([2])], ids=type)
def test_kinds_of_indices(root, indices):
    assert voc.load(root).batch(indices)[1].tolist() == [[8, 12, 10]]


@pytest.mark.parametrize(
    ("indices", "error"),
    [
        ([3], IndexError),
        ([-4], IndexError),
        (0, TypeError),
        ([0.5], TypeError),
        ([True], TypeError),
    ],
)
def test_bad_indices(root, indices, error):
    with pytest.raises(error, match=r"index|indices"):
        voc.load(root).batch(indices)


def test_dataset_survives_pickling_and_a_change_of_directory(root, monkeypatch):
    image = write(root / "JPEGImages/a.jpg", b"")
    monkeypatch.chdir(root)
    data = voc.load(".")
    monkeypatch.chdir(root.parent)
    copy = pickle.loads(pickle.dumps(data))
    assert_array_equal(copy.batch([0, 2])[0], data.batch([0, 2])[0])
    assert copy.image_path(0) == image


def test_root_folder_or_file(root):
    assert voc.load(root / "Annotations").ids == ["a", "b", "c"]
    assert voc.load(root / "Annotations/c.xml").ids == ["c"]


def test_which_files_are_read(tmp_path):
    for name in ("a.xml", "a-1.XML", "b.c.xml"):
        write(tmp_path / name, xml())
    for name in ("._a.xml", ".hidden.xml", "notes.txt", "below/d.xml", "folder.xml/e.xml"):
        write(tmp_path / name, b"\0\5")
    with pytest.warns(AnnotationWarning, match="2 files left out"):
        assert voc.load(tmp_path).ids == ["a", "a-1", "b.c"]


def test_nothing_to_read(tmp_path):
    with pytest.raises(AnnotationError, match="no XML files"):
        voc.load(tmp_path)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        voc.load(tmp_path / "nowhere")


def test_repairs_are_counted_located_and_warned_of_once(tmp_path):
    write_root(
        tmp_path,
        a=xml(obj(), obj(box=(51, 26, 140, 90)), obj(box=(5, 5, 5, 9)), obj("cat")),
        b=xml(obj(box=(200, 5, 300, 9))),
        c=xml(),
    )
    with pytest.warns(AnnotationWarning, match="2 boxes dropped.*1 object skipped.*cat") as caught:
        data = voc.load(tmp_path, ["dog"])
    assert [warning.filename for warning in caught] == [__file__]
    assert_allclose(data.batch([0])[0][0], [DOG, [0.5, 0.5, 1, 1]])
    report = data.report
    assert places(report.clipped) == [("a.xml", 2)]
    assert places(report.dropped) == [("a.xml", 3), ("b.xml", 1)]
    assert places(report.skipped) == [("a.xml", 4)]
    assert places(report.emptied) == [("b.xml", None)]
    assert "a.xml, object 2: 'dog' at 51, 26, 140, 90 in 100 x 50" in str(report)
    assert "origin=0" not in str(report)


def test_a_box_too_thin_for_float32_is_dropped(tmp_path):
    with pytest.warns(AnnotationWarning, match="1 box dropped"):
        assert voc.load(write_root(tmp_path, a=xml(obj(box=(90, 1, 90 + 1e-9, 9))))).box_count == 0


def test_zeros_suggest_another_origin(tmp_path):
    write_root(tmp_path, a=xml(obj(box=(0, 0, 100, 50))))
    assert "origin=0" in str(voc.load(tmp_path).report)
    data = voc.load(tmp_path, origin=0)
    assert not data.report
    assert data.batch([0])[0].tolist() == [[[0, 0, 1, 1]]]


@pytest.mark.parametrize(
    ("mode", "labels", "regions", "set_aside"),
    [("keep", [[8, 12], [8, 0]], 0, 0), ("drop", [[12], [0]], 0, 2), ("ignore", [[12], [0]], 1, 2)],
)
def test_difficult_modes(tmp_path, mode, labels, regions, set_aside):
    write_root(tmp_path, a=xml(hard("cat"), obj()), b=xml(hard("cat")))
    data = voc.load(tmp_path, difficult=mode)
    assert data.batch([0, 1])[1].tolist() == labels
    assert_allclose(data.ignore_regions([0, 1]), np.broadcast_to(DOG, (2, regions, 4)))
    assert len(data.report.difficult) == set_aside
    assert places(data.report.emptied) == [("b.xml", None)] * (mode != "keep")


def test_all_bad_files_are_reported_at_once_or_skipped(root):
    write_root(root, x="", y=xml(obj("unicorn"), obj(box=(9, 1, 2, 5))))
    with pytest.raises(AnnotationError, match=r"(?s)2 bad files.*x\.xml.*y\.xml: object 2.*skip"):
        voc.load(root)
    with pytest.warns(AnnotationWarning, match="2 bad files"):
        data = voc.load(root, on_error="skip")
    assert (data.ids, data.box_count) == (["a", "b", "c"], 4)
    assert places(data.report.bad_files) == [("x.xml", None), ("y.xml", None)]


@pytest.mark.parametrize(
    ("content", "classes", "message"),
    [
        ("", None, "No readable file"),
        (xml(obj("RBC"), obj("rbc"), obj()), None, r"not Pascal.*classes=\['dog', 'RBC'\]"),
        (xml(obj("RBC")), ["dog"], r"none is among.*classes=\['RBC'\]"),
    ],
)
def test_errors_that_cannot_be_skipped(tmp_path, content, classes, message):
    with pytest.raises(AnnotationError, match=message):
        voc.load(write_root(tmp_path, a=content), classes, on_error="skip")


@pytest.mark.parametrize("option", ["difficult", "on_error"])
def test_unknown_modes(root, option):
    with pytest.raises(ValueError, match=f"{option} must be one of"):
        voc.load(root, **{option: "maybe"})


def test_class_names_follow_the_labels(root):
    assert voc.load(root, {"Cow": 3, "cat": 1, "dog": 1}).class_names == ["cat", "", "Cow"]


@pytest.mark.parametrize(
    "listing", ["c\na\n", "\ufeffc \r\n\r\na", "c  1\nb -1\na  0\n", "c\t1\r\nb\t-1\r\na\t1\r\n"]
)
def test_splits(root, listing):
    write(root / "ImageSets/Main/train.txt", listing)
    assert voc.load(root, split="train").ids == ["c", "a"]
    assert voc.load(root / "Annotations", split="train").ids == ["c", "a"]


def test_an_id_may_look_like_a_row_of_a_class_list(root):
    write(root / "Annotations/a 1.XML", xml())
    write(root / "ImageSets/Main/train.txt", "a 1\n")
    assert voc.load(root, split="train").ids == ["a 1"]


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        ("a\nlost\n", r"lost\.xml: No such file"),
        ("\n", "no images"),
        ("a".encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_splits(root, listing, message):
    write(root / "ImageSets/Main/train.txt", listing)
    with pytest.raises(AnnotationError, match=message):
        voc.load(root, split="train")
    with pytest.raises(FileNotFoundError, match=r"no split 'val'.*\['train'\]"):
        voc.load(root, split="val")


def test_order_of_image_lookup(tmp_path):
    write_root(tmp_path, a=xml(filename=r"D:\photos\old"))
    with pytest.raises(FileNotFoundError, match=r"'a'.*Annotations.*images="):
        voc.load(tmp_path).image_path(0)
    for name in ("Annotations/old.png", "JPEGImages/old", "Annotations/a.JPG", "JPEGImages/a.jpeg"):
        better = write(tmp_path / name, b"")
        assert voc.load(tmp_path).image_path(0) == better


@pytest.mark.parametrize("size", [None, (0, 0), ("", 50)])
@pytest.mark.parametrize(("stored", "orientation"), [((100, 50), 1), ((50, 100), 6)])
def test_a_missing_size_comes_from_the_upright_image(tmp_path, size, stored, orientation):
    path = write(tmp_path / "a.xml", xml(obj(), size=size))
    with pytest.raises(AnnotationError, match=r"size is missing.*no image"):
        voc.load(path)
    write(tmp_path / "a.jpg", "no picture")
    with pytest.raises(AnnotationError, match="its image is bad"):
        voc.load(path)

    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", stored).save(tmp_path / "a.jpg", exif=exif)
    data = voc.load(path)
    assert_allclose(data.batch([0])[0], [[DOG]])
    assert places(data.report.sized_from_image) == [("a.xml", None)]


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_a_size_is_read_without_decoding(tmp_path, monkeypatch, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (50, 100)).save(tmp_path / f"a.{suffix}", exif=exif)
    Image.new("RGB", (100, 50)).save(tmp_path / f"b.{suffix}")
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("decoded"))
    for stem in "ab":
        write(tmp_path / f"{stem}.xml", xml(obj(), size=None))
    assert voc.load(tmp_path).image_shapes.tolist() == [[50, 100]] * 2


@pytest.mark.parametrize("classes", [["\ufeffdog", "cat"], {"\ufeffdog": 1, "cat": 2}])
def test_a_byte_order_mark_is_no_part_of_a_name(tmp_path, classes):
    data = voc.load(write_root(tmp_path, a=xml(obj(), obj("\ufeffcat"))), classes)
    assert (data.class_names, data.batch([0])[1].tolist()) == (["dog", "cat"], [[1, 2]])
