"""The portable assigners in every library, against the kernels and the oracles.

Compiling is slow, so each compiled function gets many batches of one shape.
"""

import re
from functools import partial
from itertools import product

import jax
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from gpubox._arrays import PLAIN, library_of
from gpubox._backends.protocol import Batch, Predictions
from tests.assign.test_hungarian import assert_cheapest, problems
from tests.support.fifth_rule import PlainAlignedAssigner
from tests.support.libraries import WAYS, each_array, runner
from tests.support.point_rules import scene_for
from tests.support.processes import run_python
from tests.support.strategies import (
    FORCES,
    lattice_boxes,
    match_settings,
    scenes,
    smooth_boxes,
    with_repeats_and_padding,
)

POINTS = gpubox.anchors.points((96, 128), scale=4, pixels=True)
POINT_ASSIGNERS = {
    "task-aligned": gpubox.TaskAlignedAssigner(POINTS),
    "one-to-one": gpubox.TaskAlignedAssigner(POINTS, top_k=7, keep=1),
    "SimOTA": gpubox.SimOTAAssigner(POINTS, from_logits=True),
    "ATSS": gpubox.ATSSAssigner(POINTS),
    "FCOS": gpubox.FCOSAssigner(POINTS),
}
ASSIGNERS = {
    "max-IoU": gpubox.Assigner(POINTS, ignore_from=0.3, variances=(0.1, 0.1, 0.2, 0.2)),
    **POINT_ASSIGNERS,
}
every_way = pytest.mark.parametrize("way", WAYS)


def by_anchors(assigner, _, batch, predictions=None):
    return by_kernels(portable_twin(assigner), batch, predictions)


def portable_twin(assigner):
    if not hasattr(assigner, "twin"):
        twin = object.__new__(type(assigner))
        twin.__setstate__(assigner.__getstate__() | {"backend": "portable"})
        assigner.twin = twin
    return assigner.twin


def by_kernels(assigner, batch, predictions=None):
    given = [part for part in predictions or () if part is not None]
    return assigner(*batch[:2], *given, ignore_regions=batch.regions, valid_size=batch.sizes)


def portable_matcher(**settings):
    return partial(by_queries, gpubox.HungarianAssigner(backend="portable", **settings))


def by_queries(assigner, _, batch, predicted, scores):
    return assigner(*batch[:2], predicted, scores)


def assert_same(found, wanted):
    for part, expected in zip(found, wanted, strict=True):
        assert (part.shape, part.dtype) == (expected.shape, expected.dtype)
        if part.dtype == "i4":
            assert_array_equal(part, expected)
        else:
            assert_allclose(part, expected, rtol=1e-5, atol=1e-5)


def hard_batch(name, seed, rows=40):
    """With padding, repeats, an empty image, tiny boxes, regions, sizes and some overflows."""
    rng = np.random.default_rng(seed)
    boxes, labels, predicted, scores, objectness = scene_for(rng, POINTS, rows, images=4)
    boxes[1] = 0
    boxes[2, :, 2:] = boxes[2, :, :2] + (boxes[2, :, 2:] - boxes[2, :, :2]) / 8
    regions = smooth_boxes(rng, 8, 0.2).reshape(4, 2, 4) * 96
    batch = Batch(boxes, labels.astype("i4"), regions, np.float32([[96, 128], [50, 70]] * 2))
    predicted[rng.random(predicted.shape) < 0.01] = np.nan
    if name == "SimOTA":
        logits = scores * 8 - 6
        logits[rng.random(logits.shape) < 0.02] = -np.inf
        return batch, Predictions(predicted, logits, objectness)
    reads_predictions = isinstance(ASSIGNERS[name], gpubox.TaskAlignedAssigner)
    return batch, Predictions(predicted, scores, None) if reads_predictions else None


@given(scene=scenes(), settings=match_settings(), force=st.sampled_from(FORCES))
def test_max_iou_with_any_settings(scene, settings, force):
    assigner = gpubox.Assigner(scene[0], force=force, check=False, **settings)
    batch = Batch(*scene[1:], None)
    assert_same(by_anchors(assigner, PLAIN, batch), by_kernels(assigner, batch))


