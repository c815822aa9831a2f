"""The memory of a large result is used again, but never while anything refers to it."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpubox
from gpubox._arrays import _memory, aligned_empty
from tests.support.processes import run_python

pytestmark = pytest.mark.skipif(not _memory._CAN_RECYCLE, reason="needs Linux")
LARGE = 3000, 3000


@pytest.fixture(autouse=True)
def no_spares():
    gc.collect()
    _memory.spare_blocks.clear()


def test_a_dropped_result_lends_its_memory_to_the_next():
    boxes = np.tile(np.float32([0, 0, 1, 1]), (3000, 1))
    gpubox.box_iou(boxes, boxes)
    assert len(_memory.spare_blocks) == 1
    again = gpubox.box_iou(boxes, boxes + 1)
    assert not _memory.spare_blocks
    assert not again.any()


@pytest.mark.parametrize(
    "hold", [lambda x: x[5].reshape(3, -1).T.view("i4"), memoryview, np.from_dlpack], ids=range(3)
)
def test_any_view_keeps_it(hold):
    first = aligned_empty(LARGE, np.float32)
    first[...] = 0
    held = hold(first)
    del first
    aligned_empty(LARGE, np.float32)[...] = 1
    assert not np.asarray(held).any()


def test_only_two_blocks_are_kept_and_none_serves_a_much_smaller_result():
    results = [aligned_empty((2, *LARGE), np.float32) for _ in range(4)]
    del results
    smaller = aligned_empty(LARGE, np.float32)
    assert len(_memory.spare_blocks) == 2
    assert smaller.ctypes.data % _memory.ALIGNMENT == 0


def test_threads_never_share_a_block():
    def work(value):
        for _ in range(10):
            own = aligned_empty(LARGE, np.float32)
            own[...] = value
            assert own.min() == own.max() == value

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_a_forked_child_has_blocks_of_its_own():
    code = """
        import os
        from gpubox._arrays import aligned_empty

        result = aligned_empty((3000, 3000), "f4")
        result[...] = 1
        if not (child := os.fork()):
            del result
            aligned_empty((3000, 3000), "f4")[...] = 2
            os._exit(0)
        os.waitpid(child, 0)
        print(result.min(), result.max())
    """
    assert run_python(code) == "1.0 1.0\n"
