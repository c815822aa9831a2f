"""Living beside other code on a GPU: its devices, its pinned memory and its graphs."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpubox
from tests.support.strategies import smooth_boxes

from .emulator import runtime

ANCHORS = smooth_boxes(np.random.default_rng(0), 50, 0.2)
BOXES = ANCHORS[:12].reshape(2, 6, 4)


class Foreign:
    """An array that speaks only `__cuda_array_interface__`, as Numba's do."""

    def __init__(self, array):
        self._array = array
        self.__cuda_array_interface__ = {
            "data": (array.data.ptr, False),
            "shape": array.shape,
            "typestr": array.dtype.str,
            "version": 3,
        }


@pytest.mark.parametrize("wrap", [lambda array: array, Foreign], ids=["CuPy", "foreign"])
@pytest.mark.parametrize(
    "call",
    [
        gpubox.flip_boxes,
        lambda boxes: gpubox.box_convert(boxes, "xyxy", "xywh"),
        lambda boxes: gpubox.crop_boxes(boxes, np.float32([0, 0, 0.5, 1])),
        lambda boxes: gpubox.box_iou(boxes, boxes, aligned=True),
        lambda boxes: gpubox.box_iou(boxes, ANCHORS),
        lambda boxes: gpubox.Assigner(ANCHORS)(boxes).matches,
        lambda boxes: gpubox.Assigner(BOXES[0]).decode(boxes),
    ],
)
def test_an_array_of_the_second_gpu_is_answered_there(emulated, call, wrap):
    with emulated.cuda.Device(1):
        boxes = emulated.asarray(BOXES)
    found = call(wrap(boxes))
    assert (found.device.id, runtime.current_device()) == (1, 0)
    assert_array_equal(found.get(), call(BOXES))


def pinned(cupy, array):
    memory = cupy.cuda.alloc_pinned_memory(array.nbytes)
    copy = np.frombuffer(memory, array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def test_the_stand_in_notices_pinned_memory_that_changes_too_soon(emulated):
    buffer = pinned(emulated, BOXES)
    uploaded = emulated.asarray(buffer)
    buffer[...] = 0
    with pytest.raises(RuntimeError, match="overwritten"):
        uploaded.get()


def test_a_pinned_buffer_may_be_refilled_as_soon_as_the_call_returns(emulated):
    crowd = np.zeros((1, 70_000, 4), "f4")  # Too large to be packed into one upload.
    crowd[0, :6] = BOXES[0]
    boxes, labels = pinned(emulated, crowd), pinned(emulated, np.int32([[1, 0, 0, 0, 0]]))
    moved = gpubox.encode_boxes(emulated.asarray(crowd[0, :6]), boxes[0, :6])
    uploaded = gpubox.box_iou(emulated.asarray(ANCHORS[:1]), boxes)
    keep = gpubox.hard_negative_mining(emulated.asarray(np.float32([[0, 1, 2, 3, 4]])), labels)
    boxes[...], labels[...] = 0, 0
    assert not moved.get().any()
    assert uploaded.get()[0, 0, 0] == 1
    assert keep.get().tolist() == [[True, False, True, True, True]]


def test_default_calls_can_be_captured(emulated):
    assign, boxes = gpubox.Assigner(ANCHORS), emulated.asarray(BOXES)

    def step():
        labels, offsets, matches = assign([boxes[0], boxes[1, :2]])
        gpubox.hard_negative_mining(matches, labels)
        gpubox.crop_boxes(gpubox.flip_boxes(assign.decode(offsets)), (0, 0, 0.5, 1))
        return assign.detect(offsets, labels[..., None] > 0, background=False).counts

    expected = step().get()
    with runtime.capture():
        found = step()
        with pytest.raises(RuntimeError, match="Capture"):
            gpubox.Assigner(ANCHORS)(boxes)
    assert_array_equal(found.get(), expected)
