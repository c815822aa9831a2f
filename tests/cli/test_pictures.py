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
from gpubox.cli._fit import Outcome
from tests.voc.files import obj, write, xml


def pixels_of(path, colour):
    """Which pixels have the colour, leaving out the legend."""
    picture = np.asarray(Image.open(path).convert("RGB"), float)[:-50] / 255
    return np.abs(picture - to_rgb(colour)).max(axis=2) < 0.1


def test_show_tells_threshold_and_forced_anchors_apart(cli, sample):
    path = sample / "Annotations/street.xml"
    result = cli("show", path, "-o", "out.png")
    boxes, _ = gpubox.voc.load(path).batch([0])
    over = (gpubox.box_iou(boxes[0], gpubox.anchors.ssd300()) > 0.5).any(axis=0).sum()
    assert f"3 boxes, {over} threshold anchors, 1 forced" in result.out
    assert not result.err
    assert pixels_of("out.png", COLOURS[Outcome.FORCED_ONLY]).sum() > 50

    cli("show", path, "-o", "out.png", "--force", "none")
    assert not pixels_of("out.png", COLOURS[Outcome.FORCED_ONLY]).any()
    assert pixels_of("out.png", COLOURS[Outcome.UNMATCHED]).sum() > 50


def test_show_without_an_image_and_with_odd_names(cli):
    path = write(Path("a.xml"), xml(obj(r"$\nocommand$"), obj("C&A")))
    assert "blank canvas" in cli("show", path, "-o", "out.svg").err
    texts = re.findall("<!-- (.*) -->", Path("out.svg").read_text(encoding="utf-8"))
    assert {r"$\nocommand$", "C&amp;A"} <= set(texts)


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


def test_show_wants_one_file(cli, sample):
    assert "is a folder" in cli("show", sample, "-o", "out.png", status=1).err


def test_without_matplotlib(cli, sample, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "'plot' extra" in cli("inspect", sample, "--plot", "fit.png", status=1).err
    assert "Read 4 images" in cli("inspect", sample).out
