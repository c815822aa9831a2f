import re
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib import font_manager, get_data_path
from matplotlib.colors import to_rgb
from PIL import Image

import gpubox
from gpubox.cli._figures import COLOURS, Lettering
from gpubox.cli._matching import Outcome
from gpubox.cli._show_plot import PALETTE
from tests.voc.files import obj, write, xml


def pixels_of(path, colour):
    """Which pixels have the colour, leaving out the legend."""
    picture = np.asarray(Image.open(path).convert("RGB"), float)[:-50] / 255
    return np.abs(picture - to_rgb(colour)).max(axis=2) < 0.1


def test_show_gives_a_box_and_its_anchors_one_colour(cli, sample):
    path = sample / "Annotations/street.xml"
    result = cli("show", path, "-o", "out.png")
    boxes, _ = gpubox.voc.load(path).batch([0])
    over = (gpubox.box_iou(boxes[0], gpubox.anchors.ssd300()) > 0.5).any(axis=0).sum()
    assert f"3 boxes, {over} threshold anchors, 1 forced" in result.out
    assert not result.err
    assert all(pixels_of("out.png", colour).sum() > 100 for colour in PALETTE[:3])

    cli("show", write(Path("a.xml"), path.read_bytes()), "-o", "one.png", "--box", 2)
    first, second, third = [pixels_of("one.png", colour).sum() for colour in PALETTE[:3]]
    assert (first, third) == (0, 0)
    assert second > 500


def test_show_marks_forced_anchors_and_unmatched_boxes(cli, sample):
    for force, counts in (("bipartite", (0, 1)), ("none", (1, 0))):
        cli("show", sample, "--image", "street", "-o", "out.svg", "--force", force)
        texts = re.findall("<!-- (.*) -->", Path("out.svg").read_text(encoding="utf-8"))
        assert {f"unmatched boxes: {counts[0]}", f"forced anchors: {counts[1]}"} <= set(texts)


def test_show_without_an_image_and_with_odd_names(cli):
    path = write(Path("a.xml"), xml(obj(r"$\nocommand$"), obj("C&A")))
    assert "blank canvas" in cli("show", path, "-o", "out.svg").err
    texts = re.findall("<!-- (.*) -->", Path("out.svg").read_text(encoding="utf-8"))
    assert {r"1 $\nocommand$", "2 C&amp;A"} <= set(texts)


@pytest.mark.parametrize(("size", "red_side"), [((50, 100), "top"), ((100, 50), "left")])
def test_show_turns_a_photo_as_its_annotation_does(cli, size, red_side):
    photo, exif = Image.new("RGB", (100, 50), "gray"), Image.Exif()
    photo.paste("red", (0, 0, 20, 50))
    exif[0x0112] = 6  # a quarter turn clockwise
    photo.save("a.jpg", exif=exif)
    assert not cli("show", write(Path("a.xml"), xml(size=size)), "-o", "out.png").err
    rows, columns = pixels_of("out.png", "red").nonzero()
    assert ("top" if np.ptp(columns) > np.ptp(rows) else "left") == red_side


def test_show_warns_of_a_resized_image(cli):
    Image.new("I;16", (40, 20)).save("a.png")
    err = cli("show", write(Path("a.xml"), xml(obj())), "-o", "out.png").err
    assert "the image is 40 x 20, but its annotation says 100 x 50" in err


def test_lettering_finds_a_font_or_spells_the_character_out(monkeypatch):
    stix = Path(get_data_path()) / "fonts/ttf/STIXGeneral.ttf"
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [__file__, str(stix)])
    script_a = "\N{MATHEMATICAL SCRIPT CAPITAL A}"  # in STIX, but not in the default font
    with pytest.warns(UserWarning, match="no installed font has '梨'"):
        lettering = Lettering([f"{script_a}梨", "é\n"])
    assert lettering.families == ["DejaVu Sans", "STIXGeneral"]
    assert lettering(f"{script_a}梨é\n") == f"{script_a}<U+68A8>é\\n"


def test_plot(cli, sample):
    assert not cli("inspect", sample, "--plot", "fit.png").err
    for outcome in (Outcome.OVER_THRESHOLD, Outcome.FORCED_ONLY):
        assert pixels_of("fit.png", COLOURS[outcome]).sum() > 500


def test_plot_gives_sizes_in_input_pixels(cli, sample):
    cli("inspect", sample, "--plot", "fit.svg", "--anchors", "ssd512")
    texts = re.findall("<!-- (.*) -->", Path("fit.svg").read_text(encoding="utf-8"))
    assert {"width, in input pixels", "32", "512"} <= set(texts)


def test_show_chooses_an_image_and_a_box(cli, sample):
    command = ["show", sample, "-o", "out.png"]
    assert "Drew harbour; choose among 4 images" in cli(*command).out
    assert "as in --image harbour" in cli(*command, "--image", "moon", status=1).err
    assert "'street' has 3 boxes" in cli(*command, "--image", "street", "--box", 4, status=1).err


def test_without_matplotlib(cli, sample, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "'plot' extra" in cli("inspect", sample, "--plot", "fit.png", status=1).err
    assert "Read 4 images" in cli("inspect", sample).out
