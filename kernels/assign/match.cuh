// What the two steps of matching share, and the second: from a claim to a match.
#pragma once
#include "../common/matches.cuh"

// Mirrors gpubox/_backends/protocol.py.
enum class Force : int { none, bipartite, last, first, ties, ties_last };

// After step 1, an anchor's claim is the row that forces it. If there is none it is -1, less the
// bits of the marks that it got.
enum Mark : int { IN_REGION = 1, NEAR_A_BOX = 2 };

DEVICE bool has_mark(int claim, Mark mark) { return claim < 0 && !(claim & mark); }

struct BestBox {
    float iou;
    int row;
};

// For each lane that `asks`. The lanes share out the boxes, and serve one anchor after another.
DEVICE BestBox best_box(Box anchor, bool asks, const Box* boxes, const Label* labels, int count) {
    BestBox own = {0, BACKGROUND_MATCH};
    for (unsigned asking = lanes_where(asks); asking;) {
        const int asker = pop_lane(asking);
        const auto theirs = [&](float value) { return __shfl_sync(ALL_LANES, value, asker); };
        const Box asked = {theirs(anchor.x1), theirs(anchor.y1),
                           theirs(anchor.x2), theirs(anchor.y2)};
        u64 best = 0;  // The higher IoU, then the lower row.
        for (int row = lane(); row < count; row += WARP) {
            const Box box = boxes[row];
            if (formula::is_valid_gt(box, labels[row]))
                best = max(best, u64(__float_as_uint(iou(box, asked))) << 32 | ~unsigned(row));
        }
        best = warp_max(best);
        if (lane() == asker) own = {__uint_as_float(best >> 32), int(~unsigned(best))};
    }
    return own;
}

struct MatchRule {
    float positive_from, ignore_from;
    Force force;

    // All lanes of a warp call this together.
    DEVICE int match(Box anchor, int claim, const Box* boxes, const Label* labels,
                     int count) const {
        // Under "ties" a claimed anchor goes to its own best box, however poor that is.
        const bool goes_by_claim = claim >= 0 && force != Force::ties;
        const bool asks = claim >= 0 ? !goes_by_claim : has_mark(claim, NEAR_A_BOX);
        const BestBox best = best_box(anchor, asks, boxes, labels, count);
        if (goes_by_claim) return claim;
        if (claim >= 0 || best.iou >= positive_from) return best.row;
        const bool is_ignored = has_mark(claim, IN_REGION) || best.iou >= ignore_from;
        return is_ignored ? IGNORED_MATCH : BACKGROUND_MATCH;
    }
};
