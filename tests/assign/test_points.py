"""The point rules on every backend, against the oracle."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from gpubox._arrays import dtype_named
from tests.oracles import core as oracle
from tests.oracles import points as oracle_points
from tests.support.point_rules import RULES, Scene, scene_for
from tests.support.strategies import generators, lattice_boxes, with_repeats_and_padding

pytestmark = pytest.mark.filterwarnings("ignore:.*outside all anchors")
each_rule = pytest.mark.parametrize("name", RULES)
each_dynamic_rule = pytest.mark.parametrize("name", ["task-aligned", "SimOTA"])
POINTS = gpubox.anchors.points((64, 96), scale=4, pixels=True)


def rows_of(points):
    """x, y and stride, as the oracle takes them."""
    strides = np.repeat(points.strides, np.prod(points.grids, 1) * points.per_cell)
    return np.column_stack([(points[:, :2] + points[:, 2:]) / 2, strides])


def assert_equals_the_oracle(name, points, scene, found, force, valid=None, **options):
    """`valid` is each image's mask of the points that take part."""
    rule = RULES[name]
    if name == "ATSS":
        options["scale"] = (points[0, 2] - points[0, 0]) / points.strides[0]
    for image, (boxes, labels) in enumerate(zip(scene.boxes, scene.labels, strict=True)):
        own = slice(None) if valid is None else valid[image]
        rows, outputs = rows_of(points)[own], [x[image, own] for x in rule.predictions(scene)]
        plain, quality = map(np.array, rule.oracle(rows, boxes, labels, *outputs, **options))
        matches = oracle_points.force_nearest(rows, boxes, labels, plain) if force else plain
        matches, found_quality = np.array(matches), found.quality[image, own]
        assert_array_equal(found.matches[image, own], matches)
        assert_allclose(found_quality[matches == plain], quality[matches == plain], atol=1e-4)
        assert (found_quality[matches != plain] > 0).all()
        assert_array_equal(found.labels[image, own], np.append(labels, 0)[matches])
        assert_array_equal(found.boxes[image, own], np.vstack([boxes, np.zeros(4)])[matches])


