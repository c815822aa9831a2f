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
DEVICE float maximum(float a, float b) { return max(a, b); }  // A NaN logit shows in its odds.
}  // namespace formula

#pragma formula losses.soft_target
#pragma formula background_loss
#pragma formula background_gradient
#pragma formula target_loss
#pragma formula target_gradient

using Real = decltype(widen(Stored()));

// As `losses.lesser_odds`. The GPU has an instruction for powers of 2, and one more step puts back
// what rounding took from the exponent. That is as exact as `expf`, in half the instructions.
DEVICE float lesser_odds(float logit) {
    const float size = fabsf(logit), exponent = size * -1.44269504f, odds = exp2f(exponent);
    const float excess = max(fmaf(exponent, 0.693147181f, size), -1.0f);  // Finite for any logit.
    return fmaf(odds, -excess, odds);
}
DEVICE double lesser_odds(double logit) { return exp(-fabs(logit)); }

struct alignas(PACK * sizeof(Stored)) Pack {
    Stored logits[PACK];
};

// A pack in whole registers. From step to step, the compiler would keep each half in its own.
struct alignas(Pack) Bits {
#if PACK > 1
    unsigned words[sizeof(Pack) / 4];
#else
    Stored logit;
#endif
};

struct Weights {
    Real at_0, at_1;

    DEVICE Real operator[](int target) const { return target ? at_1 : at_0; }
};

struct Place {
    unsigned index, anchor, column;
};

// A block's share of the batch. Indices and anchors count from its start, and so fit 32 bits.
struct Share {
    static constexpr unsigned LEAP = THREADS * PACK, SIZE = STEPS * LEAP;

    const i64 start = i64(blockIdx.x) * SIZE;  // Like an index, it leaves out the gaps.
    const Stored* __restrict__ logits;         // (N, C), rows `stride` apart
    i64 stride;
    const Label* __restrict__ labels;          // (N,)
    const Real* __restrict__ quality;          // (N,), or null
    unsigned C, count, first_column;

    DEVICE Share(const Stored* all_logits, i64 stride, i64 N, unsigned C, const Label* all_labels,
                 const Real* all_quality)
        : stride(stride), C(C), count(min(N * C - start, i64(SIZE))) {
        const i64 first_anchor = start / C;
        first_column = start - first_anchor * C;
        logits = all_logits + start + gaps_before(first_anchor);
        labels = all_labels + first_anchor;
        quality = all_quality ? all_quality + first_anchor : nullptr;
    }

    DEVICE bool is_background(Place place) const {
        Label any = labels[place.anchor];
#pragma unroll 1
        for (unsigned end = place.column + PACK; end > C; end -= C) any |= labels[++place.anchor];
        return !any;
    }

    DEVICE Real target(Place place) const {
        const i64 label = labels[place.anchor];
        if (label > C) return NOT_A_NUMBER;
        if (label != place.column + 1) return 0;
        return quality ? formula::soft_target<Real>(quality[place.anchor]) : 1;
    }

    DEVICE i64 gaps_before(i64 anchor) const { return PACK > 1 ? 0 : anchor * (stride - C); }

    DEVICE const Stored* first_of(Place place) const {
        return logits + place.index + gaps_before(place.anchor);
    }

    DEVICE bool is_whole(Place place) const { return place.index + PACK <= count; }

    // Calls `on_pack(index, pack)` for this thread's packs of background, and for the logits of its
    // other packs `on_logit(index, logit, target, is_ignored)`.
    template <class OnPack, class OnLogit>
    DEVICE void visit(OnPack on_pack, OnLogit on_logit) const {
        const unsigned index = threadIdx.x * PACK, leap_anchors = LEAP / C, leap_columns = LEAP % C;
        Place next = {index, (first_column + index) / C, (first_column + index) % C};
        // A pack is loaded a step ahead, so that its wait overlaps the work and the labels' wait.
        Bits ahead = {};
        if (is_whole(next)) ahead = *reinterpret_cast<const Bits*>(first_of(next));
#pragma unroll 1
        while (next.index < count) {
            Place own = next;
            const Bits bits = ahead;
            next.index += LEAP, next.anchor += leap_anchors, next.column += leap_columns;
            if (next.column >= C) next.column -= C, ++next.anchor;
            if (is_whole(next)) ahead = *reinterpret_cast<const Bits*>(first_of(next));
            if (is_whole(own) && is_background(own)) {
                on_pack(own.index, reinterpret_cast<const Pack&>(bits));
                continue;
            }
#pragma unroll 1
            for (const unsigned end = min(own.index + PACK, count); own.index < end; ++own.index) {
                on_logit(own.index, widen(*first_of(own)), target(own), labels[own.anchor] < 0);
                if (++own.column == C) own.column = 0, ++own.anchor;
            }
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
    Share(logits, stride, N, C, labels, quality).visit(
        [&](unsigned, Pack pack) {
            Real sum = 0;
#pragma unroll
            for (int i = 0; i < PACK; ++i) {
                const Real logit = widen(pack.logits[i]), odds = lesser_odds(logit);
                sum += formula::background_loss<Real>(logit, odds, gamma);
            }
            background += sum;
        },
        [&](unsigned, Real logit, Real target, bool is_ignored) {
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
    const Share share(logits, stride, N, C, labels, quality);
    gradient += share.start;
    share.visit(
        [&](unsigned index, Pack pack) {
#pragma unroll
            for (int i = 0; i < PACK; ++i) {
                const Real logit = widen(pack.logits[i]), odds = lesser_odds(logit);
                const Real own = formula::background_gradient<Real>(logit, odds, gamma);
                pack.logits[i] = stored_as<Stored>(own * weights[0]);
            }
            *reinterpret_cast<Pack*>(gradient + index) = pack;
        },
        [&](unsigned index, Real logit, Real target, bool is_ignored) {
            const Real own = formula::target_gradient<Real>(logit, target, weights, gamma);
            gradient[index] = stored_as<Stored>(is_ignored ? 0 : own);
        });
}