@pytest.mark.parametrize(
    ("way", "force"),
    [*(("jax", force) for force in FORCES), ("tf-xla", "bipartite"), ("torch", "first")],
)
def test_forced_anchors_are_exact_where_rounding_decides(way, force):
    """A small box has the same IoU with many anchors, but for the last bit."""
    assigner = gpubox.Assigner(gpubox.anchors.ssd300(), force=force, ignore_from=0.4)
    run, rng = runner(way, partial(by_anchors, assigner)), np.random.default_rng(0)
    for largest in 0.02, 0.1, 0.9:
        boxes = with_repeats_and_padding(rng, smooth_boxes(rng, 200, 0.005, largest))
        batch = Batch(boxes.reshape(2, 100, 4), np.ones((2, 100), "i4"), None, None)
        assert_same(run(batch, None), by_kernels(assigner, batch))


@pytest.mark.parametrize(
    ("way", "name"),
    [
        *product(["numpy", "torch", "jax"], ASSIGNERS),
        # These use every op between them, with the two of the next test.
        *product(["tensorflow", "tf-xla"], ["SimOTA", "ATSS"]),
    ],
)
def test_every_rule_equals_the_kernels(way, name):
    run = runner(way, partial(by_anchors, ASSIGNERS[name]))
    for seed in range(1 if way == "tensorflow" else 4):
        arrays = hard_batch(name, seed)
        assert_same(run(*arrays), by_kernels(ASSIGNERS[name], *arrays))


@pytest.mark.parametrize("way", ["tf.function", "tf-xla"])
@pytest.mark.parametrize("name", ["max-IoU", "task-aligned"])
def test_one_graph_takes_any_number_of_boxes(way, name):
    run = runner(way, partial(by_anchors, ASSIGNERS[name]), free_axes=(2, 1))
    for rows in 0, 5:
        batch, predictions = hard_batch(name, 0, rows)
        assert_same(run(batch, predictions), by_kernels(ASSIGNERS[name], batch, predictions))


def test_a_new_rule_needs_only_its_formulas():
    assigner, (batch, predictions) = PlainAlignedAssigner(POINTS), hard_batch("task-aligned", 0)
    wanted = by_anchors(assigner, PLAIN, batch, predictions)
    assert_same(runner("jax", partial(by_anchors, assigner))(batch, predictions), wanted)
    assert (wanted[0] > 0).sum() > 100


@every_way
def test_proposals(way):
    rng = np.random.default_rng(0)
    proposals = with_repeats_and_padding(rng, lattice_boxes(rng, 300)).reshape(3, 100, 4)
    proposals[0, 0] = np.nan
    boxes = with_repeats_and_padding(rng, lattice_boxes(rng, 30)).reshape(3, 10, 4)
    batch = Batch(boxes, rng.integers(1, 9, (3, 10), "i4"), None, None)

    def match(_, proposals, batch):
        options = {"variances": (1, 1, 0.2, 0.2), "backend": "portable"}
        return gpubox.match_proposals(proposals, *batch[:2], **options)

    wanted = gpubox.match_proposals(proposals, *batch[:2], variances=(1, 1, 0.2, 0.2))
    assert_same(runner(way, match)(proposals, batch), wanted)


@given(problem=st.booleans().flatmap(problems))
def test_the_static_solver_finds_the_cheapest_pairs(problem):
    settings, boxes, labels, *predictions = problem
    found = portable_matcher(check=False, **settings)(PLAIN, Batch(boxes, labels), *predictions)
    assert_cheapest(found, boxes, labels, *predictions, **settings)


def query_batch(seed, rows, queries):
    rng = np.random.default_rng(seed)
    boxes = smooth_boxes(rng, 4 * rows).reshape(4, rows, 4)
    boxes[rng.random((4, rows)) < 0.2] = 0
    predicted = smooth_boxes(rng, 8 * queries).reshape(2, 4, queries, 4)
    predicted[rng.random(predicted.shape) < 0.01] = np.nan
    logits = rng.normal(0, 2, (2, 4, queries, 6)).astype("f4")
    logits[rng.random(logits.shape) < 0.1] = -np.inf
    return Batch(boxes, rng.integers(1, 6, (4, rows), "i4"), None, None), predicted, logits


