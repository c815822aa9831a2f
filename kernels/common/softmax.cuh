// The softmax of a row of logits of type Stored, by a group of lanes that read it in turns.
#pragma once
#include "numbers.cuh"

using Real = decltype(widen(Stored()));

struct Softmax {
    Real peak;
    Real total;  // Of the exponentials below the peak.

    DEVICE Real exponential(Stored logit) const { return formula::exp(widen(logit) - peak); }
};

// All of the warp must call it. A group that has no row passes a width of 0.
template <int lanes>
DEVICE Softmax softmax_of(const Stored* __restrict__ row, int width) {
    Softmax softmax = {-INFINITE, 0};
#pragma unroll 4
    for (int column = lane() % lanes; column < width; column += lanes)
        softmax.peak = max(softmax.peak, widen(row[column]));
    softmax.peak = warp_max<lanes>(softmax.peak);
    // The row is in the cache by now.
#pragma unroll 4
    for (int column = lane() % lanes; column < width; column += lanes)
        softmax.total += softmax.exponential(row[column]);
    softmax.total = warp_sum<lanes>(softmax.total);
    return softmax;
}
