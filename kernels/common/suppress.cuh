// Greedy suppression among the boxes of one block: a box a thread, the best in thread 0.
#pragma once
#include "box.cuh"

// A box that may suppress others, or be suppressed.
struct Rival {
    Box box;
    decltype(widen(Label())) label;

    DEVICE bool suppresses(Rival other, float iou_above) const {
        return label == other.label && iou(box, other.box) > iou_above;
    }
};

// Which of the `candidates` among 32 boxes would suppress `own`. `rival(i)` gives the i-th.
template <class Rivals>
DEVICE unsigned rivals_of(Rival own, Rivals rival, unsigned candidates, float iou_above) {
    unsigned rivals = 0;
    while (candidates) {
        const int other = pop_lane(candidates);
        if (rival(other).suppresses(own, iou_above)) rivals |= 1u << other;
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
