"""Assignment on every backend, against the oracle."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from tests.oracles import core as oracle
from tests.support.strategies import (
    FORCES,
    generators,
    lattice_boxes,
    match_settings,
    scenes,
    smooth_boxes,
)

pytestmark = pytest.mark.filterwarnings("ignore:.*outside all anchors")


def assert_targets_equal(found, expected):
    assert_array_equal(found[2], expected[2])
    assert_array_equal(found[0], expected[0])
    assert_allclose(found[1], expected[1], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("force", "matches"),
    list(zip(FORCES, [[0, 1], [1, -1], [0, -1], [0, -1], [1, -1], [-1, -1]], strict=True)),
)
def test_two_boxes_that_want_one_anchor(backend, force, matches):
    assign = gpubox.Assigner([[0, 0, 10, 10], [4, 0, 14, 10]], force=force, backend=backend)
    assert assign([[0, 0, 6, 6], [1, 1, 6, 6]]).matches.tolist() == matches


@pytest.mark.parametrize(("inclusive", "matches"), [(False, [-1, 0]), (True, [0, 0])])
def test_iou_equal_to_the_threshold(backend, inclusive, matches):
    assign = gpubox.Assigner([[0, 0, 10, 10], [0, 0, 10, 5]], inclusive=inclusive, backend=backend)
    assert assign([[0, 0, 10, 5]]).matches.tolist() == matches


@pytest.mark.parametrize("force", FORCES)
@given(scene=scenes(), settings=match_settings())
def test_equals_the_oracle(backend, force, scene, settings):
    anchors, boxes, labels, regions = scene
    assign = gpubox.Assigner(anchors, force=force, backend=backend, **settings)
    found = assign(boxes, labels, ignore_regions=regions)
    assert [part.dtype for part in found] == [np.int32, np.float32, np.int32]
    for image in range(len(boxes)):
        own_regions = () if regions is None else regions[image]
        expected = oracle.assign(
            anchors, boxes[image], labels[image], own_regions, force=force, **settings
        )
        assert_targets_equal([part[image] for part in found], expected)


@pytest.mark.parametrize("force", FORCES)
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("backend", ["numba", "cuda"], indirect=True)
def test_a_reused_assigner_on_real_anchors_equals_the_definition(backend, force, shuffled):
    rng = np.random.default_rng(1)
    anchors = gpubox.anchors.ssd300().boxes
    anchors = rng.permutation(anchors) if shuffled else anchors
    settings = {"force": force, "ignore_from": 0.4, "variances": (0.1, 0.1, 0.2, 0.2)}
    assign = gpubox.Assigner(anchors, backend=backend, **settings)
    definition = gpubox.Assigner(anchors, backend="numpy", **settings)
    for _ in range(4):
        boxes = np.stack([smooth_boxes(rng, 30), smooth_boxes(rng, 30, 0.005, 0.05) * 0.2 + 0.3])
        regions = smooth_boxes(rng, 4, 0.1, 0.4).reshape(2, 2, 4)
        assert_targets_equal(
            assign(boxes, ignore_regions=regions), definition(boxes, ignore_regions=regions)
        )


@pytest.mark.parametrize("force", FORCES)
def test_a_crowd_larger_than_any_block_of_boxes(backend, force):
    rng = np.random.default_rng(2)
    anchors, boxes = lattice_boxes(rng, 40, 20) + 2, lattice_boxes(rng, 1100, 20) + 2
    labels = np.arange(1, 1101)
    found = gpubox.Assigner(anchors, force=force, backend=backend)(boxes, labels)
    assert_targets_equal(found, oracle.assign(anchors, boxes, labels, force=force))


def test_identical_boxes_take_the_best_anchors_in_row_order(backend):
    anchors = gpubox.anchors.ssd_mobilenet300()
    box = np.float32([0.4, 0.4, 0.45, 0.47])
    matches = gpubox.Assigner(anchors, backend=backend)(np.tile(box, (60, 1))).matches
    pairs = {(i, 0): iou for i, anchor in enumerate(anchors) if (iou := oracle.iou(box, anchor))}
    ranked = [anchor for anchor, _ in oracle.bipartite_order(pairs, anchors.boxes, [box])]
    assert matches[ranked[:60]].tolist() == list(range(60))
    assert (matches >= 0).sum() == 60


def test_each_larger_box_displaces_all_before_it(backend):
    anchors = np.float32([[0, 0, 100 + i, 100] for i in range(50)])
    boxes = np.float32([[0, 0, 5 + i, 20] for i in range(50)])
    matches = gpubox.Assigner(anchors, backend=backend)(boxes).matches
    assert matches.tolist() == list(range(49, -1, -1))


def test_one_image_padded_and_ragged_batches_agree(backend):
    rng = np.random.default_rng(3)
    assign = gpubox.Assigner(smooth_boxes(rng, 200), backend=backend)
    boxes = [smooth_boxes(rng, count) for count in (3, 0, 7)]
    labels = [rng.integers(1, 9, len(image)) for image in boxes]
    regions = [smooth_boxes(rng, count, 0.3) for count in (0, 2, 1)]
    singles = [
        assign(b, label, ignore_regions=r)
        for b, label, r in zip(boxes, labels, regions, strict=True)
    ]
    expected = [np.stack(parts) for parts in zip(*singles, strict=True)]
    assert singles[0].offsets.shape == (200, 4)
    assert_targets_equal(assign(boxes, labels, ignore_regions=regions), expected)

    def as_lists(arrays):
        return [array.tolist() for array in arrays]

    def padded(arrays):
        return np.stack(
            [np.concatenate([a, np.full((7 - len(a), *a.shape[1:]), -1)]) for a in arrays]
        )

    for form in as_lists, padded:
        found = assign(form(boxes), form(labels), ignore_regions=form(regions))
        assert_targets_equal(found, expected)


@pytest.mark.parametrize(
    ("boxes", "shape"),
    [([], (2,)), ([[], []], (2, 2)), (np.zeros((3, 0, 4)), (3, 2)), (np.zeros((0, 5, 4)), (0, 2))],
)
def test_no_boxes_gives_background(backend, boxes, shape):
    found = gpubox.Assigner([[0, 0, 1, 1], [0, 0, 2, 2]], backend=backend)(boxes)
    assert_targets_equal(found, (np.zeros(shape), np.zeros((*shape, 4)), np.full(shape, -1)))


@pytest.mark.parametrize("dtype", ["f2", "f8", ">f4", "u1", "i8"])
def test_any_real_dtype_strided_and_read_only(backend, dtype):
    rng = np.random.default_rng(4)
    anchors, boxes, labels = lattice_boxes(rng, 50), lattice_boxes(rng, 6), np.arange(1, 7)
    odd = [
        np.repeat(array.astype(dtype), 2, axis=-1)[..., ::2] for array in (anchors, boxes, labels)
    ]
    for array in odd:
        array.flags.writeable = False
    found = gpubox.Assigner(odd[0], backend=backend)(odd[1], odd[2])
    assert_targets_equal(found, oracle.assign(anchors, boxes, labels))


def test_unchecked_faults_count_as_padding(backend):
    boxes = [[0, 0, np.nan, 5], [9, 0, 1, 5], [0, 0, 1e19, 5], *[[0, 0, 9, 9]] * 4, [0, 0, 4, 4]]
    labels = [1, 1, 1, 0, 1.5, 2.0**31, np.nan, 3]
    assign = gpubox.Assigner([[0, 0, 9, 9], [0, 0, 20, 20]], check=False, backend=backend)
    found = assign(boxes, labels, ignore_regions=[[0, 0, np.inf, 30], [30, 30, 0, 0]])
    assert found.matches.tolist() == [7, -1]
    assert found.labels.tolist() == [3, 0]


def test_results_and_anchors_are_not_shared(backend):
    anchors = np.float32([[0, 0, 1, 1]])
    assign = gpubox.Assigner(anchors, backend=backend)
    anchors[:] = 5
    first, second = assign([[0, 0, 1, 1]], [3]), assign([[0, 0, 1, 1]], [4])
    assert (first.labels[0], second.labels[0]) == (3, 4)
    assert assign.anchors.tolist() == [[0, 0, 1, 1]]


def test_a_used_assigner_pickles_with_its_settings(backend):
    settings = {"threshold": 0.6, "inclusive": True, "ignore_from": 0.3, "force": "ties"}
    assign = gpubox.Assigner(gpubox.anchors.ssd_mobilenet300(), backend=backend, **settings)
    boxes = smooth_boxes(np.random.default_rng(5), 5)
    expected = assign(boxes)
    copy = pickle.loads(pickle.dumps(assign))
    assert {name: getattr(copy, name) for name in settings} == settings
    assert_targets_equal(copy(boxes), expected)
    with pytest.raises(AttributeError, match="new Assigner"):
        copy.threshold = 0.1


def test_decoding_the_targets_returns_the_boxes(backend):
    assign = gpubox.Assigner(
        gpubox.anchors.ssd_mobilenet300(), variances=(0.1, 0.1, 0.2, 0.2), backend=backend
    )
    boxes = smooth_boxes(np.random.default_rng(6), 20)
    _, offsets, matches = assign(boxes)
    assert set(matches) == {-1, *range(20)}
    assert_allclose(assign.decode(offsets)[matches >= 0], boxes[matches[matches >= 0]], atol=1e-6)


def test_ssd_bboxes_encode(backend):
    rng = np.random.default_rng(7)
    anchors, boxes, labels = smooth_boxes(rng, 90), smooth_boxes(rng, 5), rng.integers(1, 21, 5)
    rows = np.column_stack([boxes, labels])
    expected = oracle.assign(anchors, boxes, labels, threshold=0.3, force="last")
    for given_rows, pick in (rows, ...), (np.stack([rows * 0, rows]), 1):
        found = gpubox.ssd_bboxes_encode(given_rows, anchors, 0.3, force="last", backend=backend)
        assert_array_equal(found[0][pick], expected[0])
        assert_allclose(found[1][pick], expected[1], atol=1e-5)
        assert_array_equal(found[2][pick], expected[0] > 0)


def test_ssd_bboxes_encode_sees_anchors_and_settings_change():
    anchors, rows = np.float32([[0, 0, 10, 10], [10, 0, 20, 10]]), [[0, 0, 13, 10, 7]]
    assert gpubox.ssd_bboxes_encode(rows, anchors)[0].tolist() == [7, 0]
    anchors[:] = anchors[::-1]
    assert gpubox.ssd_bboxes_encode(rows, anchors)[0].tolist() == [0, 7]
    assert gpubox.ssd_bboxes_encode(rows, anchors, 0.1)[0].tolist() == [7, 7]
    assert gpubox.ssd_bboxes_encode(rows, anchors, 0.9, force=None)[0].tolist() == [0, 0]
    assert gpubox.ssd_bboxes_encode(rows, anchors, 0.9)[0].tolist() == [0, 7]


@pytest.mark.parametrize("force", FORCES)
@given(scene=scenes(), rng=generators)
def test_anchors_beyond_the_valid_size_are_ignored(backend, force, scene, rng):
    anchors, boxes, labels, regions = scene
    sizes = rng.integers(5, 25, (len(boxes), 2))
    assign = gpubox.Assigner(anchors, force=force, backend=backend, check=False)
    found = assign(boxes, labels, ignore_regions=regions, valid_size=sizes)
    for image, size in enumerate(sizes):
        own_regions = () if regions is None else regions[image]
        expected = oracle.assign(
            anchors, boxes[image], labels[image], own_regions, size, force=force
        )
        assert_targets_equal([part[image] for part in found], expected)


def test_a_pickle_of_version_0_1_opens_whole():
    assign = pickle.loads((Path(__file__).parents[1] / "stored/assigner-0.1.0.pickle").read_bytes())
    assert repr(assign) == (
        "Assigner(<2 anchors>, threshold=0.6, inclusive=True, ignore_from=0.3, force='last', "
        "variances=(0.1, 0.1, 0.2, 0.2), device='cpu', backend='numpy', check=False)"
    )
    assert assign.anchors.tolist() == [[0, 0, 10, 10], [4, 0, 14, 10]]
    assert assign([[0, 0, 6, 6], [1, 1, 6, 6]]).matches.tolist() == [1, -1]
