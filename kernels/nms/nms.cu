// Non-maximum suppression, a stripe of THREADS boxes at a time, from the best down.
//
// In both kernels a thread owns one box of the stripe. `compare_stripe` spreads the pairs over the
// GPU: a block owns every `gridDim.y`-th word of 32 other boxes. `suppress_stripe` is one block.
// Without `labels` all boxes are one class, and without `order` they come best first.
#include "../common/suppress.cuh"

DEVICE i64 ranked(const i64* order, int rank) { return order ? order[rank] : rank; }

// Strikes out the boxes that a kept box of an earlier stripe suppresses, and notes the rivals of
// each within the stripe.
KERNEL compare_stripe(const Box* __restrict__ boxes,      // (N,)
                      const Label* __restrict__ labels,   // (N,)
                      const i64* __restrict__ order,      // (N,)
                      i64 N, double iou_above, i64 stripe_start,
                      const i64* __restrict__ kept,       // (N,)
                      const int* __restrict__ kept_count,
                      bool* is_suppressed,                    // (N,) by rank, all false at first
                      unsigned* __restrict__ rivals)      // (WARPS, THREADS)
{
    const auto rival = [&](i64 row) -> Rival {
        return {boxes[row], labels ? widen(labels[row]) : widen(Label())};
    };
    const int stripe = stripe_start, own = blockIdx.x * blockDim.x + threadIdx.x;
    if (stripe + own >= N) return;
    const Rival box = rival(ranked(order, stripe + own));

    for (int word = blockIdx.y; word * WARP <= own; word += gridDim.y) {
        const auto in_word = [&](int i) { return rival(ranked(order, stripe + word * WARP + i)); };
        rivals[word * THREADS + own] =
            rivals_of(box, in_word, lanes_below(own - word * WARP), iou_above);
    }
    for (int first = blockIdx.y * WARP; first < *kept_count; first += gridDim.y * WARP) {
        const auto in_word = [&](int i) { return rival(kept[first + i]); };
        if (rivals_of(box, in_word, lanes_below(*kept_count - first), iou_above))
            is_suppressed[stripe + own] = true;
    }
}

KERNEL suppress_stripe(const unsigned* __restrict__ rivals,  // (WARPS, THREADS)
                     const bool* __restrict__ is_suppressed,   // (N,)
                     const i64* __restrict__ order,        // (N,)
                     i64 N, i64 stripe_start,
                     i64* __restrict__ kept,               // (N,)
                     int* kept_count)
{
    const int rank = stripe_start + threadIdx.x, kept_before = *kept_count;
    const bool alive = rank < N && !is_suppressed[rank];
    // Loaded all at once, so that no turn waits for memory.
    unsigned earlier[WARPS];
#pragma unroll
    for (int word = 0; word < WARPS; ++word)
        earlier[word] = alive && word < warp() ? rivals[word * THREADS + threadIdx.x] : 0;
    const unsigned own = alive ? rivals[warp() * THREADS + threadIdx.x] : 0;

    const bool is_kept = survives(alive, own, [&](int word, unsigned lanes) {
        return (earlier[word] & lanes) != 0;
    });
    const Sums survivors = block_sums(is_kept);
    if (is_kept) kept[kept_before + survivors.before] = ranked(order, rank);
    if (threadIdx.x == 0) *kept_count = kept_before + survivors.total;
}
