// Assignment, step 2: every anchor's label, offsets and match.
//
// A thread owns an anchor and a warp a tile, in every `gridDim.y`-th image. The lanes first test 32
// boxes at a time against the whole tile, then each compares its anchor with the few that pass.
// The claims of step 1 arrive in `matches` itself, so assignment needs no scratch memory.
#include "assign.cuh"

struct BestBox {
    float iou;
    int row;
};

// Exact wherever the IoU reaches `floor`.
DEVICE BestBox best_box(Box anchor, Summary tile, const Box* boxes, const int* labels, int count,
                        float floor) {
    BestBox best = {0, BACKGROUND_MATCH};
    for (int first = 0; first < count; first += WARP) {
        const int mine = min(first + lane(), count - 1);
        const Box candidate = boxes[mine];
        const int label = labels[mine];
        unsigned near = lanes_where(first + lane() < count && takes_part(candidate, label) &&
                                    may_reach(candidate, tile, floor));
        while (near) {
            const int row = first + pop_lane(near);
            const Box box = boxes[row];
            const float inter = overlap(box, anchor).area();
            if (!may_reach(inter, (box.area() + anchor.area()) - inter, floor)) continue;
            const float found = iou(box, anchor);
            if (found > best.iou) best = {found, row};
        }
    }
    return best;
}

DEVICE bool mostly_in_a_region(Box anchor, Summary tile, const Box* regions, int count) {
    bool inside = false;
    for (int first = 0; first < count; first += WARP) {
        const int mine = first + lane();
        unsigned near = lanes_where(mine < count && is_real(regions[mine]) &&
                                    overlap(regions[mine], tile.hull).area() > 0);
        while (near) {
            const Box region = regions[first + pop_lane(near)];
            inside |= share(overlap(anchor, region).area(), anchor.area()) > 0.5f;
        }
    }
    return inside;
}

KERNEL write_targets(const Box* __restrict__ anchors,    // (A,)
                     const Summary* __restrict__ tiles,  // (ceil(A / 32),)
                     i64 A, MatchRule rule,
                     const Box* __restrict__ boxes,      // (B, G)
                     const int* __restrict__ labels,     // (B, G)
                     i64 B, i64 G,
                     const Box* __restrict__ regions,    // (B, R)
                     i64 R,
                     int* __restrict__ out_labels,       // (B, A)
                     Offsets* __restrict__ out_offsets,  // (B, A)
                     int* __restrict__ matches)          // (B, A), holding the claims
{
    const int index = blockIdx.x * THREADS + threadIdx.x;
    if (index - lane() >= A) return;
    const bool exists = index < A;  // The other lanes of the last tile still test boxes.
    const Box anchor = anchors[exists ? index : 0];
    const Summary tile = tiles[index / WARP];

    for (i64 image = blockIdx.y; image < B; image += gridDim.y) {
        const i64 place = image * A + index, first_row = image * G;
        const int claim = exists ? matches[place] : BACKGROUND_MATCH;
        const bool claimed = claim != BACKGROUND_MATCH;
        // Under "ties" a claimed anchor goes to its own best box, however poor that is.
        const bool any_box_counts = rule.force == Force::ties && lanes_where(claimed);
        const BestBox best = best_box(anchor, tile, boxes + first_row, labels + first_row, G,
                                      any_box_counts ? LEAST_IOU : rule.ignore_from);
        const bool in_region = mostly_in_a_region(anchor, tile, regions + image * R, R);
        if (!exists) continue;

        int match = in_region || best.iou >= rule.ignore_from ? IGNORED_MATCH : BACKGROUND_MATCH;
        if (best.iou >= rule.positive_from) match = best.row;
        if (claimed) match = rule.force == Force::ties ? best.row : claim;

        int label = match == IGNORED_MATCH ? IGNORED_LABEL : BACKGROUND_LABEL;
        Offsets offsets = {0, 0, 0, 0};
        if (match >= 0) {
            label = labels[first_row + match];
            offsets = encode(boxes[first_row + match], anchor, rule.variances);
        }
        out_labels[place] = label;
        out_offsets[place] = offsets;
        if (match != claim) matches[place] = match;
    }
}
