// Sigmoid focal loss and its gradient, on logits of type Stored and labels of type Label.
//
// The logits are one long row of *packs*, each PACK logits that move in one access. A thread owns
// STEPS of them, THREADS apart. Nearly all packs hold only background, and take a short way.
// Where there are gaps between the anchors' rows, PACK is 1.
#include "sums.cuh"

#pragma formula losses.short_log1p

namespace formula {
DEVICE float log1p(float x) { return short_log1p(x); }
DEVICE double log1p(double x) { return ::log1p(x); }
}  // namespace formula

#pragma formula losses.lesser_odds
#pragma formula background_loss
#pragma formula background_gradient
#pragma formula target_loss
#pragma formula target_gradient

using Real = decltype(widen(Stored()));

struct alignas(PACK * sizeof(Stored)) Pack {
    Stored logits[PACK];
};

struct Weights {
    Real at_0, at_1;

    DEVICE Real operator[](int target) const { return target ? at_1 : at_0; }
};

struct Batch {
    const Stored* __restrict__ logits;  // (N, C), rows `stride` apart
    i64 stride, N;
    unsigned C;
    const Label* __restrict__ labels;   // (N,)
    const Real* __restrict__ quality;   // (N,), or null

    DEVICE bool is_background(i64 anchor, unsigned column) const {
        for (unsigned end = column + PACK;; end -= C, ++anchor) {
            if (anchor == N || labels[anchor]) return false;
            if (end <= C) return true;
        }
    }

    DEVICE Real target(i64 anchor, unsigned column) const {
        const i64 label = labels[anchor];
        if (label > C) return NOT_A_NUMBER;
        return label != column + 1 ? 0 : quality ? quality[anchor] : 1;
    }

    // Calls `on_pack(index, pack)` for this thread's packs of background, and for the logits of its
    // other packs `on_logit(index, logit, target, is_ignored)`. Indices leave out the gaps.
    template <class OnPack, class OnLogit>
    DEVICE void visit(OnPack on_pack, OnLogit on_logit) const {
        constexpr unsigned LEAP = THREADS * PACK;
        i64 index = i64(blockIdx.x) * STEPS * LEAP + threadIdx.x * PACK, anchor = index / C;
        unsigned column = index - anchor * C;
        const unsigned leap_anchors = LEAP / C, leap_columns = LEAP % C;
        for (int step = 0; step < STEPS && anchor < N; ++step) {
            const Stored* first = logits + anchor * stride + column;
            // Loaded before the labels are known, so that the two waits overlap.
            Pack pack = {};
            if (index + PACK <= N * C) pack = *reinterpret_cast<const Pack*>(first);
            if (is_background(anchor, column)) {
                on_pack(index, pack);
            } else {
                i64 own = anchor;
                unsigned place = column;
#pragma unroll 1
                for (int i = 0; i < PACK && own < N; ++i) {
                    on_logit(index + i, widen(first[i]), target(own, place), labels[own] < 0);
                    if (++place == C) place = 0, ++own;
                }
            }
            index += LEAP, anchor += leap_anchors, column += leap_columns;
            if (column >= C) column -= C, ++anchor;
        }
    }
};

KERNEL sum_focal(const Stored* __restrict__ logits, i64 stride, i64 N, i64 C,
                 const Label* __restrict__ labels, const Real* __restrict__ quality,
                 double weight_at_0, double weight_at_1, double exponent,
                 double* __restrict__ sums)  // (blocks,)
{
    const Weights weights = {Real(weight_at_0), Real(weight_at_1)};
    const Real gamma = exponent;
    Real background = 0, others = 0;
    Batch{logits, stride, N, unsigned(C), labels, quality}.visit(
        [&](i64, Pack pack) {
            Real sum = 0;
#pragma unroll
            for (int i = 0; i < PACK; ++i) {
                const Real logit = widen(pack.logits[i]), odds = formula::lesser_odds<Real>(logit);
                sum += formula::background_loss<Real>(logit, odds, gamma);
            }
            background += sum;
        },
        [&](i64, Real logit, Real target, bool is_ignored) {
            if (!is_ignored) others += formula::target_loss<Real>(logit, target, weights, gamma);
        });
    const double total = block_total(weight_at_0 * background + others);
    if (threadIdx.x == 0) sums[blockIdx.x] = total;
}

KERNEL differentiate_focal(const Stored* __restrict__ logits, i64 stride, i64 N, i64 C,
                           const Label* __restrict__ labels, const Real* __restrict__ quality,
                           double weight_at_0, double weight_at_1, double exponent,
                           const Real* upstream,           // Null for 1.
                           Stored* __restrict__ gradient)  // (N, C)
{
    const Real gamma = exponent, scale = upstream ? *upstream : 1;
    const Weights weights = {Real(weight_at_0) * scale, Real(weight_at_1) * scale};
    Batch{logits, stride, N, unsigned(C), labels, quality}.visit(
        [&](i64 index, Pack pack) {
#pragma unroll
            for (int i = 0; i < PACK; ++i) {
                const Real logit = widen(pack.logits[i]), odds = formula::lesser_odds<Real>(logit);
                const Real own = formula::background_gradient<Real>(logit, odds, gamma);
                pack.logits[i] = stored_as<Stored>(own * weights[0]);
            }
            *reinterpret_cast<Pack*>(gradient + index) = pack;
        },
        [&](i64 index, Real logit, Real target, bool is_ignored) {
            const Real own = formula::target_gradient<Real>(logit, target, weights, gamma);
            gradient[index] = stored_as<Stored>(is_ignored ? 0 : own);
        });
}