@each_rule
@settings(max_examples=1 + settings().max_examples // 2)
@given(
    rng=generators,
    shape=st.sampled_from([(64, 96), (128, 128), (8, 200), (20, 20)]),
    strides=st.sampled_from([(8, 16, 32), (4, 32), (16,)]),
    offset=st.sampled_from([0, 0.5]),
    count=st.sampled_from([0, 1, 3, 12, 40]),
    force=st.sampled_from(["nearest", None]),
    data=st.data(),
)
def test_equals_the_oracle(backend, name, rng, shape, strides, offset, count, force, data):
    options = data.draw(st.sampled_from(RULES[name].options))
    points = gpubox.anchors.points(shape, strides, offset=offset, scale=4, pixels=True)
    scene = scene_for(rng, points, count)
    found = RULES[name].run(points, scene, force=force, backend=backend, **options)
    assert [part.dtype for part in found] == ["i4", "f4", "i4", "f4"]
    assert_equals_the_oracle(name, points, scene, found, force, **options)


@each_rule
@settings(max_examples=1 + settings().max_examples // 4)
@given(rng=generators)
def test_ties_and_sides_through_points_in_pixels_and_in_0_to_1(backend, name, rng):
    shape, scale = (72, 88), np.float32([88, 72, 88, 72])
    points, in_unit = (gpubox.anchors.points(shape, scale=4, pixels=own) for own in (True, False))
    boxes = with_repeats_and_padding(rng, lattice_boxes(rng, 12, 15, 10) * 4)[None]
    # All points predict alike, so that only the rules for ties decide.
    predicted = np.broadcast_to(np.float32([0, 0, 88, 72]), (1, len(points), 4))
    scores = np.full((1, len(points), 2), 0.25, "f4")
    scene = Scene(boxes, np.ones((1, 12), "i4"), predicted, scores, scores[..., 0])
    found = RULES[name].run(points, scene, backend=backend)
    if name != "task-aligned":  # Whose equal overlaps differ by the rounding of an angle.
        assert_equals_the_oracle(name, points, scene, found, "nearest")
    scaled = scene._replace(boxes=boxes / scale, predicted=predicted / scale)
    assert_array_equal(RULES[name].run(in_unit, scaled, backend=backend).matches, found.matches)


@each_rule
@pytest.mark.parametrize("side", [np.nan, -np.inf, -5, 0])
def test_an_unchecked_size_that_is_not_above_0_leaves_no_point_valid(backend, name, side):
    scene, call = (
        scene_for(np.random.default_rng(0), POINTS, 9),
        {"valid_size": [[side, 60], [44, side]]},
    )
    found = RULES[name].run(POINTS, scene, call, backend=backend, check=False)
    assert (found.matches == -2).all()


@each_rule
def test_valid_sizes_and_ignore_regions(backend, name):
    scene = scene_for(np.random.default_rng(0), POINTS, 9)
    scene = scene._replace(boxes=scene.boxes * np.float32(0.6))
    sizes, regions = np.array([[44, 60], [64, 96]]), np.float32([[[0] * 4], [[0, 0, 64, 64]]])
    call = {"valid_size": sizes, "ignore_regions": regions}
    found = RULES[name].run(POINTS, scene, call, backend=backend)
    valid = (rows_of(POINTS)[:, :2] < sizes[:, None, ::-1]).all(-1)
    covered = [
        [2 * oracle.overlap_area(anchor, region) > oracle.area(anchor) for anchor in POINTS]
        for (region,) in regions
    ]
    ignored = ~valid | (covered & (found.matches < 0))
    assert_array_equal(found.matches == -2, ignored)
    assert_array_equal(found.labels == -1, ignored)
    found.matches[ignored], found.labels[ignored] = -1, 0
    assert_equals_the_oracle(name, POINTS, scene, found, "nearest", valid)


@each_rule
@pytest.mark.parametrize("count", [40, 400])
def test_tiny_boxes_get_points_for_as_long_as_there_are_any(backend, name, count):
    points = gpubox.anchors.points((32, 64), pixels=True)
    scene = scene_for(np.random.default_rng(1), points, count, images=1)
    scene.boxes[..., :2] = scene.boxes[..., :2] / 8 % 3 + 9.5
    scene.boxes[..., 2:] = scene.boxes[..., :2] + 0.25
    found = RULES[name].run(points, scene, backend=backend)
    assert_equals_the_oracle(name, points, scene, found, "nearest")
    assert (found.matches >= 0).all() or set(found.matches.flat) >= set(range(count))


def test_more_boxes_than_the_results_have_room_for(backend):
    points = gpubox.anchors.points((8, 16), [8], pixels=True)
    boxes = np.tile(np.float32([9, 1, 10, 2]), (50, 1))
    assert gpubox.FCOSAssigner(points, backend=backend)(boxes).matches.tolist() == [1, 0]


def test_atss_with_several_anchors_in_a_cell(backend):
    anchors = gpubox.anchors.grid((64, 64), [8], [(10, 20, 40)], pixels=True)
    matches = gpubox.ATSSAssigner(anchors, top_k=3, backend=backend)([[11, 11, 30, 30]]).matches
    assert anchors[matches == 0].tolist() == [[10, 10, 30, 30]]


@each_dynamic_rule
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_and_logits(backend, name, dtype):
    scene = scene_for(np.random.default_rng(2), POINTS, 6)
    logits = [np.log(x / (1 - x)).astype(dtype_named(dtype)) for x in scene[3:]]
    predicted = scene.predicted.astype(dtype_named(dtype))
    found = RULES[name].run(
        POINTS, Scene(*scene[:2], predicted, *logits), from_logits=True, backend=backend
    )
    wide = Scene(
        *scene[:2], predicted.astype("f4"), *(1 / (1 + np.exp(-x.astype("f8"))) for x in logits)
    )
    assert_equals_the_oracle(name, POINTS, wide, found, "nearest")


@each_dynamic_rule
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("part", ["predicted", "scores"])
@pytest.mark.parametrize("from_logits", [False, True])
@pytest.mark.filterwarnings("ignore:scores all seem")
def test_a_prediction_that_is_not_finite_is_never_chosen(backend, name, part, value, from_logits):
    scene, rule = scene_for(np.random.default_rng(3), POINTS, 12), RULES[name]
    options = {"backend": backend, "from_logits": from_logits}
    chosen = np.flatnonzero(rule.run(POINTS, scene, **options).matches[1] >= 0)
    getattr(scene, part)[1, chosen] = value
    found = rule.run(POINTS, scene, **options)
    assert (found.matches[1, chosen] == -1).all()
    assert (found.matches[1] >= 0).any()
    assert np.isfinite(found.quality).all()


@each_dynamic_rule
@pytest.mark.parametrize("from_logits", [False, True])
def test_a_masked_class_is_as_good_as_absent(backend, name, from_logits):
    scene, rule = scene_for(np.random.default_rng(3), POINTS, 12), RULES[name]
    options = {"backend": backend, "from_logits": from_logits}
    scene.scores[...] -= 0.5 * from_logits
    masked = np.pad(scene.scores, ((0, 0), (0, 0), (0, 2)), constant_values=-np.inf)
    found = rule.run(POINTS, scene._replace(scores=masked), **options)
    assert_array_equal(found.matches, rule.run(POINTS, scene, **options).matches)


@each_dynamic_rule
def test_a_score_that_is_no_probability_is_located(backend, name):
    scene, rule = scene_for(np.random.default_rng(3), POINTS, 12), RULES[name]
    chosen = np.flatnonzero(rule.run(POINTS, scene, backend=backend).matches[1] >= 0)[0]
    scene.scores[1, chosen] = 1.5
    with pytest.raises(ValueError, match=f"scores: image 1, point {chosen}: 1.5 .*from_logits"):
        rule.run(POINTS, scene, backend=backend)


@each_dynamic_rule
def test_an_inverted_prediction_overlaps_nothing(backend, name):
    scene = scene_for(np.random.default_rng(4), POINTS, 3)
    scene = scene._replace(predicted=scene.predicted[..., [2, 3, 0, 1]])
    found = RULES[name].run(POINTS, scene, backend=backend)
    assert_equals_the_oracle(name, POINTS, scene, found, "nearest")


@each_rule
def test_one_image_lists_no_images_and_pickles(backend, name):
    scene, rule = scene_for(np.random.default_rng(5), POINTS, 5), RULES[name]
    assign = pickle.loads(pickle.dumps(rule.kind(POINTS, backend=backend)))
    arrays = scene.boxes, scene.labels, *rule.predictions(scene)
    expected = assign(*arrays)
    listed = assign(list(scene.boxes), list(scene.labels), *arrays[2:])
    single = assign(*(array[1] for array in arrays))
    for whole, from_lists, alone in zip(expected, listed, single, strict=True):
        assert_array_equal(from_lists, whole)
        assert_array_equal(alone, whole[1], strict=True)
    assert assign(*(array[:0] for array in arrays)).boxes.shape == (0, len(POINTS), 4)
    assert repr(assign).startswith(f"{rule.kind.__name__}(<126 ")
    with pytest.raises(AttributeError, match="cannot be changed"):
        assign.force = None


def test_a_box_outside_the_image_warns_and_is_not_forced(backend):
    with pytest.warns(UserWarning, match="row 1.*resized"):
        found = gpubox.FCOSAssigner(POINTS, backend=backend)([[1, 1, 2, 2], [200, 0, 220, 9]])
    assert set(found.matches) == {-1, 0}


@pytest.mark.parametrize(("name", "least"), [("task-aligned", 0.02), ("FCOS", 0.1), ("ATSS", 0.1)])
def test_a_forced_point_has_its_rule_s_least_quality(backend, name, least):
    boxes, count = np.float32([[[7, 7, 9, 9]]]), len(POINTS)
    predictions = (np.zeros((1, count, 4)), np.zeros((1, count, 1))) * (name == "task-aligned")
    kind = getattr(gpubox, name.replace("task-aligned", "TaskAligned") + "Assigner")
    found = kind(POINTS, backend=backend)(boxes, [[1]], *predictions)
    assert_allclose(found.quality[found.labels > 0], [least])


def test_a_label_without_a_column(backend):
    scene, rule = scene_for(np.random.default_rng(6), POINTS, 1), RULES["task-aligned"]
    scene.boxes[:], scene.labels[1] = (8, 8, 40, 40), 9
    with pytest.raises(ValueError, match=r"image 1, row 0: label 9 has no column"):
        rule.run(POINTS, scene, backend=backend)
    assert (rule.run(POINTS, scene, check=False, backend=backend).matches[1] == -1).all()


SCENE = scene_for(np.random.default_rng(7), POINTS, 3)
ASSIGN = gpubox.SimOTAAssigner(POINTS)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gpubox.FCOSAssigner(POINTS.boxes), "from_points"),
        (lambda: gpubox.FCOSAssigner(POINTS, force="bipartite"), "nearest"),
        (lambda: gpubox.FCOSAssigner(gpubox.anchors.points((9, 9), (16, 8))), "fine to coarse"),
        (lambda: gpubox.TaskAlignedAssigner(POINTS, keep=0), "keep"),
        (lambda: ASSIGN(*SCENE[:2], None, None), "predicted must hold real numbers"),
        (lambda: ASSIGN(*SCENE[:2], SCENE.predicted[:, 1:], SCENE.scores), "predicted must have"),
        (lambda: ASSIGN(*SCENE[:3], SCENE.scores.mT), "scores must have shape"),
        (lambda: ASSIGN(*SCENE[:4], SCENE.scores), "objectness must have shape"),
        (lambda: ASSIGN(*SCENE[:3], SCENE.scores - 1), "from_logits=True"),
        (lambda: ASSIGN(*SCENE[:2], SCENE.predicted / 96, SCENE.scores), "predicted.*units differ"),
        (lambda: ASSIGN(abs(SCENE.boxes) / 96, *SCENE[1:]), "boxes.*units differ"),
        (lambda: gpubox.Anchors.from_points([[0.5, 0.5], [1.5, 0.5]], [8, 8]), "not in pixels"),
        (
            lambda: gpubox.Anchors.from_points([[4, 4], [4, 12], [12, 4], [12, 12]], [8] * 4),
            "row by",
        ),
        (lambda: gpubox.Anchors.from_points([[4, 4]], [8, 8]), "must have shape"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


def test_a_detectors_own_points_are_those_of_the_builder():
    rows = rows_of(POINTS)
    own = gpubox.Anchors.from_points(rows[:, :2], rows[:, 2:], scale=4)
    assert_array_equal(own, POINTS)
    assert vars(own) | {"boxes": 0} == vars(POINTS) | {"boxes": 0}


def test_a_fifth_rule_needs_only_its_formulas(backend):
    from tests.support.fifth_rule import PlainAlignedAssigner

    points = gpubox.anchors.points((8, 32), [8], pixels=True)
    predicted = [[0, 0, 12, 8], [0, 0, 24, 8], [0, 0, 24, 8], [0, 0, 24, 8]]
    assign = PlainAlignedAssigner(points, top_k=2, backend=backend)
    found = assign([[0, 0, 24, 8]], [1], predicted, [[1], [0.5], [0.25], [1]])
    assert found.matches.tolist() == [-1, 0, 0, -1]
    assert_allclose(found.quality, [0, 1, 0.5, 0], atol=1e-6)


class Named(gpubox.FCOSAssigner):
    def __init__(self, name):
        super().__init__(POINTS, radius=2)
        self.name = name


def test_a_subclass_is_pickled_with_its_own_attributes():
    copy = pickle.loads(pickle.dumps(Named("mine")))
    assert (type(copy), copy.name, copy.radius) == (Named, "mine", 2)
