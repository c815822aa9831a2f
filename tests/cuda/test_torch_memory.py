"""Handing memory between torch and the real CuPy, which needs no GPU until an element is read."""

import numpy as np
import pytest

torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")

from gpubox._arrays import _torch_gpu, gpu  # noqa: E402


@pytest.fixture(autouse=True)
def host_as_gpu_0(monkeypatch):
    empty = torch.empty
    monkeypatch.setattr(gpu, "current_device", lambda: 0)
    monkeypatch.setattr(torch, "empty", lambda size, dtype, device: empty(size, dtype=dtype))
    monkeypatch.setattr(torch.Tensor, "get_device", lambda _: 0)
    with cupy.cuda.using_allocator(_torch_gpu._allocate):
        yield


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64", "bool"])
@pytest.mark.parametrize("shape", [(3, 5, 4), ()])
def test_a_result_is_torch_memory_and_goes_back_without_a_copy(dtype, shape):
    result = cupy.empty((1, *shape), dtype)[0, ...]
    tensor = _torch_gpu.from_cupy(result)
    assert (tensor.data_ptr(), tensor.shape) == (result.data.ptr, shape)
    assert tensor.dtype == getattr(torch, dtype)


def test_an_argument_is_viewed_where_it_lies():
    tensor = torch.ones(6, 4, requires_grad=True)[2:]
    view = _torch_gpu.to_cupy(tensor)
    assert gpu.is_cupy(view)
    assert (view.data.ptr, view.shape, view.dtype) == (tensor.data_ptr(), (4, 4), np.float32)


def test_cupy_takes_a_stream_by_its_handle():
    assert _torch_gpu._cupy_stream(0xABC0).ptr == 0xABC0
