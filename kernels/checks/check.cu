// The input checks of one call: one block gathers the traits, and reports the first fault they show.
//
// The reports lie in pinned host memory, and are touched only if there is a fault. So the host can
// look at them at any time without a call to CUDA, and they stay true under a replayed graph.
#include "../common/numbers.cuh"

#pragma formula traits.box_traits
#pragma formula traits.size_traits
#pragma formula traits.prediction_traits
#pragma formula traits.is_typical
#pragma formula units.is_imprecise

enum Subject : int { BOXES = 0, REGIONS = 16, SIZES = 32, PREDICTIONS = 48 };

// These mirror gpubox/_backends/cuda/_check.py. Arrays that a call does not have are null.
struct alignas(16) Report {
    unsigned fault;  // From 1 up, or 0 for none yet.
    unsigned layer, image, row;
};

struct Evidence {
    const Xyxy<Coordinate>* boxes;     // (B, G)
    const Label* labels;               // (B, G)
    const Xyxy<Region>* regions;       // (B, R)
    const float* sizes;                // (B, 2)
    const Xyxy<Predicted>* predicted;  // (L, B, A)
    const Score* scores;               // (L, B, A, C)
    const unsigned* finding;
    Report* reports;                   // An error, and a warning.
    unsigned B, G, R, A, C, classes;
};

struct Fault {
    u64 mask, wanted;  // Of all traits.
    int bit;           // The trait to locate.
    int is_warning;
};

struct Policy {
    float view[4], input_size[2];
    int count;
    Fault faults[MOST_FAULTS];
};

struct Frame {
    float shift_x, shift_y, stride, scale_x, scale_y;
};

struct Sample {
    unsigned near[SAMPLE_SIZE], far[SAMPLE_SIZE];
    float x[SAMPLE_SIZE], y[SAMPLE_SIZE];
    Frame frame;
    int count;
};

template <class T>
DEVICE unsigned traits_of(Xyxy<T> given, i64 label, unsigned classes, const Policy& policy) {
    const Box box = xyxy<float>(given);
    unsigned traits = formula::box_traits(box, label, i64(classes), policy.view);
    if constexpr (MAY_BE_IMPRECISE)
        if (formula::is_imprecise<double>(xyxy<double>(given), xyxy<double>(box)))
            traits |= IMPRECISE;
    return traits;
}

// Calls `visit(traits, index)` for this thread's rows, with the traits in their subject's bits.
template <class Visit>
DEVICE void each_row(const Evidence& call, const Policy& policy, Visit visit) {
    for (unsigned i = threadIdx.x; i < call.B * call.G; i += THREADS) {
        const i64 label = call.labels ? call.labels[i] : 1;
        visit(u64(traits_of(call.boxes[i], label, call.classes, policy)) << BOXES, i);
    }
    for (unsigned i = threadIdx.x; i < call.B * call.R; i += THREADS)
        visit(u64(traits_of(call.regions[i], 1, 1, policy)) << REGIONS, i);
    for (unsigned i = threadIdx.x; call.sizes && i < call.B; i += THREADS) {
        const float *size = call.sizes + 2 * i64(i), *input = policy.input_size;
        visit(u64(formula::size_traits(size[0], size[1], input[0], input[1])) << SIZES, i);
    }
}

// For the first warp.
DEVICE unsigned typical_traits(const Evidence& call, const Sample& sample) {
    unsigned found = 0;
    int votes = 0;  // Each lane counts those for the trait with its number.
    for (int pair = lane(); pair - lane() < sample.count; pair += WARP) {
        unsigned traits = 0;
        if (pair < sample.count) {
            float scores[2] = {0, 0};
            if (const Score* own = call.scores) {
                own += i64(sample.far[pair]) * call.C;
                scores[0] = widen(own[pair % call.C]), scores[1] = widen(own[call.C - 1]);
            }
            traits = formula::prediction_traits(xyxy<float>(call.predicted[sample.near[pair]]),
                                                xyxy<float>(call.predicted[sample.far[pair]]),
                                                sample.x[pair], sample.y[pair], scores,
                                                sample.frame);
        }
        for (int bit = 0; bit < VOTES; ++bit) {
            const int count = __popc(lanes_where(traits >> bit & 1));
            if (lane() == bit) votes += count;
        }
        if (lanes_where(traits & NO_PROBABILITY)) found = NO_PROBABILITY;
    }
    return found | lanes_where(formula::is_typical(votes, __shfl_sync(ALL_LANES, votes, 0)));
}

DEVICE u64 block_union(u64 traits) {
    __shared__ u64 of_warps[WARPS];
    for (int step = WARP / 2; step; step /= 2) traits |= __shfl_xor_sync(ALL_LANES, traits, step);
    if (lane() == 0) of_warps[warp()] = traits;
    __syncthreads();
    for (int other = 0; other < WARPS; ++other) traits |= of_warps[other];
    return traits;
}

KERNEL check_inputs(const __grid_constant__ Evidence call, const __grid_constant__ Policy policy,
                    const __grid_constant__ Sample sample) {
    const unsigned finding = call.finding ? *call.finding : 0;
    u64 found = finding ? u64(FINDING) << PREDICTIONS : 0;
    if (warp() == 0) found |= u64(typical_traits(call, sample)) << PREDICTIONS;
    each_row(call, policy, [&](u64 traits, unsigned) { found |= traits; });
    found = block_union(found);

    for (int number = 0; number < policy.count; ++number) {
        const Fault fault = policy.faults[number];
        if ((found & fault.mask) != fault.wanted) continue;
        unsigned lowest = fault.bit < PREDICTIONS ? 0 : finding;  // As a complement.
        each_row(call, policy, [&](u64 traits, unsigned index) {
            if (traits >> fault.bit & 1) lowest = max(lowest, ~index);
        });
        const unsigned index = ~block_max(lowest), subject = fault.bit / 16 * 16;
        const unsigned length =
            subject == BOXES ? call.G : subject == REGIONS ? call.R : subject == SIZES ? 1 : call.A;
        Report* report = call.reports + fault.is_warning;
        // In one store, so that the host sees all of it or nothing.
        if (threadIdx.x == 0 && !*static_cast<volatile unsigned*>(&report->fault))
            *report = {number + 1u, index / length / call.B, index / length % call.B, index % length};
        if (!fault.is_warning) return;
    }
}
