// Hungarian matching, step 3: each query's targets, from the match that the solver gave it.
#include "../common/matches.cuh"

#pragma formula queries.pair_quality

KERNEL write_pairs(const Box* __restrict__ boxes,                   // (B, G)
                   const Label* __restrict__ labels,                // (B, G)
                   i64 B, i64 G,
                   const Xyxy<Coordinate>* __restrict__ predicted,  // (N, A), N a multiple of B
                   i64 N, i64 A,
                   const float* __restrict__ costs,                 // (N, G, A)
                   int* __restrict__ out_labels,                    // (N, A)
                   Box* __restrict__ out_boxes,                     // (N, A)
                   int* __restrict__ matches,                       // (N, A)
                   float* __restrict__ out_quality)                 // (N, A)
{
    const i64 place = i64(blockIdx.x) * THREADS + threadIdx.x;
    if (place >= N * A) return;
    const i64 first_row = place / A % B * G;
    int match = matches[place];
    if (match >= 0 && costs[(place / A * G + match) * A + place % A] == float(MASKED_COST))
        matches[place] = match = BACKGROUND_MATCH;
    Box box = {0, 0, 0, 0};
    float quality = 0;
    if (match >= 0) {
        box = boxes[first_row + match];
        quality = formula::pair_quality(xyxy<float>(predicted[place]), box);
    }
    out_labels[place] = label_of(match, labels + first_row);
    out_boxes[place] = box;
    out_quality[place] = quality;
}
