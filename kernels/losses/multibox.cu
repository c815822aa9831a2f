// SSD's loss after mining, and its gradient. Predicted offsets have type Offset, labels Label, and
// target offsets and the scalars Loss.
#include "../common/softmax.cuh"
#include "sums.cuh"

#pragma formula losses.smooth_l1
#pragma formula losses.smooth_l1_gradient

KERNEL sum_multibox(const Offset* __restrict__ offsets,  // (N, 4), rows `offset_stride` apart
                    i64 offset_stride, i64 N,
                    const Label* __restrict__ labels,    // (N,)
                    const Loss* __restrict__ wanted,     // (N, 4)
                    double alpha,
                    const Real* __restrict__ entropy,    // (N,)
                    bool* __restrict__ keep,             // (N,)
                    double* __restrict__ sums,           // (blocks,)
                    int* __restrict__ counts)            // (blocks,) of positives
{
    double total = 0;
    int positives = 0;
    for (int step = 0; step < STEPS; ++step) {
        const i64 anchor = (i64(blockIdx.x) * STEPS + step) * THREADS + threadIdx.x;
        if (anchor >= N) break;
        const Real own = entropy[anchor];
        if (own != own) keep[anchor] = true;
        if (keep[anchor]) total += own;
        if (labels[anchor] <= 0) continue;
        ++positives;
#pragma unroll
        for (int axis = 0; axis < 4; ++axis) {
            const Loss predicted = widen(offsets[anchor * offset_stride + axis]);
            total += alpha * formula::smooth_l1<Loss>(predicted - wanted[anchor * 4 + axis]);
        }
    }
    total = block_total(total);
    positives = block_total(positives);
    if (threadIdx.x == 0) sums[blockIdx.x] = total, counts[blockIdx.x] = positives;
}

// A warp owns 32 anchors, and writes the rows of those that were kept one after the other.
KERNEL differentiate_multibox(const Offset* __restrict__ offsets, i64 offset_stride, i64 N,
                              const Label* __restrict__ labels, const Loss* __restrict__ wanted,
                              double alpha,
                              const Stored* __restrict__ logits,  // (N, C), rows `stride` apart
                              i64 stride, i64 C,
                              const bool* __restrict__ keep, const Loss* divisor,
                              const Loss* upstream,               // Null for 1.
                              Stored* __restrict__ of_logits,     // (N, C), all 0
                              Offset* __restrict__ of_offsets)    // (N, 4), all 0
{
    const i64 first = i64(blockIdx.x) * THREADS + warp() * WARP;
    const Loss scale = (upstream ? *upstream : Loss(1)) / *divisor;
    for (unsigned kept = lanes_where(first + lane() < N && keep[first + lane()]); kept;) {
        const i64 anchor = first + pop_lane(kept);
        const Label label = labels[anchor];
        const Stored* row = logits + anchor * stride;
        const Softmax softmax = softmax_of<WARP>(row, C);
        const Real total = label < C ? softmax.total : NOT_A_NUMBER;
        for (int column = lane(); column < C; column += WARP) {
            const Real gap = softmax.exponential(row[column]) / total - Real(column == label);
            of_logits[anchor * C + column] = stored_as<Stored>(gap * Real(scale));
        }
        if (label > 0 && lane() < 4) {
            const Loss predicted = widen(offsets[anchor * offset_stride + lane()]);
            const Loss error = predicted - wanted[anchor * 4 + lane()];
            const Loss own = formula::smooth_l1_gradient<Loss>(error);
            of_offsets[anchor * 4 + lane()] = stored_as<Offset>(own * Loss(alpha) * scale);
        }
    }
}
