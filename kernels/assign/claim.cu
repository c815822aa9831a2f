// Assignment, step 1: each box and each ignore region leaves its marks and its claim on anchors.
//
// A block owns a box or a region. Claims are resolved by atomics whose outcome does not depend on
// their order.
#include "bipartite.cuh"
#include "setup.cuh"

DEVICE void leave_mark(int* claim, Mark mark) {
    for (int known = BACKGROUND_MATCH; known < 0 && !has_mark(known, mark);) {
        const int seen = atomicCAS(claim, known, known & ~mark);
        known = seen == known ? known & ~mark : seen;
    }
}

// Marks the anchors whose IoU with a box reaches `near_from`. Returns its best IoU, and below that
// the complement of the lowest anchor with it; or 0 if it overlaps none.
DEVICE u64 mark_and_find_best(AnchorTree tree, Box box, float near_from, int* claims) {
    u64 best = 0;
    const auto best_iou = [&] { return __uint_as_float(best >> 32); };
    for (float floor = min(near_from, 0.5f);; floor = max(best_iou(), lower(floor))) {
        tree.search(box, floor, [&](Found found) {
            if (found.iou >= near_from) leave_mark(claims + found.index, NEAR_A_BOX);
            if (found.iou >= LEAST_IOU)
                best = max(best, u64(__float_as_uint(found.iou)) << 32 | ~unsigned(found.index));
            return min(best_iou(), near_from);
        });
        best = block_max(best);
        if (best_iou() >= floor || floor == LEAST_IOU) return best;
    }
}

KERNEL claim_anchors(const __grid_constant__ Setup setup,
                     const Box* __restrict__ boxes,       // (B, G)
                     const Label* __restrict__ labels,    // (B, G)
                     i64 G,
                     const Box* __restrict__ regions,     // (B, R)
                     i64 R,
                     const float* __restrict__ sizes,     // (B, 2), or null
                     float* best_ious,                    // (B, G), scratch
                     int* claims)                         // (B, A), all BACKGROUND_MATCH at first
{
    const int image = blockIdx.x / unsigned(G + R), row = blockIdx.x % unsigned(G + R);
    const AnchorTree tree = {setup.slots, setup.anchor_of, setup.tiles, setup.groups, setup.T,
                             ValidSize(sizes, image)};
    claims += i64(image) * setup.A;
    if (row >= G) {
        const Box region = regions[image * R + row - G];
        if (!formula::is_valid_box(region)) return;
        tree.search(region, 0, [&](Found found) {
            if (found.index >= 0 && formula::is_mostly_inside(found.anchor, region))
                leave_mark(claims + found.index, IN_REGION);
            return 0.0f;
        });
        return;
    }

    boxes += image * G;
    labels += image * G;
    const Box box = boxes[row];
    if (!formula::is_valid_gt(box, labels[row])) return;
    const u64 best = mark_and_find_best(tree, box, setup.ignore_from, claims);
    if (!best) return;
    const float best_iou = __uint_as_float(best >> 32);

    const Force force = setup.force;
    if (force == Force::bipartite) {
        best_ious += image * G;
        if (threadIdx.x == 0) best_ious[row] = best_iou;
        __threadfence();  // Whoever meets this box's claim reads that.
        __syncthreads();
        const Box steps = {setup.x_steps, setup.y_steps};
        Suitors{tree, setup.anchors, boxes, labels, best_ious, steps, claims}.propose(row);
    } else if (force == Force::ties || force == Force::ties_last) {
        tree.search(box, best_iou, [&](Found found) {
            if (found.iou == best_iou) atomicMax(claims + found.index, row);
            return 0.0f;
        });
    } else if (threadIdx.x == 0) {
        int* claim = claims + ~unsigned(best);
        // As unsigned numbers, the marks are above every row.
        if (force == Force::first) atomicMin(reinterpret_cast<unsigned*>(claim), row);
        if (force == Force::last) atomicMax(claim, row);
    }
}
