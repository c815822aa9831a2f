// Balanced sampling: the positives, and the negatives, that hold the highest random keys.
//
// A block owns whole rows of labels of type Label. Keys are worked out again in each pass.
using Stored = float;  // For keys of 32 bits.
#include "../common/select.cuh"

#pragma formula random_keys.random_key

// The keys of a row's positives, or of its negatives.
struct Entrants {
    const Label* labels;
    u64 seed;
    unsigned image;
    bool are_positive;

    DEVICE Key operator()(int index) const {
        const bool enters = are_positive ? labels[index] > 0 : labels[index] == 0;
        const Key key =
            formula::random_key(unsigned(seed), unsigned(seed >> 32), image, Key(index));
        return enters ? key + 1 : NO_KEY;
    }
};

KERNEL sample_rows(const Label* __restrict__ labels,     // (B, A)
                   i64 B, i64 A, i64 count, i64 most_positives,
                   i64 given_seed,
                   const Seed* __restrict__ seed_array,  // Or null, for the given one.
                   bool* __restrict__ keep)              // (B, A)
{
    const u64 seed = seed_array ? i64(*seed_array) : given_seed;
    for (i64 image = blockIdx.x; image < B; image += gridDim.x) {
        bool* mask = keep + image * A;
        const Entrants positives = {labels + image * A, seed, unsigned(image), true};
        int taken = 0;
        const Cut cut = find_cut(positives, A, most_positives);
        apply_cut(positives, 0, A, cut, [&](int index, Key, bool is_chosen) {
            mask[index] = is_chosen;
            taken += is_chosen;
        });

        const Entrants negatives = {positives.labels, seed, unsigned(image), false};
        const int room = count - block_sums(taken).total;
        apply_cut(negatives, 0, A, find_cut(negatives, A, room), [&](int index, Key, bool is_chosen) {
            if (is_chosen) mask[index] = true;
        });
    }
}
