"""The input checks on a GPU: when they synchronize, and how a fault that comes late is told."""

import gc

import numpy as np
import pytest

import gpubox
from gpubox._arrays import gpu
from tests.support.point_rules import RULES, scene_for
from tests.support.processes import run_python

from .emulator import runtime

POINTS = gpubox.anchors.points((64, 96), scale=4, pixels=True)
SCENE = scene_for(np.random.default_rng(0), POINTS, 5)
SCENE.boxes[:, 2:4] = [[8, 8, 40, 40], [50, 20, 90, 60]]
UNIT = np.float32([96, 64, 96, 64])
ASSIGNERS = {
    "max-IoU": (lambda: gpubox.Assigner(POINTS), SCENE[:2]),
    **{
        name: (lambda rule=rule: rule.kind(POINTS), (*SCENE[:2], *rule.predictions(SCENE)))
        for name, rule in RULES.items()
    },
    "Hungarian": (
        gpubox.HungarianAssigner,
        (SCENE.boxes / UNIT, SCENE.labels, SCENE.predicted / UNIT, SCENE.scores),
    ),
}
each_assigner = pytest.mark.parametrize("name", ASSIGNERS)


def changed(arrays, argument, place, value):
    arrays = [x.copy() for x in arrays]
    arrays[argument][place] = value
    return arrays


def call(cupy, assign, arrays, **options):
    return assign(*map(cupy.asarray, arrays), **{k: cupy.asarray(x) for k, x in options.items()})


@each_assigner
def test_only_the_first_call_on_each_gpu_synchronizes(emulated, name):
    build, arrays = ASSIGNERS[name]
    assign = build()
    for device, waits in (0, 1), (0, 0), (1, 1), (1, 0), (0, 0):
        with emulated.cuda.Device(device):
            given = list(map(emulated.asarray, arrays))
        emulated.record.clear()
        assign(*given)
        assert emulated.record.waits == waits
        assert waits or not emulated.record.uploads


@each_assigner
def test_the_first_call_raises_its_own_fault_until_one_passes(cupy, name):
    build, arrays = ASSIGNERS[name]
    assign = build()
    for _ in range(2):
        with pytest.raises(ValueError, match=r"image 1, row 3, \(.*0 is background$"):
            call(cupy, assign, changed(arrays, 1, (1, 3), 0))


@each_assigner
@pytest.mark.parametrize("captured", [False, True])
def test_a_later_call_raises_the_first_fault_once(emulated, name, captured):
    build, arrays = ASSIGNERS[name]
    call(emulated, assign := build(), arrays)
    bad = changed(changed(arrays, 1, (1, 3), 0), 1, (1, 2), 0)
    bad = list(map(emulated.asarray, bad))
    with runtime.capture() if captured else emulated.cuda.Device(0):
        assign(*bad)
    with pytest.raises(ValueError, match=r"image 1, row 2 needs a label.*from an earlier call"):
        call(emulated, assign, changed(arrays, 0, (0, 2), np.nan))
    call(emulated, assign, arrays)
    call(emulated, assign, arrays)


def test_a_replayed_fault_does_not_replace_the_first(emulated, monkeypatch):
    build, arrays = ASSIGNERS["max-IoU"]
    call(emulated, assign := build(), arrays)
    with monkeypatch.context() as patch:  # A graph runs no Python between its replays.
        patch.setattr("gpubox._dispatch.checks._watch.Watch.collect", lambda _: None)
        call(emulated, assign, changed(arrays, 1, (0, 3), 0))
        call(emulated, assign, changed(arrays, 0, (1, 2), np.nan))
    with pytest.raises(ValueError, match="image 0, row 3 needs a label"):
        assign(*arrays)  # On the host too.


FAR = np.float64([5e5, 5.4e6, 5e5 + 0.2, 5.4e6 + 0.2])
SOUND = ASSIGNERS["task-aligned"][1]
WIDE = [SOUND[0].astype("f8"), *SOUND[1:]]
LAYERS = [
    *ASSIGNERS["Hungarian"][1][:2],
    *(np.stack([x] * 3) for x in ASSIGNERS["Hungarian"][1][2:]),
]


@pytest.mark.parametrize(
    ("name", "arrays", "options", "cause"),
    [
        (
            "task-aligned",
            changed(SOUND, 0, (1, 2), [9, 9, 1, 1]),
            {},
            "boxes: image 1, row 2.*xyxy",
        ),
        ("task-aligned", changed(WIDE, 0, (1, 2), FAR), {}, "image 1, row 2.*precision of float32"),
        ("task-aligned", changed(SOUND, 1, (1, 2), 2**32 + 1), {}, "image 1, row 2.*whole number"),
        ("task-aligned", changed(SOUND, 1, (0, 3), 4), {}, "labels: image 0, row 3.*no column"),
        ("task-aligned", [SOUND[0] / 96, *SOUND[1:]], {}, "boxes: image 0.*units differ"),
        ("task-aligned", [*SOUND[:2], SOUND[2] / 96, SOUND[3]], {}, "predicted.*units differ"),
        ("task-aligned", changed(SOUND, 3, 1, 7), {}, r"scores: image 1, point \d+.*from_logits"),
        ("Hungarian", changed(LAYERS, 3, (2, 1, 40), 7), {}, "layer 2, image 1, query 40"),
        ("FCOS", SOUND[:2], {"valid_size": [[64, 96], [96, 64]]}, "valid_size: image 1.*swapped"),
        ("max-IoU", SOUND[:2], {"valid_size": [[64, 0], [64, 96]]}, "valid_size: image 0.*above 0"),
        (
            "ATSS",
            SOUND[:2],
            {"ignore_regions": [[[0, 0, 9, 9]], [[0, 0, 9, np.inf]]]},
            "regions: image 1",
        ),
    ],
)
def test_each_kind_of_fault_is_named_at_once_or_later(cupy, name, arrays, options, cause):
    build, sound = ASSIGNERS[name]
    with pytest.raises(ValueError, match=cause):
        call(cupy, assign := build(), arrays, **options)
    call(cupy, assign, sound)
    call(cupy, assign, arrays, **options)
    cupy.cuda.get_current_stream().synchronize()
    with pytest.raises(ValueError, match=f"{cause}.*earlier call"):
        call(cupy, assign, sound)


