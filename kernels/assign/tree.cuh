// Finding a box's anchors without looking at most of them.
//
// A block of one or more warps searches together. A lane tests a group, then a tile of a group that
// passed, then an anchor of a tile that passed; the warps share out the tiles.
#pragma once
#include "../common/matches.cuh"

constexpr float LEAST_IOU = 1.17549435e-38f;  // The least normal float: IoU 0 never matches.

// The extremes of a run of anchors: a tile of 32, or a group of 32 tiles.
struct Summary {
    Box hull;
    float max_width, max_height, max_area, min_area;

    // False only if every anchor has an IoU under `floor` with `box`. Each step bounds the same
    // step of `formulas.iou`, and rounding keeps order. The margin covers the division, which this saves.
    DEVICE bool may_reach(Box box, float floor) const {
        const float width = max(0.0f, min(box.x2, hull.x2) - max(box.x1, hull.x1));
        const float height = max(0.0f, min(box.y2, hull.y2) - max(box.y1, hull.y1));
        const float inter = min(min(width, max_width) * min(height, max_height), max_area);
        return inter > 0 && inter * 1.000001f >= floor * ((formula::area(box) + min_area) - inter);
    }
};

// An anchor that a search came upon. Its IoU is 0 if it is none, or is beyond the valid size.
struct Found {
    Box anchor;
    int index;
    float iou;
};

struct AnchorTree {
    const Box* slots;
    const int* anchor_of;
    const Summary *tiles, *groups;
    int tile_count;
    ValidSize size;

    // Visits each anchor whose IoU with `box` reaches `floor` once in the block, and some others.
    // A whole warp calls `visit(found)`, which returns an IoU under which it wants no more.
    template <class Visit>
    DEVICE void search(Box box, float floor, Visit visit) const {
        const int group_count = (tile_count + WARP - 1) / WARP;
        const bool is_my_tile = lane() % (blockDim.x / WARP) == warp();
        for (int first = 0; first < group_count; first += WARP) {
            const int group = first + lane();
            unsigned near = lanes_where(group < group_count && groups[group].may_reach(box, floor));
            while (near) {
                const int first_tile = (first + pop_lane(near)) * WARP, tile = first_tile + lane();
                unsigned chosen = lanes_where(is_my_tile && tile < tile_count &&
                                              tiles[tile].may_reach(box, floor));
                if (!chosen) continue;
                while (chosen) {
                    const int slot = (first_tile + pop_lane(chosen)) * WARP + lane();
                    const Box anchor = slots[slot];
                    const float overlap = size.holds(anchor) ? iou(box, anchor) : 0;
                    floor = max(floor, visit(Found{anchor, anchor_of[slot], overlap}));
                }
                floor = warp_max(floor);
            }
        }
    }
};

// A high floor prunes nearly everything and suits most boxes, so it falls only as far as it must.
DEVICE float lower(float floor) { return floor > 1e-4f ? floor / 4 : LEAST_IOU; }
