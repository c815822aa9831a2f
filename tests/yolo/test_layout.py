import pytest
from PIL import Image

import gpubox
from gpubox import AnnotationError, AnnotationWarning, yolo
from tests.voc.files import write

pytestmark = pytest.mark.filterwarnings("error")

ROW = "1 0.3 0.6 0.4 0.4\n"
NAMES = "names: [cat, dog]\n"


def make(root, pattern, **texts):
    """Images `a` and `b` for training, of which `b` has no label file, and `c` for validation."""
    for split, name in (("train", "a"), ("train", "b"), ("val", "c")):
        labels, images = (root / pattern.format(k, split) for k in ("labels", "images"))
        if name != "b":
            write(labels / f"{name}.txt", ROW)
        Image.new("L", (100, 50)).save(write(images / f"{name}.png", b""))
    for name, text in texts.items():
        write(root / name.replace("_", "."), text)
    return root


@pytest.mark.parametrize(
    ("pattern", "texts"),
    [
        ("{}/{}", {"data_yaml": NAMES + "path: .\ntrain: images/train\nval: [images/val]\ntest:"}),
        ("{}/{}", {"data_yaml": NAMES + "path: /gone/x\ntrain: images/train\nval: images/val"}),
        ("{}/{}", {"d_yml": NAMES + "train: C:\\x\\images\\train\nval: /gone/images/val/"}),
        ("{1}/{0}", {"data_yaml": NAMES + "train: ../train/images\nval: ../val/images"}),
        ("{1}/{0}", {"data_yaml": "names: {1: dog, 0: cat}", "hyp_yaml": "lr: [0.1"}),
        ("{}/{}", {"classes_txt": "\ufeffcat\r\ndog\r\n\r\n", "README_txt": "1 2 3"}),
        ("{1}", {"obj_names": "cat\ndog", "notes2_txt": "to do"}),
        (
            "{}/set_{}",
            {
                "data_yaml": NAMES + "train: t.txt\nval: v.txt",
                "t_txt": "./images/set_train/a.png\n./images/set_train/b.png",
                "v_txt": "D:\\old\\images\\set_val\\c.png",
            },
        ),
        (
            "obj_data",
            {"obj_names": "cat\ndog", "train_txt": "x/obj_data/a.png\nb.png", "valid_txt": "c.png"},
        ),
    ],
)
def test_usual_layouts(tmp_path, pattern, texts):
    root = make(tmp_path / "set", pattern, **texts)
    data = gpubox.load(root)
    assert (data.ids, data.class_names) == (["a", "b", "c"], ["cat", "dog"])
    assert data.batch(range(3))[1].tolist() == [[2], [0], [2]]
    assert [data.image_path(k).name for k in range(3)] == ["a.png", "b.png", "c.png"]
    assert data.image_shapes.tolist() == [[50, 100]] * 3
    assert yolo.load(root, split="train").ids == ["a", "b"]
    assert yolo.load(root, split="val").ids == ["c"]
    with pytest.raises(FileNotFoundError, match=r"no split 'other'.*'train'"):
        yolo.load(root, split="other")


def test_any_part_finds_the_names(tmp_path):
    make(tmp_path, "{1}/{0}", data_yaml=NAMES + "train: train/images\nval: val/images")
    for part, ids in (("val", "c"), ("train/labels", "ab"), ("train/labels/a.txt", "a")):
        data = gpubox.load(tmp_path / part)
        assert (data.ids, data.class_names) == (list(ids), ["cat", "dog"])


def test_a_yaml_file_away_from_its_dataset(tmp_path):
    make(tmp_path / "sets/pets", "{}/{}")
    config = NAMES + "path: ../sets/pets\ntrain: images/train\nval: images/val"
    path = write(tmp_path / "cfg/pets.yaml", config)
    assert gpubox.load(path).ids == ["a", "b", "c"]
    assert gpubox.load(path, split="val").image_path(0) == tmp_path / "sets/pets/images/val/c.png"


def test_what_is_left_out_is_reported(tmp_path):
    make(tmp_path, "{}/{}", data_yaml=NAMES + "train: images/train\ntest: images/test")
    write(tmp_path / "images/test/d.png", b"")
    with pytest.warns(AnnotationWarning, match="4 files left out"):
        data = yolo.load(tmp_path)
    assert data.ids == ["a", "b"]
    left = ["images/test", "labels/val/c.txt", "images/test/d.png", "images/val/c.png"]
    assert [finding.file for finding in data.report.unread] == left
    with pytest.raises(AnnotationError, match="no labels for 'images/test'"):
        yolo.load(tmp_path, split="test")


