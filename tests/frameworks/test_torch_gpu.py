"""Calls led by torch's CUDA tensors, under the emulator. Host tensors play that part."""

import weakref
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import gpubox
from tests.cuda.emulator import emulated_gpu, runtime
from tests.support.strategies import smooth_boxes

ANCHORS = smooth_boxes(np.random.default_rng(0), 50, 0.2)
BOXES = ANCHORS[:12].reshape(2, 6, 4)
LABELS = np.arange(1, 13).reshape(2, 6)
SIDE_STREAM = 0xABC0


@pytest.fixture(params=[0, 1])
def device(request):
    return request.param


@pytest.fixture
def cupy(monkeypatch, device):
    """While this lasts, every tensor claims to be on `device`, and torch to be on a side stream."""

    @contextmanager
    def torch_device(index):
        outer = runtime.current_device()
        runtime.set_device(index)
        yield
        runtime.set_device(outer, makes_context=False)

    empty, stream = torch.empty, SimpleNamespace(cuda_stream=SIDE_STREAM)
    monkeypatch.setattr(torch, "empty", lambda size, dtype, device: empty(size, dtype=dtype))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: stream)
    monkeypatch.setattr(torch.cuda, "device", torch_device)
    for name, value in {"is_cuda": True, "is_cpu": False, "get_device": lambda _: device}.items():
        monkeypatch.setattr(torch.Tensor, name, value, raising=False)
    with emulated_gpu() as module:
        yield module


def on_gpu(cupy, device, array):
    with cupy.cuda.Device(device):
        array = cupy.asarray(array)
    runtime.record.clear()
    return array


def test_results_are_torchs_own_tensors(cupy):
    assign = gpubox.Assigner(ANCHORS)
    boxes, labels = torch.tensor(BOXES), torch.tensor(LABELS)
    for given in (boxes, labels), (list(boxes), list(labels)):
        for found, expected in zip(assign(*given), assign(BOXES, LABELS), strict=True):
            assert found._base is None
            assert_allclose(found.numpy(), expected, atol=1e-6, strict=True)
    kept = gpubox.nms(boxes[0], labels[0], 0.1)
    assert kept.tolist() == gpubox.nms(BOXES[0], LABELS[0], 0.1).tolist()
    assert {entry[1] for entry in runtime.record.order} == {SIDE_STREAM}


def test_a_call_keeps_no_tensor_alive(cupy):
    boxes = torch.tensor(BOXES)
    targets = gpubox.Assigner(ANCHORS)(boxes, torch.tensor(LABELS))
    watched = [weakref.ref(tensor) for tensor in (boxes, *targets)]
    del boxes, targets
    assert [reference() for reference in watched] == [None] * 4


@pytest.mark.parametrize("kind", [gpubox.Assigner, gpubox.ATSSAssigner])
def test_what_outlives_a_call_is_not_in_torchs_memory(cupy, monkeypatch, kind):
    empty, made = torch.empty, []

    def watched(*arguments, **options):
        made.append(weakref.ref(tensor := empty(*arguments, **options)))
        return tensor

    monkeypatch.setattr(torch, "empty", watched)
    assign = kind(gpubox.anchors.points((32, 32), [8]))
    assign(torch.tensor(BOXES))
    if kind is gpubox.Assigner:
        assign.detect(torch.zeros(16, 4), torch.full((16, 2), 0.5))
    assert made
    assert not any(reference() is not None for reference in made)


def test_one_address_may_hold_other_shapes_and_dtypes_in_turn(cupy):
    memory = torch.zeros(48, dtype=torch.float64)
    for dtype, shape in (torch.float32, (2, 6)), (torch.float32, (3, 4)), (torch.float64, (3, 4)):
        boxes = memory.view(dtype)[:48].view(*shape, 4)
        boxes.numpy()[:] = BOXES.reshape(*shape, 4)
        expected = gpubox.Assigner(ANCHORS)(BOXES.reshape(*shape, 4)).matches
        assert_array_equal(gpubox.Assigner(ANCHORS)(boxes).matches.numpy(), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_read_where_it_lies(cupy, dtype):
    losses = torch.randn(2, 40).to(dtype)
    labels = np.tile(np.arange(40) % 9 == 0, (2, 1))
    keep = gpubox.hard_negative_mining(losses, torch.tensor(labels))
    assert (len(runtime.record.launches), runtime.record.operations) == (1, [])
    assert_array_equal(keep.numpy(), gpubox.hard_negative_mining(losses.float().numpy(), labels))


def test_a_cupy_argument_is_ordered_with_torchs_stream_both_ways(cupy, device):
    labels = on_gpu(cupy, device, LABELS - 3)
    gpubox.hard_negative_mining(torch.rand(2, 6), labels)
    wanted = [("wait", SIDE_STREAM, 0), ("launch", SIDE_STREAM), ("wait", 0, SIDE_STREAM)]
    assert runtime.record.order == wanted


def test_a_capture_waits_for_no_other_stream(cupy, device):
    labels = on_gpu(cupy, device, LABELS - 3)
    with runtime.capture():
        gpubox.hard_negative_mining(torch.rand(2, 6), labels)
    assert runtime.record.order == [("launch", SIDE_STREAM)]


def test_no_context_is_made_on_another_gpu(cupy, device):
    gpubox.Assigner(ANCHORS)(torch.tensor(BOXES), LABELS)
    assert runtime.record.contexts <= {device}
    assert runtime.current_device() == 0


def test_the_callers_cupy_stream_and_allocator_stay(cupy, device):
    runtime.set_device(device)
    own = cupy.cuda.Stream()
    own.use()
    gpubox.box_iou(torch.tensor(BOXES), torch.tensor(BOXES))
    with pytest.raises(ValueError, match="shape"):
        gpubox.box_iou(torch.ones(3), torch.ones(3))
    assert cupy.cuda.get_current_stream() is own
    assert cupy.cuda.get_allocator() is None
