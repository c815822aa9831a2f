"""Public datasets, as their authors and tools wrote them."""

from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gpubox
from gpubox import voc

pytestmark = pytest.mark.filterwarnings("ignore::gpubox.voc.AnnotationWarning")


@pytest.mark.parametrize(
    ("folder", "images", "boxes", "findings"),
    [
        ("voc2012", 1995, 5330, {}),
        ("bccd", 364, 4886, {"dropped": 2}),
        ("widerface", 646, 6979, {"clipped": 65, "dropped": 1}),
        ("deepforest", 4, 951, {}),
        ("odd/beyond", 3, 14, {"clipped": 3, "dropped": 1}),
        ("odd/chinese_names", 4, 9, {"clipped": 2}),
        ("odd/cvat_cctv", 5, 139, {"clipped": 2}),
        ("odd/entity_names", 2, 9, {}),
        ("odd/roboflow", 3, 12, {}),
        ("odd/vott_pothole", 3, 9, {"clipped": 2}),
        ("odd/negative_roost", 3, 15, {"bad_files": 1, "clipped": 1}),
        ("odd/no_size_urpc", 2, 5, {"bad_files": 3}),
        ("odd/swapped", 2, 0, {"bad_files": 2, "dropped": 1, "emptied": 1}),
    ],
)
def test_counts(real_data, folder, images, boxes, findings):
    data = gpubox.load(real_data / folder, on_error="skip")
    assert (len(data), data.box_count) == (images, boxes)
    assert {kind: len(found) for kind, found in data.report.findings().items() if found} == findings


@pytest.mark.parametrize(
    ("folder", "bad_files", "cause"),
    [
        ("size_zero", 2, "no image"),
        ("rolabelimg", 4, "<robndbox>"),
        ("labelme_polygon", 2, "<polygon>"),
        ("not_voc_cvat_native", 1, "<annotations>"),
        ("broken_files", 2, "empty"),
    ],
)
def test_unreadable_folders(real_data, folder, bad_files, cause):
    with pytest.raises(voc.AnnotationError, match=f"{bad_files} bad file") as caught:
        voc.load(real_data / "odd" / folder, on_error="skip")
    assert str(caught.value).count(cause) >= bad_files


def test_voc2012_agrees_with_another_parser(real_data):
    data = voc.load(real_data / "voc2012", difficult="ignore")
    assert len(data.report.difficult) == 631
    for index, stem in enumerate(data.ids):
        root = ElementTree.parse(real_data / f"voc2012/Annotations/{stem}.xml")
        size = [int(root.findtext(f"size/{side}")) for side in ("width", "height")]
        objects = root.findall("object[difficult='0']")
        tags = ("xmin", "ymin", "xmax", "ymax")
        corners = [float(o.findtext(f"bndbox/{tag}")) - 1 for o in objects for tag in tags]
        (boxes,), (labels,) = data.batch([index])
        assert_allclose(boxes, np.reshape(corners, (-1, 4)) / (size * 2), rtol=1e-6)
        assert labels.tolist() == [voc.VOC_LABELS[o.findtext("name")] for o in objects]


@pytest.mark.parametrize(("split", "images"), [("trainval", 292), ("test", 72)])
def test_bccd_splits_and_images(real_data, split, images):
    data = voc.load(real_data / "bccd", ["RBC", "WBC", "Platelets"], split=split)
    assert len(data) == images
    assert [data.image_path(index).stem for index in range(images)] == data.ids