def test_a_listed_image_that_is_nowhere(tmp_path):
    make(tmp_path, "{}/{}", pick_txt="images/train/a.png\nimages/val/a.png")
    with pytest.raises(AnnotationError, match=r"images/val/a\.png: is listed in pick\.txt"):
        yolo.load(tmp_path, split="pick")


def test_labels_load_without_pictures_until_a_size_is_needed(tmp_path):
    data = yolo.load(write(tmp_path / "set/labels/a.txt", ROW).parent)
    assert (data.class_names, data.box_count) == (["0", "1"], 1)
    for needy in (lambda: data.image_shapes, lambda: data.batch([0], letterbox=(64, 64))):
        with pytest.raises(AnnotationError, match=r"needs the size of 'a'.*images="):
            needy()
    for name in "ab":
        Image.new("L", (100, 50)).save(write(tmp_path / f"store/{name}.png", b""))
    data = yolo.load(tmp_path / "set", images=tmp_path / "store")
    assert data.ids == ["a", "b"]
    assert data.objects([0]).boxes.round(9).tolist() == [[10, 20, 50, 40]]


def test_classes_name_numbers_or_choose_among_names(tmp_path):
    write(tmp_path / "a.txt", ROW)
    data = yolo.load(tmp_path, ["cat", "dog", "cow"])
    assert (data.batch([0])[1].tolist(), data.category_ids) == ([[2]], [0, 1, 2])
    write(tmp_path / "data.yaml", "names: [no, 007]")
    assert yolo.load(tmp_path).class_names == ["no", "007"]
    data = yolo.load(tmp_path, ["007"])
    assert (data.batch([0])[1].tolist(), data.category_ids) == ([[1]], [1])


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ({"a_yaml": NAMES, "b_yaml": "names: [dog]"}, r"a\.yaml' and .*b\.yaml'"),
        ({"classes_txt": "cat\n\ndog"}, "line 2 of .* is empty"),
        ({"a_yaml": "names: [cat"}, "broken YAML"),
        ({"a_yaml": "names: {cat: 0}"}, "`names` in"),
        ({"a_yaml": "a: &a [x, x]\nb: &b [*a, *a]\nnames: [*b, *b]"}, "`names` in"),
        ({"a_yaml": "names:\n" + "- " * 5000 + "x"}, "nested deeper"),
        ({"a_yaml": NAMES + "#" * 2**20}, "limit of 1 MiB"),
        ({"a_yaml": "names: [苹果]".encode("gbk")}, "encoding="),
        ({"a_yaml": "names: [__background__, dog]"}, "is no object"),
        ({"a_yaml": NAMES + "kpt_shape: 17"}, "kpt_shape"),
    ],
)
def test_bad_descriptions(tmp_path, texts, cause):
    with pytest.raises(AnnotationError, match=cause):
        yolo.load(make(tmp_path, "{}/{}", **texts))


def test_a_split_that_could_be_two_folders(tmp_path):
    make(tmp_path, "{1}/{0}")
    root = make(tmp_path / "set", "{1}/{0}", data_yaml=NAMES + "train: ../train/images")
    with pytest.raises(AnnotationError, match=r"could be .* or "):
        yolo.load(root)


def test_a_split_that_links_to_another(tmp_path):
    make(tmp_path, "{}/{}", data_yaml=NAMES + "train: images/train\ntest: images/test")
    for kind in ("images", "labels"):
        (tmp_path / kind / "test").symlink_to("train")
    assert yolo.load(tmp_path, split="test").ids == yolo.load(tmp_path, split="train").ids


@pytest.mark.parametrize("splits", ["", "train: images/train\nval: images/val"])
def test_a_split_reports_its_own_pictures_without_a_label_folder(tmp_path, splits):
    make(tmp_path, "{}/{}", data_yaml=NAMES + splits)
    write(tmp_path / "images/train/more/d.png", b"")
    with pytest.warns(AnnotationWarning):
        data = yolo.load(tmp_path, split="train")
    assert [finding.file for finding in data.report.unread] == ["images/train/more/d.png"]
    assert not yolo.load(tmp_path, split="val").report.unread


def test_nameless_classes_are_counted_in_every_split(tmp_path):
    write(make(tmp_path, "{}/{}") / "labels/val/c.txt", "0" + ROW[1:])
    assert gpubox.load(tmp_path, split="val").class_names == ["0", "1"]


@pytest.mark.parametrize(("classes", "label"), [(["plus", "minus", "1"], 2), (["1", "0"], 1)])
def test_given_names_choose_among_the_numbers_only_if_all_are_numbers(tmp_path, classes, label):
    assert yolo.load(make(tmp_path, "{}/{}"), classes).batch([0])[1].tolist() == [[label]]
