"""The emulator refuses what a GPU or CuPy would, and leaves no trace."""

import numpy as np
import pytest

import gpubox
from gpubox._arrays import gpu

from .emulator import KernelError, emulated_gpu
from .emulator.memory import POISON

SOURCE = """
#define THREADS 64
#define KERNEL extern "C" __global__ void
struct alignas(16) Wide { int values[4]; };

KERNEL write_at(int* data, long long index) { data[index] = 1; }
KERNEL read_at(int* data, long long index) { data[0] = data[index]; }
KERNEL wide_at(int* data, long long index) { *reinterpret_cast<Wide*>(data + index) = {}; }
KERNEL shared_at(int* data, long long index) {
    __shared__ volatile int values[8];
    data[0] = values[index];
}
KERNEL barrier_below(int*, long long end) { if (threadIdx.x < end) __syncthreads(); }
KERNEL ballot_below(int*, long long end) { if (threadIdx.x < end) __ballot_sync(~0u, true); }
"""


def launch(cupy, name, argument, grid=(1,), block=(64,)):
    data = cupy.empty(7, "i4")
    cupy.RawKernel(SOURCE, name)(grid, block, (data, argument))
    return data.get()


@pytest.mark.parametrize(
    ("name", "sound", "faulty", "complaint"),
    [
        ("write_at", 6, 7, "outside a buffer"),
        ("read_at", 6, 8, "outside a buffer"),
        ("read_at", 0, -1, "outside a buffer"),
        ("wide_at", 0, 1, "misaligned"),
        ("shared_at", 7, 8, "outside an array"),
        ("barrier_below", 64, 32, "missed a barrier"),
        ("ballot_below", 32, 31, "missed a shuffle or ballot"),
        ("write_at", 0, 0.0, "was given"),
    ],
)
def test_faults_are_reported(emulated, name, sound, faulty, complaint):
    def launch_in_each_layout():  # A buffer touches one of its two guard pages, by chance.
        for _ in range(30):
            launch(emulated, name, faulty)

    with pytest.raises(KernelError, match=complaint):
        launch_in_each_layout()
    launch(emulated, name, sound)


@pytest.mark.parametrize(("grid", "block"), [((0,), (32,)), ((1, 2**16), (32,)), ((1,), (96,))])
def test_launch_limits_hold(emulated, grid, block):
    with pytest.raises(KernelError, match="a bad"):
        launch(emulated, "write_at", 0, grid, block)


def test_global_and_shared_memory_start_poisoned(emulated):
    assert set(launch(emulated, "shared_at", 0).view("u1")) == {POISON}


def test_host_and_device_arrays_do_not_mix(cupy):
    host = np.ones(3)
    device = cupy.asarray(host)
    for mistake in lambda: device + host, lambda: cupy.maximum(device, host), device.__array__:
        with pytest.raises(TypeError):
            mistake()


def test_the_stand_in_offers_nothing_that_cupy_lacks(emulated):
    real = pytest.importorskip("cupy")
    assert set(dir(real)) >= emulated._FUNCTIONS
    assert set(dir(real.ndarray)) >= emulated._METHODS
    assert set(vars(emulated.cuda)) <= set(dir(real.cuda))
    assert set(vars(emulated.cuda.runtime)) <= set(dir(real.cuda.runtime))
    assert real.ndarray.__module__ == emulated.ndarray.__module__


def test_emulation_leaves_no_trace():
    before = gpubox.available_backends(), gpu.cupy
    with emulated_gpu():
        assert "cuda" in gpubox.available_backends()
    assert (gpubox.available_backends(), gpu.cupy) == before
