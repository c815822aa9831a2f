"""Threads, forks, interrupts and long runs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpubox
from tests.support.busy import are_equal, busy_calls
from tests.support.processes import run_python
from tests.support.strategies import smooth_boxes

BUSY = """
import itertools, os, signal, threading
from tests.support.busy import are_equal, busy_calls

jobs = [(call, call()) for call in busy_calls().values()]
assert any(thread.name == "gpubox" for thread in threading.enumerate())
"""


def test_eight_threads_on_one_assigner():
    rng, anchors = np.random.default_rng(0), gpubox.anchors.ssd300()
    batches = [smooth_boxes(rng, 16 * 8).reshape(16, 8, 4) for _ in range(8)]
    expected = [gpubox.Assigner(anchors, backend="numpy")(boxes).matches for boxes in batches]
    assign = gpubox.Assigner(anchors)

    def work(index):
        for _ in range(30):
            assert_array_equal(assign(batches[index]).matches, expected[index])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_eight_threads_in_every_kernel():
    jobs = [(call, call()) for seed in (0, 1) for call in busy_calls(seed).values()]

    def work(index):
        order = np.random.default_rng(index).permutation(3 * len(jobs)) % len(jobs)
        return all(are_equal(jobs[turn][0](), jobs[turn][1]) for turn in order)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_fork_while_the_pool_is_busy():
    code = """
def keep_busy():
    while not stop:
        for call, _ in jobs:
            call()

stop = False
thread = threading.Thread(target=keep_busy)
thread.start()
statuses = []
for _ in range(20):
    if not (child := os.fork()):
        signal.alarm(60)
        right = all(are_equal(call(), expected) for call, expected in jobs)
        os._exit(0 if right and threading.active_count() > 1 else 1)
    statuses.append(os.waitpid(child, 0)[1])
stop = True
thread.join()
print(set(statuses))
"""
    assert run_python(BUSY + code, NUMBA_NUM_THREADS="3") == "{0}\n"


def test_ctrl_c_leaves_everything_usable():
    code = """
signal.signal(signal.SIGALRM, signal.default_int_handler)
right = 0
for attempt, (call, expected) in zip(range(200), itertools.cycle(jobs)):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.0005 + attempt * 3e-6)
        while True:
            call()
    except KeyboardInterrupt:
        right += are_equal(call(), expected)
print(right)
"""
    assert run_python(BUSY + code, NUMBA_NUM_THREADS="3") == "200\n"


@pytest.mark.heavy
def test_memory_does_not_grow_over_100_000_calls():
    code = """
        import resource
        import numpy as np
        import gpubox

        anchors = gpubox.anchors.grid((64, 64), [4], [20])
        assign = gpubox.Assigner(anchors)
        boxes = np.float32([[0.1, 0.1, 0.2, 0.2]] * 3)  # They collide.
        scores = np.full((16, 2), 0.5, "f4")

        points = gpubox.anchors.points((64, 64), [16])
        aligned, hungarian = gpubox.TaskAlignedAssigner(points), gpubox.HungarianAssigner()

        def peak_after(rounds):
            for _ in range(rounds):
                targets = assign(boxes)
                gpubox.hard_negative_mining(scores[:, 0], targets.labels)
                gpubox.box_iou(boxes, anchors)
                gpubox.nms(anchors, scores[:, 0], 0.5)
                assign.detect(targets.offsets, scores)
                aligned(boxes, [1, 1, 2], points, scores)
                hungarian(boxes, [1, 1, 2], points, scores)
                gpubox.focal_loss(scores, targets.labels, return_gradient=True)
                gpubox.multibox_loss(scores, targets.offsets, targets, return_gradient=True)
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        before = peak_after(1000)
        print(peak_after(100_000) / before)
    """
    run_python(code.replace("100_000", "1"))  # Compiling would raise the first peak.
    assert float(run_python(code)) < 1.01
