import pytest
from numpy.testing import assert_allclose
from PIL import Image

import gpubox
from gpubox import AnnotationError, AnnotationWarning, voc
from tests.voc.files import obj, write, xml

pytestmark = pytest.mark.filterwarnings("error")


def make(root, *files):
    for file in files:
        write(root / file, xml(obj()) if file.endswith(".xml") else b"")
    return root


@pytest.mark.parametrize(
    ("annotation", "picture"),
    [
        ("annotations/a.xml", "images/a.jpg"),
        ("annotations/xmls/a.xml", "images/a.jpg"),
        ("Annotations/VID/val/x/a.xml", "Data/VID/val/x/a.JPEG"),
        ("VOCdevkit/VOC2007/Annotations/a.xml", "VOCdevkit/VOC2007/JPEGImages/a.jpg"),
        ("train/a.xml", "train/a.png"),
        ("train/labels/a.xml", "train/images/a.png"),
        ("xml/train/a.xml", "images/train/a.png"),
        ("a.xml", "images/a.png"),
    ],
)
def test_annotations_and_pictures_are_found_from_the_top(tmp_path, annotation, picture):
    data = gpubox.load(make(tmp_path, annotation, picture))
    assert (data.ids, data.image_path(0)) == (["a"], tmp_path / picture)


def test_a_named_folder_of_images(tmp_path):
    make(tmp_path, "set/day1/a.xml", "set/day2/a.xml", "store/day1/a.png", "store/day2/a.png")
    data = voc.load(tmp_path / "set", images=tmp_path / "store")
    assert (data.ids, data.image_path(1)) == (["day1/a", "day2/a"], tmp_path / "store/day2/a.png")
    with pytest.raises(AnnotationError, match="nowhere' does not exist"):
        voc.load(tmp_path / "set", images=tmp_path / "nowhere")


def test_years_train_together(tmp_path):
    for year, ids in (("2007", "ab"), ("2012", "cd")):
        root = make(tmp_path / f"VOCdevkit/VOC{year}", *(f"Annotations/{k}.xml" for k in ids))
        write(root / "ImageSets/Main/trainval.txt", ids[1])
        write(root / "ImageSets/Segmentation/trainval.txt", ids[0])
    write(tmp_path / "VOCdevkit/VOC2007/ImageSets/Main/test.txt", "a")
    assert voc.load(tmp_path).ids == ["a", "b", "c", "d"]
    assert voc.load(tmp_path, split="trainval").ids == ["b", "d"]
    with pytest.warns(AnnotationWarning, match="2 files left out"):
        assert voc.load(tmp_path, split="test").ids == ["a"]


def test_subfolders_beside_files_are_left_out_unless_listed(tmp_path):
    make(tmp_path, *(f"Annotations/{name}.xml" for name in ("top", "day1/a", "day2/a")))
    with pytest.warns(AnnotationWarning, match="2 files left out"):
        data = voc.load(tmp_path)
    assert (data.ids, data.report.unread[0].file) == (["top"], "Annotations/day1/a.xml")
    listing = write(tmp_path / "ImageSets/Main/s.txt", "day2/a\ntop\nday1\\a")
    assert voc.load(tmp_path, split="s").ids == ["day2/a", "top", "day1/a"]
    write(listing, "a")
    with pytest.raises(AnnotationError, match=r"could be any of \['day1/a.xml', 'day2/a.xml'\]"):
        voc.load(tmp_path, split="s")


def test_split_folders_share_their_labels(tmp_path):
    write(tmp_path / "train/a.xml", xml(obj("apple"), obj("pear")))
    write(tmp_path / "valid/b.xml", xml(obj("pear")))
    data = gpubox.load(tmp_path, split="val")
    assert (data.ids, data.class_names, data.batch([0])[1].item()) == (["b"], ["apple", "pear"], 2)


@pytest.mark.parametrize(
    ("place", "listing"),
    [
        ("ImageSets/Main/s.txt", "b.jpg\na.JPG"),
        ("ImageSets/s.txt", "b.xml\na"),
        ("s.txt", "JPEGImages/b.jpeg Annotations/b.xml\n./JPEGImages/a.jpg ./Annotations/a.xml"),
        ("s.txt", "/old/set/JPEGImages/b.jpg\nC:\\set\\JPEGImages\\a.jpg"),
        ("Annotations/s.txt", "b 1 1 1\na 2 1 1"),
    ],
)
def test_list_files(tmp_path, place, listing):
    make(tmp_path, *(f"Annotations/{name}.xml" for name in "abc"))
    write(tmp_path / place, listing)
    assert gpubox.load(tmp_path, split="s").ids == ["b", "a"]


def test_links_that_lead_in_a_circle(tmp_path):
    (make(tmp_path, "set/a.xml") / "set/back").symlink_to(tmp_path)
    assert voc.load(tmp_path).ids == ["a"]


def test_a_size_that_the_picture_contradicts(tmp_path):
    Image.new("L", (200, 150)).save(tmp_path / "a.png")
    data = voc.load(write(tmp_path / "a.xml", xml(obj(), size=(800, 600))))
    (finding,) = data.check_image_sizes()
    assert finding.detail == "the image is 200 x 150, but its annotation says 800 x 600"
    with pytest.raises(AnnotationError, match=r"200 x 150.*100 x 50, which its boxes do not fit"):
        voc.load(write(tmp_path / "a.xml", xml(obj(box=(1, 1, 180, 140)))))
    assert voc.load(write(tmp_path / "a.xml", xml(obj(box=(1, 1, 280, 140))))).report.clipped


def test_a_rotated_box_gives_its_hull(tmp_path):
    turn = (
        "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    )
    data = voc.load(write(tmp_path / "a.xml", xml(obj(box=(21, 11, 41, 51), extra=turn))))
    assert_allclose(data.batch([0])[0], [[[0.1, 0.4, 0.5, 0.8]]])


def test_corners_in_0_to_1(tmp_path):
    with pytest.raises(AnnotationError, match="look normalized"):
        voc.load(write(tmp_path / "a.xml", xml(obj(box=(0.1, 0.2, 0.6, 1)))))
