// The highest few of many distinct keys, in the registers of a warp: the i-th highest in lane i.
#pragma once
#include "threads.cuh"

// A key of 0 is none. All threads of the block make each call together.
struct Shortlist {
    int size;  // From 1 to 32.
    u64 key = 0;

    // The lowest key that is on the list, or 0 while it has room.
    DEVICE u64 last() const { return __shfl_sync(ALL_LANES, key, size - 1); }

    // Here the lanes of one warp suffice.
    DEVICE void offer(u64 candidate) {
        for (unsigned better = lanes_where(candidate > last()); better;) {
            const u64 next = __shfl_sync(ALL_LANES, candidate, pop_lane(better));
            const u64 above = __shfl_up_sync(ALL_LANES, key, 1);
            if (next > key) key = lane() == 0 || above > next ? next : above;
            better &= lanes_where(candidate > last());
        }
    }

    // Gives every warp the list of the whole block.
    DEVICE void merge() {
        __shared__ u64 lists[WARPS][WARP];
        lists[warp()][lane()] = lane() < size ? key : 0;
        __syncthreads();
        for (int other = 0; other < blockDim.x / WARP; ++other)
            if (other != warp()) offer(lists[other][lane()]);
        __syncthreads();  // The next call overwrites `lists`.
        if (lane() >= size) key = 0;
    }
};
