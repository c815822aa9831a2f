// Assignment, step 1: each box scatters its row into `claims`, at the anchor that it forces.
//
// A block of one or more warps owns a box. To search, a lane tests a group, then a tile of a group
// that passed, then an anchor of a tile that passed; the warps share out the tiles. Claims are
// settled by atomics whose outcome does not depend on their order, and no block waits for another.
#include "assign.cuh"

struct AnchorTree {
    const Box* anchors;
    const Summary* tiles;
    const Summary* groups;
    int count;
};

// An IoU and an anchor, as an integer that is larger for a better choice: the higher IoU, then the
// lower anchor.
using Choice = u64;
constexpr Choice NO_CHOICE = 0;

DEVICE Choice choice(float iou, int anchor) {
    return Choice(__float_as_uint(iou)) << 32 | ~unsigned(anchor);
}
DEVICE float iou_of(Choice choice) { return __uint_as_float(choice >> 32); }
DEVICE int anchor_of(Choice choice) { return ~unsigned(choice); }

// Calls `visit(choice)` once in the block for each anchor whose IoU with `box` reaches `floor`, and
// for some others that overlap it. `visit` returns an IoU under which it wants no more.
template <class Visit>
DEVICE void search(AnchorTree tree, Box box, float floor, Visit visit) {
    const int tile_count = (tree.count + WARP - 1) / WARP;
    const int group_count = (tile_count + WARP - 1) / WARP;
    const bool is_my_tile = lane() % (blockDim.x / WARP) == warp();

    for (int first = 0; first < group_count; first += WARP) {
        const int my_group = first + lane();
        unsigned groups =
            lanes_where(my_group < group_count && may_reach(box, tree.groups[my_group], floor));
        while (groups) {
            const int first_tile = (first + pop_lane(groups)) * WARP, my_tile = first_tile + lane();
            unsigned tiles = lanes_where(is_my_tile && my_tile < tile_count &&
                                         may_reach(box, tree.tiles[my_tile], floor));
            if (!tiles) continue;
            while (tiles) {
                const int anchor = (first_tile + pop_lane(tiles)) * WARP + lane();
                const float found = anchor < tree.count ? iou(box, tree.anchors[anchor]) : 0;
                if (found > 0) floor = max(floor, visit(choice(found, anchor)));
            }
            floor = warp_max(floor);
        }
    }
}

// The best choice of `box` among those that are `open`. A high floor prunes nearly everything and
// suits most boxes, so it is lowered only as far as it must be.
template <class Open>
DEVICE Choice best_choice(AnchorTree tree, Box box, Open open) {
    Choice best = NO_CHOICE;
    for (float floor = 0.5f;; floor = max(iou_of(best), floor > 1e-4f ? floor / 4 : LEAST_IOU)) {
        search(tree, box, floor, [&](Choice found) {
            if (found > best && open(found)) best = found;
            return iou_of(best);
        });
        best = block_max(best);
        if (iou_of(best) >= floor || floor == LEAST_IOU) return best;
    }
}

// Greedy bipartite matching, as the Suitor algorithm of Manne and Halappanavar: a box takes the
// best anchor whose holder it beats, and the block goes on with whichever of the two is left over.
DEVICE void propose(AnchorTree tree, const Box* boxes, int row, int* claims, Choice wish) {
    const auto holder_of = [&](Choice wish) {
        return static_cast<volatile int*>(claims)[anchor_of(wish)];
    };
    const auto beats = [&](Choice wish, int holder) {
        if (holder == BACKGROUND_MATCH) return true;
        const float held = iou(boxes[holder], tree.anchors[anchor_of(wish)]);
        return iou_of(wish) > held || (iou_of(wish) == held && row < holder);
    };
    // Returns the row that is left without an anchor, if any.
    const auto contest = [&](Choice wish) {
        for (int holder = BACKGROUND_MATCH; beats(wish, holder);) {
            const int seen = atomicCAS(claims + anchor_of(wish), holder, row);
            if (seen == holder) return holder;
            holder = seen;
        }
        return row;
    };

    while (wish != NO_CHOICE) {
        row = int(block_max(threadIdx.x == 0 ? contest(wish) + 1 : 0)) - 1;
        if (row == BACKGROUND_MATCH) return;
        // Holders only get better, so what a box has lost or passed over stays lost. Its wishes
        // therefore fall strictly, which ends the loop even if it reads a stale holder.
        const Box box = boxes[row];
        const Choice lost = choice(iou(box, tree.anchors[anchor_of(wish)]), anchor_of(wish));
        wish = best_choice(
            tree, box, [&](Choice next) { return next < lost && beats(next, holder_of(next)); });
    }
}

KERNEL claim_anchors(const Box* __restrict__ anchors,     // (A,)
                     const Summary* __restrict__ tiles,   // (ceil(A / 32),)
                     const Summary* __restrict__ groups,  // (ceil(A / 1024),)
                     i64 A, MatchRule rule,
                     const Box* __restrict__ boxes,       // (B, G)
                     const int* __restrict__ labels,      // (B, G)
                     i64 G,
                     int* claims)                         // (B, A), all BACKGROUND_MATCH at first
{
    const Box box = boxes[blockIdx.x];
    if (!takes_part(box, labels[blockIdx.x])) return;
    const int image = blockIdx.x / unsigned(G), row = blockIdx.x % unsigned(G);
    boxes += image * G;
    claims += image * A;

    const AnchorTree tree = {anchors, tiles, groups, int(A)};
    const Choice best = best_choice(tree, box, [](Choice) { return true; });
    if (best == NO_CHOICE) return;

    if (rule.force == Force::bipartite) {
        propose(tree, boxes, row, claims, best);
    } else if (rule.force == Force::ties || rule.force == Force::ties_last) {
        search(tree, box, iou_of(best), [&](Choice found) {
            if (iou_of(found) == iou_of(best)) atomicMax(claims + anchor_of(found), row);
            return 0.0f;
        });
    } else if (threadIdx.x == 0) {
        int* claim = claims + anchor_of(best);
        // As an unsigned number, BACKGROUND_MATCH is above every row.
        if (rule.force == Force::first) atomicMin(reinterpret_cast<unsigned*>(claim), row);
        if (rule.force == Force::last) atomicMax(claim, row);
    }
}
