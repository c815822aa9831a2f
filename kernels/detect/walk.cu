// Detection, step 2: a block walks down one image's scores, all classes at once, until it is done.
//
// The best THREADS scores that are left lie in the THREADS tiles with the highest peaks. So a round
// opens those tiles, takes a score a thread, and suppresses. No other score is read again.
#define BLOCKS_PER_SM 2  // Left to itself, the compiler aims for 4 and spills registers.
#define Label int
#include "../common/select.cuh"
#include "../common/suppress.cuh"

#pragma formula formulas.decode
#pragma formula formulas.clip
#pragma formula outputs.is_detectable

struct Entry {
    Key key;
    int index;  // Class by class, as equal scores are ordered.

    DEVICE bool precedes(Entry other) const {
        return key > other.key || (key == other.key && index < other.index);
    }
};

// Up to THREADS of the highest keys, sorted by `precedes`, in shared memory until the next call.
template <class Keys, class Precedes>
DEVICE const Entry* highest(Keys keys, int length, Precedes precedes, int& taken) {
    __shared__ Entry found[THREADS], sorted[THREADS];
    __shared__ int count;
    __syncthreads();  // Slow warps may still be reading the previous call's results.
    if (threadIdx.x == 0) count = 0;
    const Cut cut = find_cut(keys, length, THREADS);
    apply_cut(keys, 0, length, cut, [&](int index, Key key, bool is_chosen) {
        if (is_chosen) found[atomicAdd(&count, 1)] = {key, index};
    });
    __syncthreads();
    taken = count;
    if (threadIdx.x < taken) {
        const Entry own = found[threadIdx.x];
        int rank = 0;
        for (int other = 0; other < taken; ++other) rank += precedes(found[other], own);
        sorted[rank] = own;
    }
    __syncthreads();
    return sorted;
}

// Hands out an image's scores over a threshold, from the highest down.
struct Ranking {
    const Stored* scores;  // From the first class on.
    int anchors, columns, classes, tiles;
    Real above;
    Real* peaks;           // (classes, tiles), of the scores that are left.
    Real* opened;          // (THREADS, 32)
    const int* room;       // How many more scores each class may bring.
    Entry last = {ABOVE_ALL, 0};

    DEVICE Key key(Real score) const { return score > above ? rank_key(score) : NO_KEY; }

    // Takes up to THREADS more, and returns how many. Thread t gets the t-th.
    DEVICE int take(int& own_class, int& anchor, Real& score) {
        __shared__ int open_tiles[THREADS];
        int open_count, count;
        const Entry* best_tiles = highest(
            [&](int tile) { return room[tile / tiles] > 0 ? key(peaks[tile]) : NO_KEY; },
            classes * tiles, [](Entry a, Entry b) { return a.index < b.index; }, open_count);
        if (!open_count) return 0;
        if (threadIdx.x < open_count) open_tiles[threadIdx.x] = best_tiles[threadIdx.x].index;
        __syncthreads();

        const auto is_left = [&](Real value, int tile) {
            return value > above && last.precedes({rank_key(value), tile * WARP + lane()});
        };
        for (int place = warp(); place < open_count; place += WARPS) {
            const int tile = open_tiles[place], row = tile % tiles * WARP + lane();
            const Real value = row < anchors ? widen(scores[row * columns + tile / tiles]) : 0;
            opened[place * WARP + lane()] = is_left(value, tile) ? value : 0;
        }
        const Entry* best = highest(
            [&](int index) { return key(opened[index]); }, open_count * WARP,
            [](Entry a, Entry b) { return a.precedes(b); }, count);
        if (!count) return 0;

        const auto in_image = [&](int i) { return open_tiles[i / WARP] * WARP + i % WARP; };
        last = {best[count - 1].key, in_image(best[count - 1].index)};
        for (int place = warp(); place < open_count; place += WARPS) {
            const Real value = opened[place * WARP + lane()];
            const Real peak = warp_max(is_left(value, open_tiles[place]) ? value : 0);
            if (lane() == 0) peaks[open_tiles[place]] = peak;
        }
        if (threadIdx.x < count) {
            const int index = in_image(best[threadIdx.x].index);
            own_class = index / (tiles * WARP);
            anchor = index % (tiles * WARP);
            score = opened[best[threadIdx.x].index];
        }
        return count;
    }
};

