// Sums in a fixed order, so that a loss repeats exactly.
#pragma once
#include "../common/numbers.cuh"

// Over each aligned group of so many lanes. All of the warp must call it.
template <int lanes, class T>
DEVICE T group_sum(T value) {
#pragma unroll
    for (int step = lanes / 2; step; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

// For a block of exactly THREADS threads, once in a kernel for each type. Thread 0 gets the sum.
template <class T>
DEVICE T block_total(T value) {
    __shared__ T of_warps[WARPS];
    value = group_sum<WARP>(value);
    if (lane() == 0) of_warps[warp()] = value;
    __syncthreads();
    if (warp() == 0) value = group_sum<WARPS>(of_warps[lane() % WARPS]);
    return value;
}
