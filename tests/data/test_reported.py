"""Datasets with the traits that users have reported, and what else the public ones must give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpubox
from gpubox import AnnotationError

pytestmark = pytest.mark.filterwarnings("ignore::gpubox.AnnotationWarning")

CAT = [20, 10, 60, 40]


@pytest.fixture
def load(real_data):
    return lambda name, *args, **k: gpubox.load(real_data / "reported" / name, *args, **k)


@pytest.mark.parametrize(
    ("name", "images", "boxes", "findings"),
    [
        ("licence_plates", 3, [CAT] * 3, {}),
        ("yolo_track_id", 1, [CAT, [100, 10, 140, 40]], {}),
        ("picture_suffix_in_label", 1, [CAT], {}),
        ("cvat_labels_only", 2, [CAT], {}),
        ("obb_tile_overhang", 1, [[110, 10, 200, 60]], {"clipped": 1}),
        ("coco_ignore_flag", 1, [CAT], {}),
        ("categories_single_object", 1, [CAT], {}),
        ("imglab_bbox_object", 1, [CAT], {}),
        ("labelme_background", 1, [CAT], {}),
        ("negative_size", 1, [[100, 10, 140, 40]], {"dropped": 1}),
    ],
)
def test_boxes(load, name, images, boxes, findings):
    data = load(name)
    assert len(data) == images
    assert_allclose(data.all_boxes() * [200, 100, 200, 100], boxes, 1e-6)
    assert data.class_names[data.batch([0])[1][0, 0] - 1] in ("cat", "plate")
    assert {kind: len(found) for kind, found in data.report.findings().items() if found} == findings


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("glued_rows", r"(?s)1 bad file.*c\.txt: line 1: has 8 values.*a line of its own"),
        ("yolo_score_and_track_id", r"a\.txt: line 1: has 6 values.*extra columns"),
        ("empty_split", r"instances_train\.json.*empty"),
        ("one_null_category", r"(?s)1 bad file.*b\.jpg: annotation 2.*null.*category_id"),
        ("dota_labeltxt", r"(?s)30 50 ship 0.*VOC XML, COCO JSON, and YOLO"),
        ("labelme_json", r"keys are \['version', 'shapes'.*VOC XML, COCO JSON, and YOLO"),
    ],
)
def test_refusals(load, name, cause):
    with pytest.raises(AnnotationError, match=cause):
        load(name)


def test_what_else_each_must_give(load):
    assert load("empty_split", split="val").box_count == 1
    assert load("coco_ignore_flag").ignore_regions([0]).shape == (1, 1, 4)
    assert "width -40, height -30" in str(load("negative_size").report)
    assert load("picture_suffix_in_label").image_path(0).name == "a.jpg"
    data = load("one_null_category", on_error="skip")
    assert (len(data), len(data.report.bad_files)) == (1, 1)
    picture = load("detr_custom_train_pictures", split="train").image_path(0)
    assert picture.parts[-2:] == ("train2017", "a.jpg")


def test_two_categories_of_one_name(load):
    data = load("roboflow_same_name", ["cat"], split="train")
    boxes, labels = data.batch([0])
    found = gpubox.Detections(boxes, np.ones((1, 1)), labels, np.array([1]))
    assert [each["category_id"] for each in gpubox.coco.results(found, data, [0])] == [1]
    train = load("roboflow_same_name", split="train")
    valid = load("roboflow_same_name", train.class_names, split="valid")
    assert valid.batch([0])[1].tolist() == train.batch([0])[1].tolist() == [[2]]


def test_layouts(real_data):
    def load(name, **options):
        return gpubox.load(real_data / "layouts" / name, **options)

    assert load("size_zero_images_folder").image_shapes.tolist() == [[100, 200]]
    assert len(load("devkit_two_years")) == 2
    assert len(load("nested_partly").report.unread) == 3
    assert load("split_with_extension", split="train").ids == ["a", "b"]
    assert load("paddle_lists", split="train_list", on_error="skip").ids == ["2"]
    (finding,) = load("wrong_size").check_image_sizes()
    assert finding.detail == "the image is 200 x 150, but its annotation says 800 x 600"
