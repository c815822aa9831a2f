// The last step of a loss of type Loss: one block adds up the sums of the others.
#include "sums.cuh"

KERNEL finish_sum(const double* __restrict__ sums,  // (blocks,)
                  const int* __restrict__ counts,   // (blocks,) positives to divide by, or null
                  i64 blocks, Loss* loss, Loss* divisor)
{
    double total = 0;
    i64 positives = 0;
    for (i64 block = threadIdx.x; block < blocks; block += THREADS) {
        total += sums[block];
        if (counts) positives += counts[block];
    }
    total = block_total(total);
    positives = max(block_total(positives), i64(1));
    if (threadIdx.x) return;
    *loss = Loss(total / positives);
    if (divisor) *divisor = Loss(positives);
}
