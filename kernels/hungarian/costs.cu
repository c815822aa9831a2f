// Hungarian matching, step 1: what each query would cost for each box of its image.
//
// A thread owns a query. Predicted boxes are of type Coordinate, and scores of type Stored.
#include "../common/box.cuh"

#pragma formula formulas.is_finite
#pragma formula outputs.is_misread
#pragma formula queries.pair_cost
#pragma formula is_score
#pragma formula class_cost

// The logarithm of a softmax's denominator, or NaN if a logit is NaN or infinity.
DEVICE float log_total_of(const Stored* logits, int count) {
    float peak = -INFINITE, total = 0;
    bool is_sound = true;
    for (int column = 0; column < count; ++column) {
        peak = max(peak, widen(logits[column]));
        is_sound &= formula::is_score(widen(logits[column]));
    }
    for (int column = 0; column < count; ++column)
        total += formula::exp(widen(logits[column]) - peak);
    return is_sound ? peak + formula::log(total) : NOT_A_NUMBER;
}

KERNEL fill_costs(const Box* __restrict__ boxes,                      // (B, G)
                  const Label* __restrict__ labels,                   // (B, G)
                  i64 B, i64 G,
                  const Corners<Coordinate>* __restrict__ predicted,  // (N, A), N a multiple of B
                  i64 N, i64 A,
                  const Stored* __restrict__ scores,                  // (N, A, C)
                  i64 C, double class_weight, double l1_weight, double giou_weight,
                  float* __restrict__ costs,                          // (N, G, A)
                  bool* __restrict__ has_box,                         // (N, G)
                  bool* __restrict__ is_sound,                        // (N, A)
                  unsigned* finding)
{
    const i64 place = i64(blockIdx.x) * THREADS + threadIdx.x;
    if (place >= N * A) return;
    const i64 problem = place / A, query = place % A;
    boxes += problem % B * G;
    labels += problem % B * G;
    scores += place * C;

    const Box guess = corners<float>(predicted[place]);
    const Box weights = corners<float>(class_weight, l1_weight, giou_weight, 0.0);
    const float log_total = SUMS_SOFTMAX ? log_total_of(scores, C) : 0;
    bool passes = formula::is_finite(guess) && log_total == log_total;
    for (int row = 0; row < G; ++row) {
        const Box box = boxes[row];
        const Label label = labels[row];
        const bool counts = formula::is_valid_gt(box, label) && label <= C;
        if (query == 0) has_box[problem * G + row] = counts;
        if (!counts) continue;
        const float score = widen(scores[label - 1]);
        const float of_class = formula::class_cost(score, log_total);
        costs[(problem * G + row) * A + query] = formula::pair_cost(of_class, guess, box, weights);
        passes &= formula::is_score(score);
        if (!FROM_LOGITS && formula::is_misread(score)) note_finding(finding, place);
    }
    is_sound[place] = passes;
}
