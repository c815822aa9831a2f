// Greedy suppression among the boxes of one block: a box a thread, the best in thread 0.
#pragma once
#include "box.cuh"

DEVICE unsigned lanes_below(int end) { return end >= WARP ? ALL_LANES : (1u << max(end, 0)) - 1; }

// Which of the `candidates` among 32 boxes would suppress `box`.
DEVICE unsigned rivals_of(Box box, const Box* boxes, unsigned candidates, float iou_above) {
    unsigned rivals = 0;
    while (candidates) {
        const int other = pop_lane(candidates);
        if (iou(boxes[other], box) > iou_above) rivals |= 1u << other;
    }
    return rivals;
}

// Whether this thread's box is kept. `own_rivals` are its rivals among the lower lanes of its warp,
// and `is_hit(w, kept)` says whether it has one among the lanes `kept` of an earlier warp `w`.
template <class IsHit>
DEVICE bool survives(bool alive, unsigned own_rivals, IsHit is_hit) {
    __shared__ unsigned kept[WARPS];
#pragma unroll
    for (int turn = 0; turn < WARPS; ++turn) {
        if (warp() == turn) {
            // A lane depends on lower lanes only, so each round is right for at least one more.
            unsigned guess = lanes_where(alive), previous;
            do {
                previous = guess;
                guess = lanes_where(alive && !(own_rivals & previous));
            } while (guess != previous);
            alive = guess >> lane() & 1;
            if (lane() == 0) kept[turn] = guess;
        }
        __syncthreads();
        if (warp() > turn && alive) alive = !is_hit(turn, kept[turn]);
    }
    return alive;
}
