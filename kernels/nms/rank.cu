// The order of a few scores of type Stored: a warp owns a score, and counts those that precede it.
#include "../common/select.cuh"

KERNEL rank_scores(const Stored* __restrict__ scores,  // (N,)
                   i64 N,
                   i64* __restrict__ order)            // (N,)
{
    const int own = blockIdx.x * WARPS + warp();
    if (own >= N) return;
    const Key key = rank_key(widen(scores[own]));
    int rank = 0;
    for (int first = 0; first < N; first += WARP) {
        const int index = first + lane();
        const Key other = index < N ? rank_key(widen(scores[index])) : NO_KEY;
        rank += __popc(lanes_where(other > key || (other == key && index < own)));
    }
    if (lane() == 0) order[rank] = own;
}
