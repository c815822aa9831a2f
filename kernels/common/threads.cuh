// Integer types, and what the threads of a warp or a block compute together.
//
// No source includes a system header, so NVRTC alone can compile them. The launch code defines
// THREADS, the most threads in a block, and the element types that a file names. It passes a Python
// int as an i64 and a Python float as a double.
#pragma once

using i64 = long long;
using u64 = unsigned long long;

constexpr int WARP = 32;
constexpr int WARPS = THREADS / WARP;
constexpr unsigned ALL_LANES = 0xffffffffu;

#ifndef BLOCKS_PER_SM
#define BLOCKS_PER_SM 0  // The compiler chooses.
#endif
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
#define DEVICE __device__ __forceinline__

DEVICE int lane() { return threadIdx.x % WARP; }
DEVICE int warp() { return threadIdx.x / WARP; }

DEVICE unsigned lanes_where(bool condition) { return __ballot_sync(ALL_LANES, condition); }

DEVICE unsigned lanes_below(int end) { return end >= WARP ? ALL_LANES : (1u << max(end, 0)) - 1; }

// Removes the lowest lane from a set, and returns it.
DEVICE int pop_lane(unsigned& lanes) {
    const int lowest = __ffs(lanes) - 1;
    lanes &= lanes - 1;
    return lowest;
}

// Keeps the lowest flat index of a wrong prediction, as gpubox/_backends/protocol.py describes.
DEVICE void note_finding(unsigned* finding, i64 index) { atomicMax(finding, ~unsigned(index)); }

// These two work on each aligned group of so many lanes. All of the warp must call them.
template <int lanes = WARP, class T>
DEVICE T warp_sum(T value) {
#pragma unroll
    for (int step = lanes / 2; step; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

template <int lanes = WARP, class T>
DEVICE T warp_max(T value) {
#pragma unroll
    for (int step = lanes / 2; step; step /= 2)
        value = max(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}

// For a block of any number of whole warps.
template <class T>
DEVICE T block_max(T value) {
    __shared__ T maxima[WARPS];
    value = warp_max(value);
    if (lane() == 0) maxima[warp()] = value;
    __syncthreads();
    for (int other = 0; other < blockDim.x / WARP; ++other) value = max(value, maxima[other]);
    __syncthreads();  // The next call overwrites `maxima`.
    return value;
}

struct Sums {
    int before;  // Over the threads below this one.
    int total;
};

// For a block of exactly THREADS threads.
DEVICE Sums block_sums(int value) {
    __shared__ int warp_totals[WARPS];
    int running = value;
    for (int step = 1; step < WARP; step *= 2) {
        const int below = __shfl_up_sync(ALL_LANES, running, step);
        if (lane() >= step) running += below;
    }
    if (lane() == WARP - 1) warp_totals[warp()] = running;
    __syncthreads();
    Sums sums = {running - value, 0};
    for (int other = 0; other < WARPS; ++other) {
        if (other < warp()) sums.before += warp_totals[other];
        sums.total += warp_totals[other];
    }
    __syncthreads();  // The next call overwrites `warp_totals`.
    return sums;
}