def test_a_warning_comes_late_too_and_hides_no_error(emulated):
    build, arrays = ASSIGNERS["max-IoU"]
    call(emulated, assign := build(), arrays)
    call(emulated, assign, changed(arrays, 0, (1, 3), [900, 900, 950, 950]))
    with pytest.warns(UserWarning, match="image 1, row 3 lies outside.*earlier call") as caught:
        call(emulated, assign, changed(arrays, 1, (0, 2), 0))
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="image 0, row 2"):
        call(emulated, assign, arrays)


@each_assigner
def test_a_fault_that_no_call_collects_is_told_when_the_assigner_is_dropped(cupy, name):
    build, arrays = ASSIGNERS[name]
    call(cupy, assign := build(), arrays)
    call(cupy, assign, changed(arrays, 1, (1, 3), 0))
    gc.disable()  # It must not take a collection.
    try:
        with pytest.warns(UserWarning, match="image 1, row 3 needs a label.*earlier call"):
            del assign
    finally:
        gc.enable()


def test_or_at_exit():
    output = run_python("""
        import sys, gpubox
        from tests.cuda.devices import any_gpu

        sys.stderr, device = sys.stdout, any_gpu()
        cupy, assign = device.__enter__(), gpubox.Assigner([[0, 0, 1, 1]])
        for label in 1, 0:
            assign(cupy.asarray([[0, 0, 0.5, 1]]), cupy.asarray([label]))
        print("the end")
    """)
    assert "image 0, row 0 needs a label" in output.partition("the end")[2]


FUNCTIONS = {
    "proposals": lambda b, n, p, s: gpubox.match_proposals(p, b, n),
    "detect": lambda b, n, p, s: gpubox.detect(p, s, background=False, clip=(64, 96)),
    "detect, host anchors": lambda b, n, p, s: gpubox.detect(p / 99, s, POINTS, background=False),
    "detect, GPU anchors": lambda b, n, p, s: gpubox.detect(p / 99, s, p[0], background=False),
    "nms": lambda b, n, p, s: gpubox.nms(p[0], s[0, :, 0], 0.5),
    "ssd_bboxes_encode": lambda b, n, p, s: gpubox.ssd_bboxes_encode(
        gpu.cupy().concatenate([b, n[..., None]], -1), POINTS
    ),
}
UPRIGHT = *SCENE[:2], np.stack([POINTS.boxes] * 2), SCENE.scores


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_synchronizes_once_and_downloads_no_box(emulated, monkeypatch, name):
    arrays, sizes, download = list(map(emulated.asarray, UPRIGHT)), [], runtime.copy_to_host_async
    monkeypatch.setattr(
        runtime, "copy_to_host_async", lambda out, x: sizes.append(x.size) or download(out, x)
    )
    for _ in range(2):
        emulated.record.clear()
        FUNCTIONS[name](*arrays)
        assert emulated.record.waits == 1
    assert set(sizes) <= {1}


def test_a_captured_function_reports_as_an_assigner_does(emulated):
    sound, bad = (list(map(emulated.asarray, x)) for x in (UPRIGHT, changed(UPRIGHT, 1, (1, 3), 0)))
    FUNCTIONS["proposals"](*sound)
    with runtime.capture():
        FUNCTIONS["proposals"](*bad)
    with pytest.raises(ValueError, match=r"image 1, row 3.*earlier call"):
        FUNCTIONS["proposals"](*sound)


def test_the_main_job_synchronizes_only_in_its_first_step(cupy, monkeypatch):
    data = gpubox.voc.load("examples/sample")
    assign, rng = gpubox.Assigner(gpubox.anchors.ssd300()), np.random.default_rng(0)
    waits, finish = [], gpu.finish_work
    monkeypatch.setattr(gpu, "finish_work", lambda: waits.append(finish()))

    def step(boxes, labels, logits, offsets):
        targets = assign(boxes, labels)
        keep = gpubox.hard_negative_mining(logits[..., 0], targets.labels)
        return keep, gpubox.multibox_loss(logits, offsets, targets)

    for images in [0, 1], [2, 3]:
        outputs = (rng.normal(size=(2, 8732, width)).astype("f4") for width in (21, 4))
        arrays = *data.batch(images), *outputs
        (keep, loss), expected = step(*map(cupy.asarray, arrays)), step(*arrays)
        assert len(waits) == 1
        assert (keep.get() == expected[0]).all()
        assert float(loss) == pytest.approx(expected[1], rel=1e-5)
