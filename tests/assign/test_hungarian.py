"""Hungarian matching, against the oracle's cheapest pairs."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from gpubox import HungarianAssigner
from gpubox._arrays import dtype_named
from tests.oracles import matchers as oracle
from tests.support.processes import run_python
from tests.support.strategies import (
    generators,
    lattice_boxes,
    smooth_boxes,
    with_repeats_and_padding,
)

_rng = np.random.default_rng(0)
BOXES = smooth_boxes(_rng, 6, 0.1).reshape(2, 3, 4)
LABELS = np.array([[1, 2, 2], [3, 3, 1]])
PREDICTED = smooth_boxes(_rng, 2 * 2 * 20, 0.1).reshape(2, 2, 20, 4)
SCORES = _rng.random((2, 2, 20, 5), "f4")


@st.composite
def problems(draw, spoiled=False):
    """Settings, and (B, G, 4) boxes, labels, and (L, B, A, ...) predictions."""
    rng, pick = draw(generators), lambda *choices: draw(st.sampled_from(choices))
    settings = {
        "weights": pick((2, 5, 2), (1, 0, 0), (0, 1, 0), (0, 0, 3), (0.5, 2, 7)),
        "class_cost": pick("focal", "softmax"),
        "from_logits": draw(st.booleans()),
        "groups": pick(1, 1, 2),
    }
    images, rows, classes = pick(1, 2), pick(0, 1, 3, 6), pick(1, 3, 19)
    shape = pick(1, 2), images, settings["groups"] * pick(1, 2, 5, 17)
    make = pick(
        lambda count: smooth_boxes(rng, count),
        lambda count: lattice_boxes(rng, count, 3, 2) / 8,
        lambda count: smooth_boxes(rng, count, 1e-6, 1e-4),
    )
    boxes = np.stack([with_repeats_and_padding(rng, make(rows)) for _ in range(images)])
    labels = rng.integers(1, classes + 1, (images, rows))
    predicted = make(np.prod(shape)).reshape(*shape, 4)
    inverted = rng.random(shape) < 0.2
    predicted[inverted] = predicted[inverted][:, pick([2, 1, 0, 3], [2, 3, 0, 1])]
    if settings["from_logits"]:
        scores = (rng.normal(size=(*shape, classes)) * pick(0, 2, 40)).astype("f4")
    else:
        scores = rng.random((*shape, classes), "f4").round(pick(0, 1, 6))
    if settings["from_logits"] and settings["class_cost"] == "softmax" and not spoiled:
        scores = np.concatenate([scores, scores[..., :1] - 1], -1)  # "No object".
    if spoiled:
        for array in boxes, predicted, scores:
            is_bad = rng.random(array.shape) < 0.03
            array[is_bad] = rng.choice([np.nan, np.inf, -np.inf], is_bad.sum())
        labels[rng.random(labels.shape) < 0.2] = pick(0, -1, classes + 1, 2**40)
    half = pick("float32", "float32", "float16", "bfloat16")
    kinds = pick((half, half), ("float32", half))
    return settings, boxes, labels, *map(np.astype, (predicted, scores), map(dtype_named, kinds))


def assert_cheapest(targets, boxes, labels, predicted, scores, groups=1, **settings):
    assert [part.dtype for part in targets] == ["i4", "f4", "i4", "f4"]
    for place in np.ndindex(predicted.shape[:-2]):
        truth, classes = boxes[place[-1]], labels[place[-1]]
        out_labels, out_boxes, matches, quality = (part[place] for part in targets)
        costs = oracle.pair_costs(truth, classes, predicted[place], scores[place], **settings)
        for group in np.split(np.arange(len(matches)), groups):
            pairs = [(query, matches[query]) for query in group if matches[query] >= 0]
            count, least = oracle.cheapest({k: v for k, v in costs.items() if k[0] in group})
            assert len({row for _, row in pairs}) == len(pairs) <= count
            assert all(costs[pair] < oracle.MASKED for pair in pairs)
            total = sum(costs[pair] for pair in pairs) + (count - len(pairs)) * oracle.MASKED
            assert total == pytest.approx(least, abs=2e-4)
        for query, row in enumerate(matches):
            expected = [-1, 0, 0, 0, 0, 0, 0]
            if row >= 0:
                overlap = oracle.quality(predicted[place][query], truth[row])
                expected = [row, classes[row], *truth[row], overlap]
            assert_allclose(
                [row, out_labels[query], *out_boxes[query], quality[query]], expected, atol=1e-6
            )


@given(problem=problems())
def test_the_pairs_are_the_cheapest(backend, problem):
    settings, *arrays = problem
    assert_cheapest(HungarianAssigner(**settings, backend=backend)(*arrays), *arrays, **settings)


@given(problem=problems(spoiled=True))
def test_unchecked_a_bad_box_is_padding_and_a_bad_query_is_never_chosen(backend, problem):
    settings, *arrays = problem
    targets = HungarianAssigner(**settings, backend=backend, check=False)(*arrays)
    assert_cheapest(targets, *arrays, **settings)


def test_every_form_of_a_batch_gives_the_same(backend):
    assign = HungarianAssigner(backend=backend)
    whole = assign(BOXES, LABELS, PREDICTED, SCORES)
    backwards = np.asfortranarray(SCORES[..., ::-1])[..., ::-1]
    for place, found in (
        (..., assign(list(BOXES), list(LABELS), list(PREDICTED), list(SCORES))),
        (..., assign(BOXES.astype("f8"), LABELS.astype("u1"), PREDICTED.astype("f8"), backwards)),
        (1, assign(BOXES, LABELS, PREDICTED[1], SCORES[1])),
        ((0, 1), assign(BOXES[1].tolist(), LABELS[1], PREDICTED[0, 1], SCORES[0, 1].tolist())),
    ):
        for part, expected in zip(found, whole, strict=True):
            assert_array_equal(part, expected[place], strict=True)
    ones = assign(BOXES, np.ones_like(LABELS), PREDICTED, SCORES)
    assert_array_equal(assign(BOXES, None, PREDICTED, SCORES).matches, ones.matches)
    ragged = assign([[], BOXES[1]], [[], LABELS[1]], PREDICTED, SCORES).matches
    assert (ragged[:, 0] == -1).all()
    assert_array_equal(ragged[:, 1], whole.matches[:, 1])


@pytest.mark.parametrize("shape", [(0, 5), (2, 0), (0, 2, 5), (3, 0, 5)])
def test_nothing_to_match(backend, shape):
    arrays = BOXES[: shape[-2]], None, np.zeros((*shape, 4)), np.zeros((*shape, 3))
    assert HungarianAssigner(backend=backend)(*arrays).boxes.shape == (*shape, 4)


def test_a_wild_query_is_chosen_last_and_spoils_no_other_pair(backend):
    assign, predicted = HungarianAssigner(backend=backend), PREDICTED[0, 0, :4].copy()
    expected = assign(BOXES[0], LABELS[0], predicted[1:], SCORES[0, 0, 1:4]).matches
    predicted[0] = -1e18, -1e18, 1e18, 1e18
    assert assign(BOXES[0], LABELS[0], predicted, SCORES[0, 0, :4]).matches.tolist() == [
        -1,
        *expected,
    ]


def test_threads_give_what_one_image_at_a_time_does():
    rng, assign = np.random.default_rng(1), HungarianAssigner(backend="numba")
    boxes, predicted = (smooth_boxes(rng, 8 * n).reshape(8, n, 4) for n in (200, 300))
    scores = rng.random((8, 300, 1), "f4")
    alone = [
        assign(b, None, p, s).matches for b, p, s in zip(boxes, predicted, scores, strict=True)
    ]
    assert_array_equal(assign(boxes, None, predicted, scores).matches, alone)


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array


LOW = SCORES - 2  # As logits.
LOGITS, SOFTMAX = {"from_logits": True}, {"from_logits": True, "class_cost": "softmax"}


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        (
            {},
            {"boxes": BOXES * 640},
            r"boxes: image 0, row 0.*pixels, while the queries are normal",
        ),
        ({}, {"boxes": BOXES[..., ::-1]}, "has x2 < x1"),
        ({}, {"labels": LABELS - 1}, "0 is background"),
        ({}, {"labels": changed(LABELS, (1, 2), 6)}, "image 1, row 2: label 6 has no column"),
        ({}, {"predicted": PREDICTED * 640}, "predicted seems to be in pixels"),
        ({}, {"scores": changed(SCORES, (0, 1, 7, 2), 1.5)}, r"query 7: 1.5 .*from_logits=True"),
        ({}, {"scores": changed(SCORES, (0, 1, 7, 2), -0.1)}, "is not a probability"),
        ({}, {"predicted": PREDICTED[:, :1]}, r"must have shape \(2, A, 4\) or \(L, 2, A, 4\)"),
        ({}, {"boxes": BOXES[0], "labels": None}, r"must have shape \(A, 4\)"),
        ({}, {"scores": SCORES[0]}, r"scores must have shape \(2, 2, 20, C\)"),
        ({}, {"scores": SCORES[..., :0]}, "scores must have shape"),
        ({"groups": 3}, {}, "20 queries do not make 3 equal groups"),
    ],
)
def test_refusals(backend, settings, change, message):
    arguments = {"boxes": BOXES, "labels": LABELS, "predicted": PREDICTED, "scores": SCORES}
    with pytest.raises(ValueError, match=message):
        HungarianAssigner(**settings, backend=backend)(**arguments | change)


@pytest.mark.parametrize("settings", [{}, LOGITS, SOFTMAX], ids=str)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("part", [0, 1], ids=["predicted", "scores"])
def test_a_query_that_is_not_finite_is_as_good_as_absent(backend, settings, value, part):
    assign, outputs = HungarianAssigner(**settings, backend=backend), [PREDICTED[0, 0], LOW[0, 0]]
    outputs[1] = outputs[1] if settings else SCORES[0, 0]
    chosen = assign(BOXES[0], LABELS[0], *outputs).matches.argmax()
    expected = assign(BOXES[0], LABELS[0], *(np.delete(x, chosen, 0) for x in outputs)).matches
    outputs[part] = changed(outputs[part], chosen, value)
    found = assign(BOXES[0], LABELS[0], *outputs)
    assert_array_equal(found.matches, np.insert(expected, chosen, -1))


@pytest.mark.parametrize("settings", [LOGITS, SOFTMAX], ids=str)
def test_a_masked_class_is_as_good_as_absent(backend, settings):
    assign, labels = HungarianAssigner(**settings, backend=backend), np.tile([1, 2, 3], (2, 1))
    boxes = BOXES[:, :3]
    expected = assign(boxes[:, 1:], labels[:, 1:] - 1, PREDICTED, LOW[..., 1:])
    found = assign(boxes, labels, PREDICTED, changed(LOW, (..., 0), -np.inf))
    assert_array_equal(found.matches, expected.matches + (expected.matches >= 0))
    assert_array_equal(found.boxes, expected.boxes)


def test_what_is_not_read_is_not_refused(backend):
    assign, boxes = HungarianAssigner(backend=backend), changed(BOXES, 1, 0)
    expected = assign(boxes, LABELS, PREDICTED, SCORES).matches
    predicted, scores = changed(PREDICTED, (0, 1), np.nan), changed(SCORES, (..., 2), np.nan)
    assert_array_equal(assign(boxes, changed(LABELS, 1, 99), predicted, scores).matches, expected)


@pytest.mark.parametrize(
    "settings",
    [
        *(
            {"weights": each}
            for each in (np.array(2), (1, 2), (1, -1, 1), (0, 0, 0), (1, np.nan, 1), "252")
        ),
        *({"groups": each} for each in (0, 1.5, None)),
        {"class_cost": "sigmoid"},
        {"device": "gpu"},
        {"backend": "scipy"},
    ],
    ids=str,
)
def test_bad_settings_are_named(settings):
    with pytest.raises((ValueError, TypeError), match=next(iter(settings))):
        HungarianAssigner(**settings)


def test_settings_are_kept_and_pickled():
    assign = pickle.loads(pickle.dumps(HungarianAssigner(weights=[1, 5, 2], groups=2)))
    assert (assign.weights, assign.class_cost, assign.groups) == ((1, 5, 2), "focal", 2)
    assert isinstance(assign(BOXES, LABELS, PREDICTED, SCORES), gpubox.BoxTargets)


def test_scipy_is_not_imported_before_it_is_needed():
    run_python("import sys, gpubox; gpubox.HungarianAssigner(); assert 'scipy' not in sys.modules")


def test_no_label_may_name_the_column_of_no_object():
    assign = HungarianAssigner(class_cost="softmax", from_logits=True)
    with pytest.raises(ValueError, match="label 3 has no column among the 2"):
        assign(BOXES, LABELS, PREDICTED[0], SCORES[0, ..., :3])
