"""The GPU as the timings see it, and the CPU that stands in for it in a rehearsal."""

import statistics
import time

import numpy as np
import torch

from gpubox._arrays import gpu


class Gpu:
    torch_device = "cuda"
    compiler = "inductor"
    seconds_per_timing = 0.3
    copy_bytes = 1 << 31

    def __init__(self):
        self.cupy = self.peer_cupy = gpu.cupy()

    def to_torch(self, array):
        return torch.from_numpy(np.array(array)).to(self.torch_device)

    def wait(self):
        self.cupy.cuda.runtime.deviceSynchronize()

    def wall_time(self, call):
        """Median seconds from the call until the GPU has finished."""
        times, deadline = [], time.perf_counter() + self.seconds_per_timing
        self.wait()
        while len(times) < 3 or time.perf_counter() < deadline:
            start = time.perf_counter()
            call()
            self.wait()
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    def device_time(self, call, wall_time):
        """Median seconds between two events around a call on the default stream.

        The call is queued while the GPU is held up, so the host's share is left out, unless the
        call itself waits.
        """
        times = []
        for _ in range(5):
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            torch.cuda._sleep(int(4e9 * min(wall_time + 1e-4, 0.01)))  # In clock cycles.
            start.record()
            call()
            stop.record()
            stop.synchronize()
            times.append(start.elapsed_time(stop) / 1e3)
        return statistics.median(times)

    def peak_memory(self, call):
        """The most bytes that one call holds in torch's and CuPy's pools, its results included."""
        pool, before = self.cupy.cuda.MemoryPool(), torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        with self.cupy.cuda.using_allocator(pool.malloc):
            results = call()
        self.wait()
        peak = pool.total_bytes() + torch.cuda.max_memory_allocated() - before
        del results
        return peak

    def as_graph(self, function, inputs):
        """`function` as a CUDA graph. A call copies its tensors in, and replays."""
        fixed, graph = [tensor.clone() for tensor in inputs], torch.cuda.CUDAGraph()
        function(*fixed)
        with torch.cuda.graph(graph):
            results = function(*fixed)

        def replay(*tensors):
            for place, tensor in zip(fixed, tensors, strict=True):
                place.copy_(tensor)
            graph.replay()
            return results

        return replay

    def copy_bandwidth(self):
        """Bytes a second of a large copy, counting those read and those written."""
        source = torch.zeros(self.copy_bytes, dtype=torch.uint8, device=self.torch_device)
        target = torch.empty_like(source)
        return 2 * source.nbytes / self.wall_time(lambda: target.copy_(source))

    def release_memory(self):
        self.cupy.get_default_memory_pool().free_all_blocks()
        torch.cuda.empty_cache()


class Rehearsal(Gpu):
    """gpubox runs in the emulator, and the peers on the CPU. Its figures mean nothing."""

    torch_device = "cpu"
    seconds_per_timing = 0
    copy_bytes = 1 << 10

    def __init__(self, compiler):
        """The compiler "eager" traces as the real one does, and generates no code."""
        self.cupy, self.peer_cupy, self.compiler = gpu.cupy(), np, compiler

    def wait(self):
        self.cupy.cuda.get_current_stream().synchronize()

    def device_time(self, call, wall_time):
        return None

    def peak_memory(self, call):
        return None

    def as_graph(self, function, inputs):
        function(*inputs)  # As before a capture, which is when `torch.compile` does its work.
        return function

    def release_memory(self):
        """The emulator keeps no pool."""
