import json

import numpy as np
import pytest

from tests.voc.files import obj, write_root, xml


@pytest.fixture
def one_of_each(tmp_path):
    """A box that fills its anchor, a quarter of the other one, and a box that finds it taken."""
    np.save(tmp_path / "halves.npy", [[0, 0, 0.5, 1], [0.5, 0, 1, 1]])
    objects = obj("fits", (0, 0, 50, 50)), obj("few", (50, 0, 75, 25)), obj("few", (90, 0, 93, 2))
    write_root(tmp_path, a=xml(*objects), broken="")
    return tmp_path, "--anchors", "halves.npy", "--origin", "0"


def outcomes(tally):
    return tally["over_threshold"], tally["forced_only"], tally["unmatched"]


def test_json(cli, one_of_each):
    facts = json.loads(cli("inspect", *one_of_each, "--json").out)
    assert outcomes(facts["all"]) == (1, 1, 1)
    assert facts["all"]["median_best_iou"] == 0.25
    assert {c["name"]: outcomes(c) for c in facts["classes"]} == {
        "few": (0, 1, 1),
        "fits": (1, 0, 0),
    }
    by_size = {s["from"]: outcomes(s) for s in facts["sizes"] if s["boxes"]}
    assert by_size == {0.02: (0, 0, 1), 0.2: (0, 1, 0), 0.5: (1, 0, 0)}
    assert facts["report"]["bad_files"] == [
        {"file": "broken.xml", "object": None, "detail": "the file is empty"}
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--force none", (1, 0, 2)),
        ("--threshold 0.25", (1, 1, 1)),
        ("--threshold 0.25 --inclusive", (2, 0, 1)),
        ("--classes fits", (1, 0, 0)),
    ],
)
def test_options_change_the_fit(cli, one_of_each, options, expected):
    facts = json.loads(cli("inspect", *one_of_each, "--json", *options.split()).out)
    assert outcomes(facts["all"]) == expected


def test_summary(cli, one_of_each):
    lines = [" ".join(line.split()) for line in cli("inspect", *one_of_each).out.splitlines()]
    assert "broken.xml: the file is empty" in lines
    assert "fits 1 1 100% 0 0% 0 0% 1.00" in lines
    assert lines[-1].startswith("67% of the boxes are too small")


def test_no_boxes(cli, tmp_path):
    assert "no boxes" in cli("inspect", write_root(tmp_path, a=xml()), "--plot", "fit.png").out
    assert (tmp_path / "fit.png").exists()


def test_names_stay_text(cli, tmp_path):
    names = ["C&A", "$x$", "[red]", "苹果", "two\nlines\x9b31m"]
    write_root(tmp_path, a=xml(*map(obj, names)), **{"\x1b[2J": ""})
    out = cli("inspect", tmp_path).out
    assert all(name in out for name in [*names[:4], r"two\nlines\x9b31m", r"\x1b[2J.xml"])
    assert out.replace("\n", "").isprintable()
    widths = {line.split()[0]: len(line) for line in out.splitlines() if line}
    assert widths["苹果"] == widths["C&A"] - 2


def test_advice_names_options(cli, tmp_path):
    write_root(tmp_path, a=xml(obj(box=(0, 0, 9, 9))), b=xml(obj("苹果")).encode("gbk"))
    out = cli("inspect", tmp_path).out
    assert "--origin 0" in out
    assert "--encoding" in out
    assert "苹果" in cli("inspect", tmp_path, "--encoding", "gbk").out


def test_most_real_faces_are_too_small_for_ssd300(cli, real_data):
    facts = json.loads(cli("inspect", real_data / "widerface", "--json").out)
    assert facts["all"]["over_threshold"] < facts["all"]["boxes"] / 4
    assert "too small" in facts["verdict"]


def test_classes_that_the_files_lack_are_reported_not_refused(cli, sample):
    assert "14 objects skipped" in cli("inspect", sample, "--classes", "unicorn").out


@pytest.mark.parametrize("rule", ["atss", "fcos"])
def test_point_rules(cli, tmp_path, rule):
    write_root(tmp_path, a=xml(obj("large", (20, 10, 60, 40)), obj("tiny", (71, 6, 72, 7))))
    options = "--assigner", rule, "--image-shape", "100,200", "--origin", "0"
    for force, expected in ("nearest", (1, 1, 0)), ("none", (1, 0, 1)):
        facts = json.loads(cli("inspect", tmp_path, *options, "--force", force, "--json").out)
        assert outcomes(facts["all"]) == expected
    assert "by the rule" in cli("inspect", tmp_path, *options, "--plot", "fit.png").out
    assert "1 forced" in cli("show", tmp_path, *options, "-o", "shown.png").out
