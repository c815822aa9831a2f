// Non-maximum suppression of sorted boxes, a stripe of THREADS boxes at a time, in fixed memory.
//
// In both kernels a thread owns one box of the stripe. `compare_stripe` spreads the pairs over the
// GPU: a block owns every `gridDim.y`-th word of 32 earlier boxes. `settle_stripe` is one block.
#include "suppress.cuh"

DEVICE int class_start(const i64* starts, int classes, int row) {
    int low = 0, high = classes;
    while (high - low > 1) {
        const int middle = low + (high - low) / 2;
        if (starts[middle] <= row) low = middle;
        else high = middle;
    }
    return starts[low];
}

// Drops the boxes that a kept box of an earlier stripe suppresses, and notes the rivals of each
// within the stripe.
KERNEL compare_stripe(const Box* __restrict__ boxes,   // (N,)
                      const i64* __restrict__ starts,  // (classes + 1,)
                      i64 N, i64 classes, double iou_above, i64 stripe_start,
                      bool* keep,                      // (N,), all true at first
                      unsigned* __restrict__ rivals)   // (WARPS, THREADS)
{
    const int stripe = stripe_start, own = blockIdx.x * blockDim.x + threadIdx.x;
    const int warp_start = stripe + own - lane(), row = min(stripe + own, int(N) - 1);
    if (warp_start >= N) return;
    const Box box = boxes[row];
    const int own_class = class_start(starts, classes, row);
    const int first_word = min(__shfl_sync(ALL_LANES, own_class, 0), stripe) / WARP;

    for (int word = first_word + blockIdx.y; word * WARP <= warp_start; word += gridDim.y) {
        const int first = word * WARP;
        unsigned candidates = lanes_below(row - first) & ~lanes_below(own_class - first);
        if (first < stripe) candidates &= lanes_where(keep[first + lane()]);
        const unsigned found = rivals_of(box, boxes + first, candidates, iou_above);
        if (first >= stripe) rivals[(first - stripe) / WARP * THREADS + own] = found;
        else if (found) keep[row] = false;
    }
}

KERNEL settle_stripe(const unsigned* __restrict__ rivals,  // (WARPS, THREADS)
                     i64 N, i64 stripe_start,
                     bool* __restrict__ keep)              // (N,)
{
    const int row = stripe_start + threadIdx.x;
    const bool alive = row < N && keep[row];
    // Loaded all at once, so that no turn waits for memory.
    unsigned earlier[WARPS];
#pragma unroll
    for (int word = 0; word < WARPS; ++word)
        earlier[word] = alive && word < warp() ? rivals[word * THREADS + threadIdx.x] : 0;
    const unsigned own = alive ? rivals[warp() * THREADS + threadIdx.x] : 0;

    const bool kept = survives(alive, own, [&](int word, unsigned lanes) {
        return (earlier[word] & lanes) != 0;
    });
    if (row < N) keep[row] = kept;
}
