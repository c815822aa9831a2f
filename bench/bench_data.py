"""The VOC reader and the commands, on files that the benchmark writes itself."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import xmltodict

import gpubox
from gpubox import voc

CHECKOUT = Path(__file__).parents[1]
FILES = 2_000

# The tags and indentation of VOC2012, since parsing costs by the tag.
ANNOTATION = """<annotation>
\t<folder>VOC2012</folder>
\t<filename>{stem}.jpg</filename>
\t<source>
\t\t<database>Synthetic</database>
\t\t<annotation>Synthetic</annotation>
\t\t<image>none</image>
\t</source>
\t<size>
\t\t<width>500</width>
\t\t<height>375</height>
\t\t<depth>3</depth>
\t</size>
\t<segmented>0</segmented>
{objects}</annotation>
"""
OBJECT = """\t<object>
\t\t<name>{}</name>
\t\t<pose>Unspecified</pose>
\t\t<truncated>0</truncated>
\t\t<difficult>0</difficult>
\t\t<bndbox>
\t\t\t<xmin>{}</xmin>
\t\t\t<ymin>{}</ymin>
\t\t\t<xmax>{}</xmax>
\t\t\t<ymax>{}</ymax>
\t\t</bndbox>
\t</object>
"""

# Runs in a fresh process, and leaves out its start-up by working on the sample first.
MEASURE = """
import json, resource, sys, time
import gpubox, gpubox.cli
work = lambda path: {work}
work("examples/sample")
start = time.perf_counter()
work(sys.argv[1])
seconds = time.perf_counter() - start
{peak}
print(json.dumps([seconds, peak_mb]))
"""
# On Linux, ru_maxrss starts from the parent's peak, which here may hold several frameworks.
PEAK = (
    "peak_mb = int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) * 1024 / 1e6"
    if sys.platform == "linux"
    else "peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6"
)


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    """Writes a folder of files with about three objects each, once for each size."""

    @cache
    def write(count):
        folder = tmp_path_factory.mktemp("annotations")
        rng = np.random.default_rng(0)
        for index in range(count):
            names = rng.choice(list(voc.VOC_LABELS), rng.geometric(1 / 3))
            sides = rng.beta(1.1, 1.8, (len(names), 2)) * (490, 365) + 8
            corners = 1 + rng.random(sides.shape) * ((499, 374) - sides)
            boxes = np.hstack([corners, corners + sides]).astype(int).tolist()
            objects = "".join(OBJECT.format(n, *box) for n, box in zip(names, boxes, strict=True))
            stem = f"{index:06}"
            (folder / f"{stem}.xml").write_text(ANNOTATION.format(stem=stem, objects=objects))
        return folder

    return write


@pytest.fixture(scope="module")
def data(folder_of):
    return voc.load(folder_of(FILES))


def name_row(benchmark, group, contender="gpubox"):
    benchmark.group = group
    benchmark.extra_info["contender"] = contender


def parse_bare(paths):
    for path in paths:
        xmltodict.parse(path.read_bytes())


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=CHECKOUT, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("contender", ["gpubox", "xmltodict.parse"])
def test_load(benchmark, folder_of, data, contender):
    name_row(benchmark, f"voc.load, {FILES:,} files", contender)
    folder = folder_of(FILES)
    paths = sorted(folder.iterdir())
    assert data.box_count == sum(path.read_text().count("<object>") for path in paths)
    work = (voc.load, folder) if contender == "gpubox" else (parse_bare, paths)
    benchmark(*work)


@pytest.mark.parametrize("contender", ["gpubox", "xmltodict.parse"])
def test_parse_voc_annotation(benchmark, folder_of, contender):
    name_row(benchmark, "parse_voc_annotation, 1 file of 3 objects", contender)
    paths = sorted(folder_of(FILES).iterdir())
    path = next(path for path in paths if path.read_text().count("<object>") == 3)
    assert len(voc.parse_voc_annotation(path)["objects"]) == 3
    work = (voc.parse_voc_annotation, path) if contender == "gpubox" else (parse_bare, [path])
    benchmark(*work)


def test_batch(benchmark, data):
    name_row(benchmark, "data.batch, 32 images")
    indices = np.random.default_rng(0).permutation(FILES)[:32]
    assert data.batch(indices)[1][:, 0].all()
    benchmark(data.batch, indices)


def test_average_precision(benchmark, data):
    name_row(benchmark, f"voc.average_precision, {FILES:,} images x 200 detections")
    rng = np.random.default_rng(0)
    images = range(FILES)
    true_boxes, true_labels = data.batch(images)
    # Every true box is found, with a better score than any of the random boxes around it.
    boxes = np.sort(rng.random((FILES, 200, 2, 2), np.float32), axis=2).reshape(FILES, 200, 4)
    scores = rng.random((FILES, 200), np.float32) / 2
    labels = rng.integers(1, 21, (FILES, 200), np.int32)
    real = true_labels.nonzero()
    boxes[real], labels[real] = true_boxes[real], true_labels[real]
    scores[real] += 0.5
    detections = gpubox.Detections(boxes, scores, labels, np.full(FILES, 200))
    assert voc.average_precision(detections, data, images).mean == 1
    benchmark(voc.average_precision, detections, data, images)


@pytest.mark.parametrize("contender", ["gpubox", "voc.load alone"])
@pytest.mark.parametrize("count", [20_000, pytest.param(200_000, marks=pytest.mark.huge)])
def test_encode(benchmark, folder_of, tmp_path, count, contender):
    """The time includes start-up; `seconds_after_start_up` does not."""
    name_row(benchmark, f"gpubox encode, {count:,} files", contender)
    output = tmp_path / "targets.npz"
    encode = f"gpubox.cli.main(['encode', path, '-o', {str(output)!r}])"
    work = encode if contender == "gpubox" else "print(gpubox.voc.load(path))"
    script, folder = MEASURE.format(work=work, peak=PEAK), folder_of(count)
    runs = []

    def run():
        out = python("-c", script, folder)
        assert f"{count:,} images" in out
        runs.append(json.loads(out.splitlines()[-1]))

    benchmark.pedantic(run, rounds=3 if count <= 20_000 else 1)
    seconds, peaks = np.transpose(runs)
    benchmark.extra_info.update(seconds_after_start_up=np.median(seconds), peak_mb=peaks.max())
    if contender == "gpubox":
        with np.load(output) as file:
            assert len(np.unique(file["image"])) == count


@pytest.mark.parametrize(
    ("row", "arguments", "expected"),
    [
        (f"inspect, {FILES:,} files", "inspect {folder}", f"{FILES:,} images"),
        ("inspect, 4 files", "inspect examples/sample", "4 images"),
        ("inspect, 20,000 files", "inspect {large}", "20,000 images"),
        ("encode, 4 files", "encode examples/sample -o {targets}", "4 images"),
        (f"inspect --plot, {FILES:,} files", "inspect {folder} --plot {picture}", "images"),
        ("show, 1 image", "show examples/sample/Annotations/street.xml -o {picture}", "3 boxes"),
        ("info", "info", "Backends"),
    ],
    ids=["inspect", "inspect few", "inspect many", "encode few", "plot", "show", "info"],
)
def test_command(benchmark, folder_of, tmp_path, row, arguments, expected):
    name_row(benchmark, f"gpubox {row}")
    places = {"folder": folder_of(FILES), "large": folder_of(20_000)}
    places |= {"picture": tmp_path / "out.png", "targets": tmp_path / "out.npz"}
    command = ["-m", "gpubox", *(word.format(**places) for word in arguments.split())]
    assert expected in python(*command)
    benchmark.pedantic(python, command, rounds=3)
