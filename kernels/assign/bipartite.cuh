// Greedy bipartite matching, as the Suitor algorithm of Manne and Halappanavar: a box takes the
// best anchor whose holder it beats, and the block goes on with whichever of the two is left over.
// That ends in the same matching in any order, so no block waits for another.
#pragma once
#include "../common/shortlist.cuh"
#include "tree.cuh"

#pragma formula bipartite.grade
#pragma formula bipartite.distance

// These mirror gpubox/_core/bipartite.py.
constexpr float GRADE_SPAN = 1 - 0x1p-10f;
constexpr int FARTHEST = (1 << 15) - 1;

// A grade, a distance and an anchor, as an integer that is larger for a better choice.
using Choice = u64;
constexpr Choice NO_CHOICE = 0, ABOVE_ALL = ~NO_CHOICE;

DEVICE float grade_of(Choice choice) { return __uint_as_float(unsigned(choice >> 46) << 12); }
DEVICE int anchor_of(Choice choice) { return ~choice & 0x7fffffff; }

struct Suitors {
    AnchorTree tree;
    const Box *anchors, *boxes;
    const Label* labels;
    volatile float* best_ious;  // Each box's, written before it claims anything.
    Box steps;                  // Only the first two.
    int* claims;

    DEVICE Choice choice(int row, Found found) const {
        const unsigned grade = __float_as_uint(formula::grade(found.iou, float(best_ious[row])));
        const int nearness = FARTHEST - int(formula::distance(boxes[row], found.anchor, steps));
        return Choice(grade >> 12) << 46 | Choice(nearness) << 31 | (~found.index & 0x7fffffff);
    }

    DEVICE Choice choice(int row, int anchor) const {
        return choice(row, Found{anchors[anchor], anchor, iou(boxes[row], anchors[anchor])});
    }

    DEVICE bool beats(int row, Choice wish, int holder) const {
        if (holder < 0) return true;
        const Choice held = choice(holder, anchor_of(wish));
        return wish > held || (wish == held && row < holder);
    }

    // A box's `rank`-th best choice under `ceiling`, from 1 to 32, of those that are `open`.
    template <class Open>
    DEVICE Choice ranked(int row, int rank, Choice ceiling, Open open) const {
        const float highest = ceiling == ABOVE_ALL ? best_ious[row] : grade_of(ceiling);
        for (float floor = max(highest * GRADE_SPAN * GRADE_SPAN, LEAST_IOU);;) {
            Shortlist best = {rank};
            tree.search(boxes[row], floor, [&](Found found) {
                const Choice next = found.iou >= LEAST_IOU ? choice(row, found) : NO_CHOICE;
                const Choice last = best.last();
                best.offer(next > last && next < ceiling && open(next) ? next : NO_CHOICE);
                return grade_of(best.last()) * GRADE_SPAN;
            });
            best.merge();
            const float needed = grade_of(best.last()) * GRADE_SPAN;
            if (needed >= floor || floor == LEAST_IOU) return best.last();
            floor = max(max(needed, LEAST_IOU), floor > highest / 2 ? floor * 0.7f : lower(floor));
        }
    }

    // Each earlier copy of a box beats it everywhere, so its first few choices are theirs. Passing
    // over those, 32 in a search, spares identical boxes from displacing each other one by one.
    DEVICE Choice ceiling_from_copies(int row) const {
        const Box box = boxes[row];
        int copies = 0;
        for (int first = 0; first < row; first += WARP) {
            const int other = min(first + lane(), row);
            const Box same = boxes[other];
            copies += __popc(lanes_where(other < row && same.x1 == box.x1 && same.y1 == box.y1 &&
                                         same.x2 == box.x2 && same.y2 == box.y2 &&
                                         formula::is_valid_gt(same, labels[other])));
        }
        Choice ceiling = ABOVE_ALL;
        for (; copies > 0 && ceiling != NO_CHOICE; copies -= WARP)
            ceiling = ranked(row, min(copies, WARP), ceiling, [](Choice) { return true; });
        return ceiling;
    }

    // One thread's attempt. Returns the row that is left without an anchor, or a negative number.
    DEVICE int contest(int row, Choice wish) const {
        for (int holder = BACKGROUND_MATCH; beats(row, wish, holder);) {
            const int seen = atomicCAS(claims + anchor_of(wish), holder, row);
            if (seen == holder) return holder;
            holder = seen;
        }
        return row;
    }

    DEVICE void propose(int row) const {
        // Holders only get better, so what a box has lost or passed over stays lost. Its wishes
        // therefore fall strictly, which ends the loop even if it reads a stale holder.
        for (Choice lost = ABOVE_ALL;;) {
            const Choice ceiling = min(lost, ceiling_from_copies(row));
            if (ceiling == NO_CHOICE) return;
            const Choice wish = ranked(row, 1, ceiling, [&](Choice next) {
                return beats(row, next, static_cast<volatile int*>(claims)[anchor_of(next)]);
            });
            if (wish == NO_CHOICE) return;
            row = block_max(threadIdx.x == 0 ? contest(row, wish) : BACKGROUND_MATCH);
            if (row < 0) return;
            lost = choice(row, anchor_of(wish));
        }
    }
};
