// Choosing the highest of many values of type Stored, as a stable sort would, without sorting.
//
// Values become integer keys, and a block fixes the key of the last one chosen 11 bits at a time,
// by counting. `keys(i)` gives the key at an index, or NO_KEY for one that does not compete.
#pragma once
#include "numbers.cuh"

#pragma formula formulas.rank_key

DEVICE int bits_of(float value) { return __float_as_uint(value); }
DEVICE i64 bits_of(double value) { return __double_as_longlong(value); }
DEVICE unsigned without_sign(int bits) { return bits; }
DEVICE u64 without_sign(i64 bits) { return bits; }

using Real = decltype(widen(Stored()));
using Key = decltype(without_sign(bits_of(Real())));
constexpr Key NO_KEY = 0, ABOVE_ALL = ~NO_KEY;
constexpr int KEY_BITS = 8 * sizeof(Key), DIGIT_BITS = 11;
enum : int { PASSES = (KEY_BITS + DIGIT_BITS - 1) / DIGIT_BITS, BINS = 1 << DIGIT_BITS };

// The formula's key without a sign. It is above NO_KEY and below ABOVE_ALL.
DEVICE Key rank_key(Real value) {
    using Signed = decltype(bits_of(value));
    constexpr Key SIGN = Key(1) << (KEY_BITS - 1);
    const Signed key = formula::rank_key(bits_of(value), bits_of(Real(INFINITE)), Signed(SIGN - 1));
    return (Key(key) ^ SIGN) - 1;
}

// Keys whose `known` bits exceed `floor` are chosen. Of the `level` keys whose known bits equal it,
// `wanted` are.
struct Cut {
    Key floor, known;
    int wanted, level;

    DEVICE bool is_decided() const { return wanted == level; }
};

DEVICE Cut unknown_cut(int wanted) { return {0, 0, wanted, -1}; }

DEVICE int digit_shift(int pass) { return max(KEY_BITS - DIGIT_BITS * (pass + 1), 0); }

// Shares out `visit(index, key)` among the threads, with several loads in flight in each.
template <class Keys, class Visit>
DEVICE void for_each_key(Keys keys, int begin, int end, Visit visit) {
    constexpr int AHEAD = 4;
    for (int first = begin + threadIdx.x; first < end; first += AHEAD * THREADS) {
        Key loaded[AHEAD];
#pragma unroll
        for (int i = 0; i < AHEAD; ++i) loaded[i] = keys(min(first + i * THREADS, end - 1));
#pragma unroll
        for (int i = 0; i < AHEAD; ++i)
            if (first + i * THREADS < end) visit(first + i * THREADS, loaded[i]);
    }
}

// How many keys that are level with the cut have each next digit: (BINS,), in shared memory.
template <class Keys>
DEVICE const int* count_digits(Keys keys, int begin, int end, Cut cut, int pass) {
    __shared__ int counts[BINS];
    for (int bin = threadIdx.x; bin < BINS; bin += THREADS) counts[bin] = 0;
    __syncthreads();
    for_each_key(keys, begin, end, [&](int, Key key) {
        if (key != NO_KEY && (key & cut.known) == cut.floor)
            atomicAdd(&counts[(key & ~cut.known) >> digit_shift(pass)], 1);
    });
    __syncthreads();
    return counts;
}

// The cut with one more digit known. If there are fewer keys than wanted, it takes them all.
DEVICE Cut narrow(Cut cut, int pass, const int* counts) {
    constexpr int OWN = BINS / THREADS;
    __shared__ Cut narrowed;
    const int top = BINS - 1 - threadIdx.x * OWN;
    int own_count = 0;
    for (int i = 0; i < OWN; ++i) own_count += counts[top - i];
    const Sums sums = block_sums(own_count);
    const int wanted = min(cut.wanted, sums.total);
    if (wanted == 0) return {ABOVE_ALL, ABOVE_ALL, 0, 0};

    int left = wanted - sums.before;
    if (0 < left && left <= own_count) {
        int digit = top;
        while (left > counts[digit]) left -= counts[digit--];
        const int shift = digit_shift(pass);
        narrowed = {cut.floor | Key(digit) << shift, ABOVE_ALL << shift, left, counts[digit]};
    }
    __syncthreads();
    return narrowed;
}

template <class Keys>
DEVICE Cut find_cut(Keys keys, int length, int wanted) {
    Cut cut = unknown_cut(wanted);
    for (int pass = 0; pass < PASSES && !cut.is_decided(); ++pass)
        cut = narrow(cut, pass, count_digits(keys, 0, length, cut, pass));
    return cut;
}

// Calls `emit(index, key, is_chosen)` for each index. The cut's counts are those of this range.
template <class Keys, class Emit>
DEVICE void apply_cut(Keys keys, int begin, int end, Cut cut, Emit emit) {
    Key least = max(cut.floor, NO_KEY + 1);
    if (cut.wanted < cut.level) {
        // Equal keys go to the lowest indices, so these are numbered in order until none is wanted.
        for (; cut.wanted > 0 && begin < end; begin += THREADS) {
            const int index = begin + threadIdx.x;
            const Key key = index < end ? keys(index) : NO_KEY;
            const Sums ties = block_sums(key == cut.floor);
            const bool wins_tie = key == cut.floor && ties.before < cut.wanted;
            if (index < end) emit(index, key, key > cut.floor || wins_tie);
            cut.wanted -= ties.total;
        }
        least = cut.floor + 1;
    }
    for_each_key(keys, begin, end, [&](int index, Key key) { emit(index, key, key >= least); });
}
