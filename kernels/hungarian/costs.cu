// Hungarian matching, step 1: what each query would cost for each box of its image.
//
// A block owns 32 queries of a problem: a lane has one of them, and the warps take turns at the
// boxes. Predicted boxes are of type Coordinate, and scores of type Stored.
#include "../common/box.cuh"
#include "../common/softmax.cuh"

#pragma formula formulas.is_finite
#pragma formula outputs.is_misread
#pragma formula queries.pair_cost
#pragma formula is_score
#pragma formula class_cost

// The logarithm of the softmax's denominator for this lane's query, or NaN if a logit is NaN or
// infinity. To sum them, the block gives each of its `count` queries a group of WARPS lanes.
DEVICE float log_total_of(const Stored* logits, int count, i64 C) {
    __shared__ float log_totals[WARP];
    const int query = threadIdx.x / WARPS;
    const Softmax softmax = softmax_of<WARPS>(logits + query * C, query < count ? C : 0);
    if (threadIdx.x % WARPS == 0) log_totals[query] = softmax.peak + formula::log(softmax.total);
    __syncthreads();
    return log_totals[lane()];
}

KERNEL fill_costs(const Box* __restrict__ boxes,                   // (B, G)
                  const Label* __restrict__ labels,                // (B, G)
                  i64 B, i64 G,
                  const Xyxy<Coordinate>* __restrict__ predicted,  // (N, A), N a multiple of B
                  i64 N, i64 A,
                  const Stored* __restrict__ scores,               // (N, A, C)
                  i64 C,
                  Box weights,                                     // Of class, L1 and GIoU.
                  float* __restrict__ costs,                       // (N, G, A)
                  bool* __restrict__ has_box,                      // (N, G)
                  bool* __restrict__ is_sound,                     // (N, A)
                  unsigned* finding)
{
    __shared__ bool passes_in[WARPS][WARP];
    const unsigned tiles = (A + WARP - 1) / WARP, problem = blockIdx.x / tiles;
    const i64 first = blockIdx.x % tiles * WARP;
    const i64 query = first + lane(), place = problem * A + query;
    const int count = min(i64(WARP), A - first);
    boxes += problem % unsigned(B) * G;
    labels += problem % unsigned(B) * G;

    const float log_total =
        SUMS_SOFTMAX ? log_total_of(scores + (problem * A + first) * C, count, C) : 0;
    bool passes = false;
    if (query < A) {
        const Box guess = xyxy<float>(predicted[place]);
        passes = formula::is_finite(guess) && log_total == log_total;
        for (int row = warp(); row < G; row += WARPS) {
            const Box box = boxes[row];
            const Label label = labels[row];
            const bool counts = formula::is_valid_gt(box, label) && label <= C;
            if (query == 0) has_box[problem * G + row] = counts;
            if (!counts) continue;
            const float score = widen(scores[place * C + label - 1]);
            const float of_class = formula::class_cost(score, log_total);
            costs[(problem * G + row) * A + query] =
                formula::pair_cost(of_class, guess, box, weights);
            passes &= formula::is_score(score);
            if (!FROM_LOGITS && formula::is_misread(score)) note_finding(finding, place);
        }
    }
    passes_in[warp()][lane()] = passes;
    __syncthreads();
    if (warp() > 0 || query >= A) return;
    for (int other = 1; other < WARPS; ++other) passes &= passes_in[other][lane()];
    is_sound[place] = passes;
}
