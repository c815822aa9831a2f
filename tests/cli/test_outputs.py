"""No command replaces or shadows a file of the dataset."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.voc.files import obj, write, xml

DRAWING = ["show sample/Annotations/stop.xml -o", "inspect sample --split val --plot"]


@pytest.fixture
def refused(cli, tmp_path):
    """Runs a command that must fail and leave every file as it was."""

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def run(command, *arguments):
        before = contents()
        err = cli(*command.split(), *arguments, status=1).err
        assert contents() == before
        return err

    return run


@pytest.mark.parametrize("command", DRAWING)
@pytest.mark.parametrize(
    "output",
    [
        "JPEGImages/stop.jpg",
        "JPEGImages/street.jpg",
        "JPEGImages/street.png",
        "Annotations/stop.png",
    ],
)
def test_images_are_neither_replaced_nor_shadowed(refused, sample, command, output):
    assert "an image of the dataset" in refused(command, sample / output)


@pytest.mark.parametrize("command", [*DRAWING, "encode sample -o"])
@pytest.mark.parametrize(
    "target",
    [
        "Annotations/stop.xml",
        "JPEGImages/street.jpg",
        "JPEGImages/stop.png",
        "ImageSets/Main/val.txt",
    ],
)
def test_through_a_link(refused, sample, command, target):
    link = Path("out.npz" if "encode" in command else "out.png")
    link.symlink_to(sample / target)
    assert "the output 'out." in refused(command, link)


def test_through_a_linked_folder(refused, sample):
    Path("plots").symlink_to(sample / "JPEGImages")
    assert "an image of the dataset" in refused(DRAWING[0], "plots/stop.png")


def test_an_image_that_the_dataset_links_to(refused, sample):
    shutil.move(sample / "JPEGImages/street.jpg", "stored.jpg")
    (sample / "JPEGImages/street.jpg").symlink_to(Path("stored.jpg").absolute())
    assert "an image of the dataset" in refused(DRAWING[0], "stored.jpg")


@pytest.mark.parametrize("output", ["x.png", "X.jpg", "y.png", "photo.png"])
def test_images_beside_their_annotations(refused, output):
    write(Path("x.xml"), xml(obj(), filename="photo"))
    write(Path("y.xml"), xml(obj()))
    Image.new("RGB", (100, 50)).save("x.JPG")
    assert "an image of the dataset" in refused("show x.xml -o", output)


def test_inputs_that_link_to_the_output(refused, sample):
    with Path("t.npz").open("wb") as file:
        np.save(file, [[0, 0, 1, 1]])
    Path("anchors.npy").symlink_to("t.npz")
    assert "also an input" in refused("encode sample -o t.npz --anchors anchors.npy")
    shutil.move(sample / "Annotations/stop.xml", "t.npz")
    (sample / "Annotations/stop.xml").symlink_to(Path("t.npz").absolute())
    assert "also an input" in refused("encode sample -o t.npz")


@pytest.mark.parametrize("output", ["out.png", "out.jpg", "x.svg"])
def test_a_drawing_replaces_an_earlier_one(cli, output):
    write(Path("x.xml"), xml(obj()))
    cli("show", "x.xml", "-o", output)
    before = Path(output).read_bytes()
    cli("show", "x.xml", "-o", output, "--anchors", "ssdlite320")
    assert Path(output).read_bytes() != before
