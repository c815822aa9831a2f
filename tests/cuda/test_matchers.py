"""The GPU's solver beside SciPy's, and what the matchers and the sampler ask of the GPU."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.optimize import linear_sum_assignment

import gpubox
from gpubox._backends.cuda import _pairing, _sample

from . import matching_cases
from .cases import assert_equals_definition, assert_same
from .test_routing import traffic

MATRICES = {
    "uniform": lambda rng, shape: rng.random(shape),
    "few values": lambda rng, shape: rng.integers(-1, 2, shape),
    "constant": lambda rng, shape: np.full(shape, 3),
    "long paths": lambda rng, shape: np.indices(shape)[1:].prod(axis=0),
    "all magnitudes": lambda rng, shape: rng.normal(size=shape) * 10 ** rng.uniform(-6, 6, shape),
}


@pytest.mark.parametrize("kind", MATRICES)
@pytest.mark.parametrize("shared_columns", [8, 1024])
@pytest.mark.parametrize(("rows", "width"), [(1, 1), (0, 3), (30, 30), (9, 150), (150, 9)])
def test_the_solver_reaches_scipys_total(cupy, monkeypatch, kind, shared_columns, rows, width):
    monkeypatch.setattr(_pairing, "_THREADS", 64)
    monkeypatch.setattr(_pairing, "_SHARED_COLUMNS", shared_columns)
    rng, shape = np.random.default_rng(rows), (2, rows, 2 * width)
    costs = MATRICES[kind](rng, shape).astype("f4")
    has_row, has_column = (rng.random((2, n)) < [[1], [0.7]] for n in shape[1:])
    costs[~(has_row[..., None] & has_column[:, None])] = np.nan
    chosen = cupy.ndarray((2, 2 * width), np.int32)
    _pairing.linear_sum_assignment(*map(cupy.asarray, (costs, has_row, has_column)), 2, chosen)

    for matrix, own in enumerate(chosen.get()):
        for group in np.split(np.arange(2 * width), 2):
            allowed = costs[matrix, has_row[matrix]][:, group[has_column[matrix, group]]]
            paired = group[own[group] >= 0]
            assert len(set(own[paired])) == len(paired) == min(allowed.shape)
            least = allowed[linear_sum_assignment(allowed)].sum(dtype="f8")
            assert costs[matrix, own[paired], paired].sum(dtype="f8") == pytest.approx(least, 1e-12)


@pytest.mark.parametrize("case", matching_cases.ALL)
def test_cases(cupy, case):
    assert_equals_definition(case)


def test_ties_fall_the_same_way_in_every_run(cupy):
    boxes, labels, predicted, scores = matching_cases.query_arrays(12, 40)
    arrays = boxes.round(1), labels, predicted.round(0), scores.round(0)
    first, *others = (gpubox.HungarianAssigner(backend="cuda")(*arrays) for _ in range(4))
    for other in others:
        assert_same(other, first)


def test_many_rows_of_labels_for_a_block(cupy, monkeypatch):
    monkeypatch.setattr(_sample, "MAX_GRID_X", 2)
    assert_equals_definition(matching_cases.sampling, (5, 700))


def step(boxes, labels, predicted, scores, seed, assign=None):
    proposed = gpubox.match_proposals(predicted[0], boxes, labels)
    matched = (assign or gpubox.HungarianAssigner())(boxes, labels, predicted, scores)
    return *matched, *proposed, gpubox.sample_balanced(proposed.labels, 16, seed=seed)


def test_cupy_arrays_in_give_cupy_arrays_out(cupy):
    arrays = *matching_cases.query_arrays(6, 20), np.array(-5, "i4")
    found = step(*map(cupy.asarray, arrays))
    assert_same([part.get() for part in found], step(*arrays))


def test_lists_of_cupy_arrays(cupy):
    boxes, labels, predicted, scores = matching_cases.query_arrays(6, 20)

    def on_lists(boxes, labels, predicted, scores):
        images = [[part[0, :3], part[1], part[2, :0]] for part in (boxes, labels)]
        return step(*images, [predicted[0], predicted[1]], [scores[0], scores[1]], 0)

    found = on_lists(*map(cupy.asarray, (boxes, labels, predicted, scores)))
    assert_same([part.get() for part in found], on_lists(boxes, labels, predicted, scores))


def test_host_boxes_follow_the_predictions_and_a_seed_goes_either_way(cupy):
    *arrays, seed = *matching_cases.query_arrays(6, 20), np.array(5)
    found = step(*arrays[:2], *map(cupy.asarray, arrays[2:]), seed)
    assert_same([part.get() for part in found], expected := step(*arrays, 5))
    keep = gpubox.sample_balanced(expected[4], 16, seed=cupy.asarray(seed))
    assert_array_equal(keep, expected[-1])


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_seven_launches_no_copy_and_only_the_function_waits(emulated, dtype):
    assign = gpubox.HungarianAssigner()
    boxes, labels, predicted, scores = matching_cases.query_arrays(6, 20)
    arrays = [emulated.asarray(x) for x in (boxes, labels, predicted, scores.astype(dtype))]
    for seed in 3, np.array(3), emulated.asarray(np.array(3)):
        record = traffic(emulated, lambda seed=seed: step(*arrays, seed, assign))
        assert (record.uploads, record.waits, len(record.launches)) == (0, 1, 7)
        assert record.operations == []


@pytest.mark.real_gpu
def test_a_graph_replays_on_new_predictions_and_a_new_seed(cupy):
    torch = pytest.importorskip("torch")
    arrays = [*matching_cases.query_arrays(), np.array(0)]
    tensors = [torch.from_numpy(array).cuda() for array in arrays]
    step(*tensors, assign := gpubox.HungarianAssigner())
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = step(*tensors, assign)
    for seed in 1, 2:
        arrays[2], arrays[4] = np.roll(arrays[2], 1, axis=2), np.array(seed)
        cupy.get_default_memory_pool().free_all_blocks()
        for tensor, array in zip(tensors, arrays, strict=True):
            tensor.copy_(torch.from_numpy(array))
        graph.replay()
        assert_same([part.cpu().numpy() for part in found], step(*arrays))
