// Sums in a fixed order, so that a loss repeats exactly.
#pragma once
#include "../common/numbers.cuh"

// For a block of exactly THREADS threads, once in a kernel for each type. Thread 0 gets the sum.
template <class T>
DEVICE T block_total(T value) {
    __shared__ T of_warps[WARPS];
    value = warp_sum(value);
    if (lane() == 0) of_warps[warp()] = value;
    __syncthreads();
    if (warp() == 0) value = warp_sum<WARPS>(of_warps[lane() % WARPS]);
    return value;
}
