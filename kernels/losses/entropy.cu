// Each anchor's cross-entropy, for labels of type Label. LANES lanes own an anchor.
#include "../common/softmax.cuh"

KERNEL cross_entropy(const Stored* __restrict__ logits,  // (N, C), rows `stride` apart
                     i64 stride, i64 N, i64 C,
                     const Label* __restrict__ labels,   // (N,)
                     Real* __restrict__ entropy)         // (N,)
{
    const i64 anchor = (i64(blockIdx.x) * THREADS + threadIdx.x) / LANES;
    const bool exists = anchor < N;
    const Stored* row = logits + (exists ? anchor * stride : 0);
    const Label label = exists ? labels[anchor] : -1;
    const Softmax softmax = softmax_of<LANES>(row, exists ? C : 0);
    if (!exists || lane() % LANES) return;
    if (label < 0)
        entropy[anchor] = 0;
    else if (label >= C)
        entropy[anchor] = NOT_A_NUMBER;
    else
        entropy[anchor] = (softmax.peak - widen(row[label])) + formula::log(softmax.total);
}
