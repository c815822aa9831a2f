"""Public datasets of every format, and their layouts, from their top folders."""

import pytest

import gpubox

pytestmark = pytest.mark.filterwarnings("ignore::gpubox.AnnotationWarning")


@pytest.mark.parametrize(
    ("path", "split", "images", "boxes"),
    [
        ("coco/coco2017", None, 80, 815 - 11),
        ("coco/roboflow_chess", None, 4, 42),
        ("coco/roboflow_string_bbox", None, 4, 4),
        ("coco/taco/annotations.json", None, 4, 19),
        ("coco/taco", "unofficial", 3, 25),
        ("coco/no_iscrowd", None, 3, 9),
        ("yolo/roboflow", None, 6, 15),
        ("yolo/roboflow", "val", 2, 4),
        ("yolo/darknet_cvat", None, 4, 14),
        ("yolo/darknet_cvat/obj.data", "train", 4, 14),
        ("yolo/segments", None, 2, 3),
        ("yolo/classes_among_labels", None, 2, 8),
        ("yolo/crlf", None, 7, 25),
        ("layouts/size_zero_images_folder", None, 1, 1),
        ("layouts/oxford_pets", None, 1, 1),
        ("layouts/ilsvrc", None, 1, 2),
        ("layouts/roboflow_splits", None, 3, 2),
        ("layouts/roboflow_splits", "train", 2, 2),
        ("layouts/devkit_two_years", "trainval", 2, 2),
        ("layouts/nested_partly", None, 1, 1),
        ("layouts/split_with_extension", "train", 2, 2),
        ("layouts/declared_gb2312", None, 2, 2),
        ("layouts/cvat_rotated", None, 1, 1),
    ],
)
def test_counts(real_data, path, split, images, boxes):
    data = gpubox.load(real_data / path, split=split)
    assert (len(data), data.box_count) == (images, boxes)


@pytest.mark.parametrize(
    ("path", "split", "cause"),
    [
        ("coco/taco", None, r"annotations\.json.*annotations_unofficial\.json"),
        ("yolo/sixth_column", None, "score"),
        ("yolo/pixels", None, "in pixels"),
        ("layouts/paddle_lists", "train_list", r"(?s)1 bad file.*4\.xml: No such file"),
        ("layouts/normalised", None, "look normalized"),
        ("layouts/quadrilateral", None, "four corners"),
        ("layouts/ampersand", None, r"(?s)bare &.*bare &"),
    ],
)
def test_refusals(real_data, path, split, cause):
    with pytest.raises(gpubox.AnnotationError, match=cause):
        gpubox.load(real_data / path, split=split)


@pytest.mark.parametrize("path", ["layouts/kaggle_images", "layouts/oxford_pets", "yolo/roboflow"])
def test_pictures(real_data, path):
    data = gpubox.load(real_data / path)
    assert [data.image_path(index).stem for index in range(len(data))] == data.ids
