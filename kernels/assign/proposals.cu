// Each proposal's match among the boxes of its image, and from that its label and offsets.
//
// A thread owns a proposal, and a block keeps to one image.
#include "match.cuh"

#pragma formula formulas.encode
#pragma formula outputs.is_inverted

KERNEL match_proposals(const Box* __restrict__ proposals,  // (B, P)
                       i64 P, double positive_from,
                       double v0, double v1, double v2, double v3,  // The variances.
                       const Box* __restrict__ boxes,      // (B, G)
                       const Label* __restrict__ labels,   // (B, G)
                       i64 G,
                       int* __restrict__ out_labels,       // (B, P)
                       Box* __restrict__ out_offsets,      // (B, P)
                       int* __restrict__ matches,          // (B, P)
                       unsigned* finding)
{
    const unsigned blocks = (P + THREADS - 1) / THREADS;
    const i64 image = blockIdx.x / blocks, index = blockIdx.x % blocks * THREADS + threadIdx.x;
    const i64 place = image * P + min(index, P - 1);
    boxes += image * G;
    labels += image * G;

    const Box proposal = proposals[place];
    if (formula::is_inverted(proposal)) note_finding(finding, place);

    const bool is_valid_box = index < P && formula::is_valid_box(proposal);
    const BestBox best = best_box(proposal, is_valid_box, boxes, labels, G);
    if (index >= P) return;  // Only now, as the spare lanes of a warp test boxes too.

    int match = is_valid_box ? BACKGROUND_MATCH : IGNORED_MATCH;
    Box offsets = {0, 0, 0, 0};
    if (best.iou >= float(positive_from)) {
        match = best.row;
        offsets = formula::encode(Box(boxes[match]), proposal, xyxy<float>(v0, v1, v2, v3));
    }
    out_labels[place] = label_of(match, labels);
    out_offsets[place] = offsets;
    matches[place] = match;
}
