// Hard negative mining, on losses of type Stored and labels of type Label.
//
// In `mine_rows` a block owns whole rows. Rows that are too long and too few for that are cut into
// chunks: `count_chunks` runs once for each digit, then `mine_chunks`, and in both a block owns
// chunk `blockIdx.x` of row `blockIdx.y`. A thread owns every THREADS-th loss.
#include "../common/select.cuh"

#pragma formula formulas.negative_quota

struct Row {
    const Stored* losses;
    const Label* labels;

    DEVICE Key operator()(int index) const {
        const Key key = rank_key(widen(losses[index]));
        return labels[index] == 0 ? key : NO_KEY;
    }

    DEVICE int count_positives(int begin, int end) const {
        int count = 0;
#pragma unroll 4
        for (int i = begin + threadIdx.x; i < end; i += THREADS) count += labels[i] > 0;
        return block_sums(count).total;
    }

    DEVICE void write_mask(int begin, int end, Cut cut, bool* keep) const {
        apply_cut(*this, begin, end, cut, [&](int index, Key, bool is_chosen) {
            keep[index] = is_chosen || labels[index] > 0;
        });
    }
};

DEVICE int negative_quota(int positives, double ratio, i64 at_least, i64 length) {
    return int(formula::negative_quota<double>(ratio * positives, at_least, length));
}

KERNEL mine_rows(const Stored* __restrict__ losses, // (B, A)
                 const Label* __restrict__ labels,  // (B, A)
                 i64 B, i64 A, double ratio, i64 at_least,
                 bool* __restrict__ keep)           // (B, A)
{
    for (i64 index = blockIdx.x; index < B; index += gridDim.x) {
        const Row row = {losses + index * A, labels + index * A};
        const int quota = negative_quota(row.count_positives(0, A), ratio, at_least, A);
        row.write_mask(0, A, find_cut(row, A, quota), keep + index * A);
    }
}

// What the chunks of a row have counted so far.
struct Tally {
    int positives;
    int counts[PASSES][BINS];

    // Every block works this out for itself, which is quicker than a launch that would share it.
    DEVICE Cut cut(int passes, double ratio, i64 at_least, i64 length) const {
        Cut cut = unknown_cut(passes ? negative_quota(positives, ratio, at_least, length) : 0);
        for (int pass = 0; pass < passes && !cut.is_decided(); ++pass)
            cut = narrow(cut, pass, counts[pass]);
        return cut;
    }
};

DEVICE int chunk_start(int chunk, i64 length) { return chunk * length / gridDim.x; }

KERNEL count_chunks(const Stored* __restrict__ losses, // (B, A)
                    const Label* __restrict__ labels,  // (B, A)
                    i64 A, double ratio, i64 at_least,
                    Tally* tallies,                    // (B,), all 0 before pass 0
                    int* __restrict__ last_counts,     // (B, chunks, BINS), of the last pass
                    i64 pass)
{
    const Row row = {losses + blockIdx.y * A, labels + blockIdx.y * A};
    const int begin = chunk_start(blockIdx.x, A), end = chunk_start(blockIdx.x + 1, A);
    Tally& tally = tallies[blockIdx.y];
    const Cut cut = tally.cut(pass, ratio, at_least, A);
    if (cut.is_decided()) return;

    const int* counts = count_digits(row, begin, end, cut, pass);
    last_counts += (i64(blockIdx.y) * gridDim.x + blockIdx.x) * BINS;
    for (int bin = threadIdx.x; bin < BINS; bin += THREADS) {
        if (counts[bin]) atomicAdd(&tally.counts[pass][bin], counts[bin]);
        if (pass == PASSES - 1) last_counts[bin] = counts[bin];
    }
    if (pass == 0) {
        const int positives = row.count_positives(begin, end);
        if (threadIdx.x == 0) atomicAdd(&tally.positives, positives);
    }
}

KERNEL mine_chunks(const Stored* __restrict__ losses,    // (B, A)
                   const Label* __restrict__ labels,     // (B, A)
                   i64 A, double ratio, i64 at_least,
                   const Tally* __restrict__ tallies,    // (B,)
                   const int* __restrict__ last_counts,  // (B, chunks, BINS)
                   bool* __restrict__ keep)              // (B, A)
{
    Cut cut = tallies[blockIdx.y].cut(PASSES, ratio, at_least, A);
    if (!cut.is_decided()) {
        // The cut falls among equal losses, and earlier chunks have the first call on them.
        const int last_digit = cut.floor & ~(ABOVE_ALL << digit_shift(PASSES - 2));
        const int* ties = last_counts + i64(blockIdx.y) * gridDim.x * BINS + last_digit;
        int earlier = 0;
        for (int chunk = threadIdx.x; chunk < blockIdx.x; chunk += THREADS)
            earlier += ties[chunk * BINS];
        cut.wanted -= block_sums(earlier).total;
        cut.level = ties[blockIdx.x * BINS];
    }
    const Row row = {losses + blockIdx.y * A, labels + blockIdx.y * A};
    row.write_mask(chunk_start(blockIdx.x, A), chunk_start(blockIdx.x + 1, A), cut,
                   keep + blockIdx.y * A);
}
