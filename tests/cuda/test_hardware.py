"""What only a real GPU can show: true races, huge outputs, streams, graphs and other libraries."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpubox
from tests.support.strategies import smooth_boxes

from .cases import assert_same, colliding_boxes

pytestmark = pytest.mark.real_gpu

ANCHORS = gpubox.anchors.ssd300()
BOXES = smooth_boxes(np.random.default_rng(0), 64, 0.05).reshape(2, 4, 8, 4)  # Two batches.
STALL = """extern "C" __global__ void stall() {
    for (const long long start = clock64(); clock64() - start < 500000000;) {}
}"""


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def training_step(assign, boxes):
    """Every call that can be captured, each fed by the one before."""
    labels, offsets, matches = assign(boxes)
    keep = gpubox.hard_negative_mining(matches, labels)
    found = assign.detect(offsets, labels[..., None], background=False, iou_threshold=1)
    assign.decode(offsets)
    return labels, offsets, matches, keep, gpubox.box_iou(boxes, boxes), found.counts


def expected_step(boxes):
    return training_step(gpubox.Assigner(ANCHORS, backend="numpy"), boxes)


def test_1000_repeats_of_a_batch_full_of_collisions(cupy):
    anchors, boxes = colliding_boxes(16, 200)
    assign, on_gpu = gpubox.Assigner(anchors), cupy.asarray(boxes)
    first = assign(on_gpu)
    assert_same([part.get() for part in first], gpubox.Assigner(anchors, backend="numpy")(boxes))
    for _ in range(1000):
        assert all(map(cupy.array_equal, assign(on_gpu), first))


class TestHugeOutputs:
    """More than 2**31 elements each, which takes up to 15 GB."""

    @pytest.fixture(autouse=True)
    def release_memory(self, cupy):
        yield
        cupy.get_default_memory_pool().free_all_blocks()

    def test_iou(self, cupy):
        boxes = smooth_boxes(np.random.default_rng(1), 46_400)
        found = gpubox.box_iou(cupy.asarray(boxes), boxes)
        assert found.size > 2**31
        assert_array_equal(found[::4639].get(), gpubox.box_iou(boxes[::4639], boxes))
        assert_array_equal(found[-1:].get(), gpubox.box_iou(boxes[-1:], boxes))

    def test_offsets(self, cupy):
        boxes = np.tile(BOXES[0], (15_400, 1, 1))
        found = gpubox.Assigner(ANCHORS, device="cuda")(boxes)
        assert found.offsets.size > 2**31
        assert_same([part[-4:].get() for part in found], expected_step(BOXES[0])[:3])

    def test_mining(self, cupy):
        losses = cupy.zeros((3, 2**30 - 2**28), "f4")
        losses[:, -1] = 1
        keep = gpubox.hard_negative_mining(losses, losses < 0, min_negatives=2)
        assert keep.size > 2**31
        assert [int(cupy.count_nonzero(row)) for row in keep] == [2, 2, 2]
        assert keep[:, [0, -1]].all()


@pytest.mark.parametrize("ordered", [True, False])
def test_cupy_work_follows_the_current_stream(cupy, ordered):
    assign, source = gpubox.Assigner(ANCHORS), cupy.asarray(BOXES[0])
    boxes, stall = cupy.zeros_like(source), cupy.RawKernel(STALL, "stall")
    stall.compile()
    writer, other = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    reader = writer if ordered else other
    cupy.cuda.Device().synchronize()
    with reader:
        assign(boxes)  # Compiling and allocating would hide a missing order by waiting.
    reader.synchronize()

    with writer:
        stall((1,), (1,), ())
        boxes.data.copy_from_device_async(source.data, source.nbytes)
    with reader:
        matches = assign(boxes).matches
    assert not writer.done
    cupy.cuda.Device().synchronize()
    assert np.array_equal(matches.get(), expected_step(BOXES[0])[2]) == ordered


@pytest.mark.parametrize("ordered", [True, False])
def test_torch_work_follows_the_current_stream(cupy, torch, monkeypatch, ordered):
    if not ordered:
        elsewhere = cupy.cuda.Stream(non_blocking=True)
        monkeypatch.setattr("gpubox._arrays._torch_gpu.current_stream", lambda _: elsewhere)
    assign, source = gpubox.Assigner(ANCHORS), torch.from_numpy(BOXES[0]).cuda()
    boxes, stream = torch.zeros_like(source), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        assign(boxes)
        torch.cuda.synchronize()
        torch.cuda._sleep(500_000_000)
        boxes.copy_(source)
        matches = assign(boxes).matches
    assert not stream.query()
    torch.cuda.synchronize()
    assert np.array_equal(matches.cpu(), expected_step(BOXES[0])[2]) == ordered


def test_a_cupy_graph_replays_on_new_boxes(cupy):
    assign, stream = gpubox.Assigner(ANCHORS), cupy.cuda.Stream(non_blocking=True)
    with stream:
        boxes = cupy.asarray(BOXES[0])
        training_step(assign, boxes)
        # A pool of its own keeps the graph's temporaries from being handed out again.
        pool = cupy.cuda.MemoryPool()
        with cupy.cuda.using_allocator(pool.malloc):
            stream.begin_capture()
            found = training_step(assign, boxes)
            graph = stream.end_capture()
        for batch in BOXES[::-1]:
            boxes.set(batch)
            graph.launch()
            assert_same([part.get() for part in found], expected_step(batch))


def test_a_torch_graph_replays_on_new_boxes(cupy, torch):
    assign, boxes = gpubox.Assigner(ANCHORS), torch.from_numpy(BOXES[0]).cuda()
    training_step(assign, boxes)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = training_step(assign, boxes)
    for batch in BOXES[::-1]:
        cupy.get_default_memory_pool().free_all_blocks()
        boxes.copy_(torch.from_numpy(batch))
        graph.replay()
        assert_same([part.cpu().numpy() for part in found], expected_step(batch))


def hand_over(library, cupy):
    """How to upload an array with a library, its address, and the type that results should have."""
    if library == "cupy":
        return cupy.asarray, lambda x: x.data.ptr, cupy.ndarray
    module = pytest.importorskip(library)
    if library == "torch":
        return lambda x: module.from_numpy(x).cuda(), module.Tensor.data_ptr, module.Tensor
    if library == "jax":
        return module.device_put, lambda x: x.unsafe_buffer_pointer(), module.Array
    return module.to_device, lambda x: x.__cuda_array_interface__["data"][0], cupy.ndarray


@pytest.mark.parametrize("library", ["cupy", "torch", "jax", "numba.cuda"])
def test_results_come_back_in_the_callers_library(cupy, library):
    upload, _, result_type = hand_over(library, cupy)
    found = training_step(gpubox.Assigner(ANCHORS), upload(BOXES[0]))
    assert all(isinstance(part, result_type) for part in found)
    assert_same([cupy.from_dlpack(part).get() for part in found], expected_step(BOXES[0]))


@pytest.mark.parametrize(
    "library",
    [
        "cupy",
        "torch",
        "numba.cuda",
        pytest.param("jax", marks=pytest.mark.xfail(reason="outside `jit`, copied for safety")),
    ],
)
def test_kernels_use_the_callers_memory(cupy, monkeypatch, library):
    upload, address, _ = hand_over(library, cupy)
    backend, seen = gpubox._backends.named_backend("cuda"), []
    real_iou = backend.iou

    def watched_iou(a, b, kind, result):
        real_iou(a, b, kind, result)
        seen.extend([a.data.ptr, result.data.ptr])

    monkeypatch.setattr(backend, "iou", watched_iou)
    boxes = upload(BOXES[0])
    result = gpubox.box_iou(boxes, boxes)
    assert seen == [address(boxes), address(result)]


def test_jit_runs_kernels_on_xlas_own_stream(cupy):
    jax, assign = pytest.importorskip("jax"), gpubox.Assigner(ANCHORS)
    step = jax.jit(lambda boxes: assign(boxes * 1).matches + 0)
    for batch in BOXES:
        assert_array_equal(step(batch), expected_step(batch)[2])


def test_torch_compile_with_a_graph(cupy, torch):
    assign = gpubox.Assigner(ANCHORS)
    step = torch.compile(lambda boxes: assign(boxes).matches + 0, mode="reduce-overhead")
    for batch in *BOXES, *BOXES:
        assert_array_equal(step(torch.from_numpy(batch).cuda()).cpu(), expected_step(batch)[2])


def test_a_fault_arrives_from_a_call_that_did_not_wait_and_from_a_graph(cupy, torch):
    assign, boxes = gpubox.Assigner(ANCHORS), torch.from_numpy(BOXES[0]).cuda()
    sound = boxes.clone()
    assign(boxes)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        assign(boxes)
    boxes[2, 5, 0] = torch.nan
    for run in graph.replay, lambda: assign(boxes):
        torch.cuda._sleep(500_000_000)
        run()
        assign(sound)
        assert not torch.cuda.current_stream().query()
        torch.cuda.synchronize()
        with pytest.raises(ValueError, match=r"image 2, row 5 .*earlier call"):
            assign(sound)


def test_reduce_overhead_leaves_out_what_it_cannot_capture(cupy, torch):
    assign = gpubox.Assigner(ANCHORS, device="cuda")
    step = torch.compile(lambda boxes: training_step(assign, boxes), mode="reduce-overhead")
    for batch in *BOXES, *BOXES:
        found = step(torch.from_numpy(batch))
        assert_same([part.cpu().numpy() for part in found], expected_step(batch))


def test_torch_tensors_that_are_not_plain(torch):
    boxes = torch.from_numpy(BOXES[0]).cuda()
    strided = boxes.transpose(0, 1).contiguous().transpose(0, 1)
    assign = gpubox.Assigner(ANCHORS)
    for given in strided, boxes.half(), boxes.bfloat16(), boxes.clone().requires_grad_():
        expected = assign(given.detach().float().cpu().numpy())
        assert_same([part.cpu().numpy() for part in assign(given)], expected)

    uploaded = gpubox.Assigner(ANCHORS, device="cuda")(boxes.cpu())
    assert all(part.is_cuda for part in uploaded)
    kept = gpubox.nms(boxes[0], boxes[0, :, 0], 0.1)
    assert kept.tolist() == gpubox.nms(BOXES[0, 0], BOXES[0, 0, :, 0], 0.1).tolist()