@every_way
@pytest.mark.parametrize(
    ("rows", "queries", "settings"),
    [(20, 60, {"groups": 2}), (14, 6, {"class_cost": "softmax"})],
    ids=["more queries", "more boxes"],
)
def test_hungarian_matching_equals_scipy(way, rows, queries, settings):
    run = runner(way, portable_matcher(from_logits=True, **settings), free_axes=2)
    assigner = gpubox.HungarianAssigner(from_logits=True, check=False, **settings)
    for seed in range(1 if way == "tensorflow" else 4):
        batch, *predictions = query_batch(seed, rows, queries)
        assert_same(run(batch, *predictions), assigner(*batch[:2], *predictions))


def case(name):
    """A function of a library and arrays whose first axis is the batch's, and such arrays."""
    if name != "Hungarian":
        return partial(by_anchors, ASSIGNERS[name]), hard_batch(name, 0, 8)
    batch, predicted, logits = query_batch(0, 8, 20)
    return portable_matcher(from_logits=True, groups=2), (batch, predicted[0], logits[0])


each_kind = pytest.mark.parametrize("name", ["max-IoU", "task-aligned", "Hungarian"])
TORCH = library_of(torch.zeros(0))


@each_kind
@pytest.mark.parametrize("library", ["torch", "jax"])
def test_vmap(name, library):
    function, arrays = case(name)
    halves = each_array(lambda x: x.reshape(2, 2, *x.shape[1:]), arrays)
    if library == "jax":
        found = jax.vmap(partial(function, library_of(jax.numpy.zeros(0))))(*halves)
    else:
        axes = each_array(lambda _: 0, arrays)
        found = torch.vmap(partial(function, TORCH), axes)(*each_array(torch.tensor, halves))
    assert_same([np.concatenate(np.asarray(part)) for part in found], function(PLAIN, *arrays))


@each_kind
def test_torch_compile_needs_no_graph_break(name):
    function, arrays = case(name)
    wanted = function(PLAIN, *arrays)
    function(TORCH, *each_array(torch.tensor, arrays))  # Assigners are built outside the graph.
    compiled = torch.compile(partial(function, TORCH), fullgraph=True, backend="aot_eager")
    assert_same([part.numpy() for part in compiled(*each_array(torch.tensor, arrays))], wanted)


def check_shards():
    mesh = jax.sharding.Mesh(jax.devices(), "images")
    by_image = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("images"))
    for name in "max-IoU", "task-aligned", "SimOTA", "Hungarian":
        function, arrays = case(name)
        shards = jax.device_put(arrays, by_image)
        compiled = jax.jit(partial(function, library_of(shards[0].boxes))).lower(*shards).compile()
        exchanges = re.findall(r"= (.+?) (all-[\w-]+|collective-[\w-]+)\(", compiled.as_text())
        assert exchanges
        for shape, kind in exchanges:  # Single numbers: a loop's end, and the checks' votes.
            assert (kind, set(re.findall(r"\[(.*?)\]", shape))) == ("all-reduce", {""}), name
        found = compiled(*shards)
        assert all(part.sharding.is_equivalent_to(by_image, part.ndim) for part in found)
        assert_same(each_array(np.asarray, found), function(PLAIN, *arrays))


def test_shards_of_a_batch_share_only_single_numbers():
    run_python(
        "import jax; jax.config.update('jax_num_cpu_devices', 2)\n"
        "from tests.frameworks.test_portable_assigners import check_shards; check_shards()"
    )


@pytest.mark.parametrize("name", ["max-IoU", "task-aligned", "Hungarian"])
def test_memory_does_not_grow_with_boxes_times_anchors(name):
    images, rows, points = 4, 2000, gpubox.anchors.points((640, 640), pixels=True)
    shaped = lambda *shape, dtype="f4": jax.ShapeDtypeStruct((images, *shape), dtype)  # noqa: E731
    batch = Batch(shaped(rows, 4), shaped(rows, dtype="i4"), None, None)
    predictions = shaped(len(points), 4), shaped(len(points), 3)
    function, *rest = {
        "max-IoU": (partial(by_anchors, gpubox.Assigner(points)),),
        "task-aligned": (
            partial(by_anchors, gpubox.TaskAlignedAssigner(points)),
            Predictions(*predictions, None),
        ),
        "Hungarian": (portable_matcher(), *predictions),
    }[name]
    lowered = jax.jit(partial(function, library_of(jax.numpy.zeros(0)))).lower(batch, *rest)
    assert lowered.compile().memory_analysis().temp_size_in_bytes < images * rows * len(points) / 10