KERNEL walk_scores(const Box* __restrict__ anchors,    // (A,), or null if `boxes` are xyxy
                   const Box* __restrict__ boxes,      // (B, A)
                   const Stored* __restrict__ scores,  // (B, A, C)
                   i64 A, i64 C, i64 D, i64 first_class, i64 class_count, i64 top_k,
                   double score_above, double iou_above,
                   double x1, double y1, double x2, double y2,  // What to clip to.
                   double v0, double v1, double v2, double v3,  // The variances.
                   Real* peaks,                        // (B, classes, ceil(A / 32))
                   Real* opened,                       // (B, THREADS, 32), scratch
                   int* lists,                         // (B, 2 * classes + D), scratch
                   Box* out_boxes,                     // (B, D)
                   Real* __restrict__ out_scores,      // (B, D)
                   int* __restrict__ out_labels,       // (B, D)
                   int* __restrict__ out_counts)       // (B,)
{
    __shared__ Rival round[THREADS];
    const i64 image = blockIdx.x;
    const int classes = class_count, tiles = (A + WARP - 1) / WARP;
    // Each class's kept boxes are a linked list, so that a box meets no other class's.
    int *room = lists + image * (2 * classes + D), *latest = room + classes;
    int* previous = latest + classes;
    for (int each = threadIdx.x; each < classes; each += THREADS) {
        room[each] = top_k;
        latest[each] = -1;
    }
    out_boxes += image * D;
    out_scores += image * D;
    out_labels += image * D;

    Ranking ranking = {scores + image * A * C + first_class, int(A), int(C), classes, tiles,
                       Real(score_above), peaks + image * classes * tiles,
                       opened + image * THREADS * WARP, room};
    int kept = 0;
    for (int count = THREADS; count == THREADS && kept < D;) {
        int anchor = 0;
        Real score = 0;
        Rival own = {{0, 0, 0, 0}, 0};
        count = ranking.take(own.label, anchor, score);
        bool alive = threadIdx.x < count;
        if (alive) {
            const Box predicted = own.box = boxes[image * A + anchor];
            const Box variances = xyxy<float>(v0, v1, v2, v3);
            if (anchors) own.box = formula::decode(own.box, Box(anchors[anchor]), variances);
            alive = formula::is_detectable<Real>(predicted, own.box, score);
            own.box = formula::clip(own.box, xyxy<float>(x1, y1, x2, y2));
        }
        round[threadIdx.x] = own;
        __syncthreads();

        if (alive && top_k < A) {
            int left = room[own.label];
            for (int i = 0; i < threadIdx.x; ++i) left -= round[i].label == own.label;
            alive = left > 0;
        }
        for (int i = alive ? latest[own.label] : -1; alive && i >= 0; i = previous[i])
            alive = !(iou(out_boxes[i], own.box) > float(iou_above));
        const auto rivals_in = [&](int word, unsigned lanes) {
            return rivals_of(own, [&](int i) { return round[word * WARP + i]; }, lanes, iou_above);
        };
        alive = survives(alive, alive ? rivals_in(warp(), lanes_below(lane())) : 0, rivals_in);

        const Sums survivors = block_sums(alive);
        if (threadIdx.x < count) atomicAdd(room + own.label, -1);
        if (const int place = kept + survivors.before; alive && place < D) {
            out_boxes[place] = own.box;
            out_scores[place] = score;
            out_labels[place] = own.label + 1;
            previous[place] = atomicExch(latest + own.label, place);
        }
        kept = min(kept + survivors.total, int(D));
    }
    for (int place = kept + threadIdx.x; place < D; place += THREADS) {
        out_boxes[place] = {0, 0, 0, 0};
        out_scores[place] = 0;
        out_labels[place] = 0;
    }
    if (threadIdx.x == 0) out_counts[image] = kept;
}
