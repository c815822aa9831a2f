// What every assigner's kernels share. The numbers mirror gpubox/_backends/protocol.py.
#pragma once
#include "box.cuh"

#pragma formula formulas.is_centred_within
#pragma formula formulas.is_mostly_inside

enum : int { BACKGROUND_LABEL = 0, BACKGROUND_MATCH = -1, IGNORED_LABEL = -1, IGNORED_MATCH = -2 };

// An image's part within its padding.
struct ValidSize {
    float height, width;

    // `sizes` is (B, 2), or null if every image is valid throughout.
    DEVICE ValidSize(const float* sizes, i64 image)
        : height(sizes ? sizes[2 * image] : INFINITE),
          width(sizes ? sizes[2 * image + 1] : INFINITE) {}

    DEVICE bool holds(Box anchor) const {
        return formula::is_centred_within(anchor, height, width);
    }
};

DEVICE int label_of(int match, const Label* labels) {
    if (match >= 0) return int(labels[match]);
    return match == IGNORED_MATCH ? IGNORED_LABEL : BACKGROUND_LABEL;
}
