// What the two steps of assignment share: the rule, and a test that rules out many anchors at once.
#pragma once
#include "box.cuh"

// These mirror gpubox/_backends/protocol.py.
enum class Force : int { none, bipartite, last, first, ties, ties_last };
enum : int { BACKGROUND_LABEL = 0, BACKGROUND_MATCH = -1, IGNORED_LABEL = -1, IGNORED_MATCH = -2 };

struct MatchRule {
    Offsets variances;
    float positive_from, ignore_from;
    Force force;
};

constexpr float LEAST_IOU = 1.17549435e-38f;  // The least normal float: IoU 0 never matches.

DEVICE bool takes_part(Box box, int label) { return is_real(box) && label >= 1; }

// The extremes of a run of anchors: a tile of 32, or a group of 32 tiles.
struct Summary {
    Box hull;
    float max_width, max_height, max_area, min_area;
};

// False only if `inter / joined` rounds to less than `floor`. The margin covers the rounding of
// that division, which this saves.
DEVICE bool may_reach(float inter, float joined, float floor) {
    return inter > 0 && inter * 1.000001f >= floor * joined;
}

// False only if every anchor of the run has an IoU under `floor` with `box`. Each step bounds the
// same step of `iou`, and rounding keeps order, so the bound holds in floating point.
DEVICE bool may_reach(Box box, Summary run, float floor) {
    const Extent<float> sides = overlap(box, run.hull);
    const float inter =
        min(min(sides.x, run.max_width) * min(sides.y, run.max_height), run.max_area);
    return may_reach(inter, (box.area() + run.min_area) - inter, floor);
}
