"""Each library's loops, gathers, scatters and top-k against plain Python."""

import operator

import numpy as np
import pytest
import torch

from gpubox._arrays import library_of
from tests.support.libraries import WAYS, runner

every_way = pytest.mark.parametrize("way", WAYS)
RANDOM = np.random.default_rng(0)
INDICES = RANDOM.integers(0, 5, (3, 2, 4), dtype=np.int32)


@every_way
@pytest.mark.parametrize("indices", [INDICES, INDICES[:, 0, 0]])
def test_take(way, indices):
    boxes = RANDOM.random((3, 5, 4), np.float32)
    found = runner(way, lambda library, *arrays: library.take(*arrays))(boxes, indices)
    np.testing.assert_array_equal(found, [x[i] for x, i in zip(boxes, indices, strict=True)])


@every_way
@pytest.mark.parametrize("combine", ["set", "add", "max", "min"])
def test_scatter(way, combine):
    target = RANDOM.integers(0, 9, (3, 5), dtype=np.int32)
    values = INDICES * 2 if combine == "set" else RANDOM.integers(0, 9, (3, 2, 4), dtype=np.int32)
    mask = RANDOM.random(INDICES.shape) < 0.6
    scatter = runner(way, lambda library, *arrays: library.scatter(*arrays, combine))
    found = scatter(target, np.where(mask, INDICES, -7), values, mask)

    merge = {"set": lambda _, new: new, "add": operator.add, "max": max, "min": min}[combine]
    for place in map(tuple, np.argwhere(mask)):
        own = place[0], INDICES[place]
        target[own] = merge(target[own], values[place])
    np.testing.assert_array_equal(found, target)


@every_way
@pytest.mark.parametrize("pool", [np.float32([-np.inf, -0.0, 0, 1]), np.int32([-(2**31), 0, 7])])
@pytest.mark.parametrize(("name", "images"), [("top_k", 3), ("select_top_k", 1)])
def test_top_k_takes_the_first_among_equals(way, pool, name, images):
    x = RANDOM.choice(pool, (images, 200))
    values, indices = runner(way, lambda library, x: getattr(library, name)(x, 150))(x)
    wanted = [sorted(range(200), key=lambda i, row=row: -row[i])[:150] for row in x.tolist()]
    np.testing.assert_array_equal(indices, np.int32(wanted), strict=True)
    np.testing.assert_array_equal(values, np.take_along_axis(x, indices, 1))


def halvings(library, x):
    def count(x):
        def halve(x, turns):
            return x // 2, library.xp.where(x > 0, turns + 1, turns)

        return library.loop(lambda x, _: x > 0, halve, (x, library.xp.zeros_like(x)))

    return library.map(count, x)[1]


@every_way
def test_a_loop_lasts_as_long_as_its_slowest_image(way):
    assert runner(way, halvings)(np.int32([0, 1, 1000])).tolist() == [0, 1, 10]


def test_loops_under_the_transforms_of_torch():
    x = torch.tensor([[0, 1], [1000, 5]], dtype=torch.int32)
    library = library_of(x)
    for transform in torch.vmap, lambda f: torch.compile(f, fullgraph=True, backend="aot_eager"):
        assert transform(lambda x: halvings(library, x))(x).tolist() == [[0, 1], [10, 3]]
    assert halvings(library, x.to("meta")).shape == (2, 2)
