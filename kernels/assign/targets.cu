// Assignment, step 2: every anchor's match, and from that its label and SSD's offsets.
//
// A thread owns an anchor, in every `gridDim.y`-th image. Only the few anchors that step 1 marked
// look at any box. The claims arrive in `matches` itself, so assignment needs no scratch memory.
#include "setup.cuh"

#pragma formula formulas.encode

KERNEL write_targets(const __grid_constant__ Setup setup,
                     const Box* __restrict__ boxes,     // (B, G)
                     const Label* __restrict__ labels,  // (B, G)
                     i64 B, i64 G,
                     const float* __restrict__ sizes,   // (B, 2), or null
                     int* __restrict__ out_labels,      // (B, A)
                     Box* __restrict__ out_offsets,     // (B, A)
                     int* __restrict__ matches)         // (B, A), holding the claims
{
    const i64 A = setup.A;
    const int index = blockIdx.x * THREADS + threadIdx.x;
    if (index - lane() >= A) return;
    const bool exists = index < A;  // The other lanes of the last warp still test boxes.
    const Box anchor = setup.anchors[exists ? index : 0], variances = setup.variances;
    const MatchRule rule = {setup.positive_from, setup.ignore_from, setup.force};

    for (i64 image = blockIdx.y; image < B; image += gridDim.y) {
        const i64 place = image * A + index, first_row = image * G;
        const int claim = exists ? matches[place] : BACKGROUND_MATCH;
        int match = rule.match(anchor, claim, boxes + first_row, labels + first_row, G);
        if (!exists) continue;
        if (!ValidSize(sizes, image).holds(anchor)) match = IGNORED_MATCH;

        Box offsets = {0, 0, 0, 0};
        if (match >= 0) offsets = formula::encode(Box(boxes[first_row + match]), anchor, variances);
        out_labels[place] = label_of(match, labels + first_row);
        out_offsets[place] = offsets;
        if (match != claim) matches[place] = match;
    }
}
