// A batch of network outputs, with scores of type Real, as detections.
//
// In `detect_classes` a block owns one class of one image, and in `merge_classes` one image. Both
// take the best THREADS scores that are left, a score a thread, until they have enough.
#define BLOCKS_PER_SM 2  // Left to itself, the compiler aims for 3 and spills registers.
#include "select.cuh"
#include "suppress.cuh"

// Mirrors gpubox/_backends/protocol.py.
struct DetectRule {
    Offsets variances;
    Box window;
    double score_above;
    float iou_above;
    int first_class, top_k;
};

struct Entry {
    Key key;
    int index;

    DEVICE bool precedes(Entry other) const {
        return key > other.key || (key == other.key && index < other.index);
    }
};

// Hands out the scores over a threshold, from the highest down, lowest index first among equals.
struct Ranking {
    const Real* scores;
    int stride, length;
    Real above;
    Entry last = {ABOVE_ALL, 0};

    DEVICE Real score(int index) const { return scores[index * stride]; }

    DEVICE Key operator()(int index) const {
        const Real value = score(index);
        const Entry entry = {rank_key(value), index};
        return value > above && last.precedes(entry) ? entry.key : NO_KEY;
    }

    // Takes up to `wanted` more, and returns how many. Thread t gets the t-th one's `index`.
    DEVICE int take(int wanted, int& index) {
        __shared__ Entry found[THREADS], sorted[THREADS];
        __shared__ int count;
        __syncthreads();  // Slow warps may still be reading the previous call's results.
        if (threadIdx.x == 0) count = 0;
        const Cut cut = find_cut(*this, length, min(wanted, THREADS));
        apply_cut(*this, 0, length, cut, [&](int index, Key key, bool is_chosen) {
            if (is_chosen) found[atomicAdd(&count, 1)] = {key, index};
        });
        __syncthreads();
        if (threadIdx.x < count) {
            const Entry own = found[threadIdx.x];
            int rank = 0;
            for (int other = 0; other < count; ++other) rank += found[other].precedes(own);
            sorted[rank] = own;
        }
        __syncthreads();
        if (threadIdx.x < count) index = sorted[threadIdx.x].index;
        if (count) last = sorted[count - 1];
        return count;
    }
};

// Each class's best K survivors, in order. K is at most `max_detections`, as no more can be among
// the image's best. A score of 0 marks an empty place: every real one is above it.
KERNEL detect_classes(const Box* __restrict__ anchors,      // (A,)
                      const Offsets* __restrict__ offsets,  // (B, A)
                      const Real* __restrict__ scores,      // (B, A, C)
                      i64 A, i64 C, i64 K, DetectRule rule,
                      Box* kept_boxes,                      // (B, classes, K)
                      Real* __restrict__ kept_scores)       // (B, classes, K)
{
    __shared__ Box boxes[THREADS];
    const int classes = C - rule.first_class;
    const int image = blockIdx.x / classes, column = rule.first_class + blockIdx.x % classes;
    offsets += image * A;
    kept_boxes += blockIdx.x * K;
    kept_scores += blockIdx.x * K;

    Ranking ranking = {scores + image * A * C + column, int(C), int(A), Real(rule.score_above)};
    int kept = 0;
    for (int left = rule.top_k, count = THREADS; left && count == THREADS && kept < K;
         left -= count) {
        int anchor = 0;
        count = ranking.take(left, anchor);
        bool alive = threadIdx.x < count;
        Box box = {0, 0, 0, 0};
        if (alive)
            box = clip(decode(offsets[anchor], anchors[anchor], rule.variances), rule.window);
        boxes[threadIdx.x] = box;
        __syncthreads();

        for (int earlier = 0; alive && earlier < kept; ++earlier)
            alive = !(iou(kept_boxes[earlier], box) > rule.iou_above);
        const auto rivals_in = [&](int word, unsigned lanes) {
            return rivals_of(box, boxes + word * WARP, lanes, rule.iou_above);
        };
        alive = survives(alive, alive ? rivals_in(warp(), lanes_below(lane())) : 0, rivals_in);

        const Sums survivors = block_sums(alive);
        if (const int place = kept + survivors.before; alive && place < K) {
            kept_boxes[place] = box;
            kept_scores[place] = ranking.score(anchor);
        }
        kept += survivors.total;
    }
    for (int place = kept + threadIdx.x; place < K; place += THREADS) kept_scores[place] = 0;
}

// Survivors lie by class and then by rank, so the lowest index is also the right one on ties.
KERNEL merge_classes(const Box* __restrict__ kept_boxes,    // (B, classes, K)
                     const Real* __restrict__ kept_scores,  // (B, classes, K)
                     i64 classes, i64 K, i64 D,
                     Box* __restrict__ out_boxes,           // (B, D)
                     Real* __restrict__ out_scores,         // (B, D)
                     int* __restrict__ out_labels,          // (B, D)
                     int* __restrict__ out_counts)          // (B,)
{
    const i64 first_kept = blockIdx.x * classes * K, first_out = blockIdx.x * D;
    Ranking ranking = {kept_scores + first_kept, 1, int(classes * K), 0};
    int total = 0;
    for (int done = 0; done < D; done += THREADS) {
        int index = 0;
        const int count = total == done ? ranking.take(D - done, index) : 0;
        total += count;
        if (done + threadIdx.x >= D) continue;

        const bool found = threadIdx.x < count;
        const i64 place = first_out + done + threadIdx.x;
        Box box = {0, 0, 0, 0};
        if (found) box = kept_boxes[first_kept + index];
        out_boxes[place] = box;
        out_scores[place] = found ? ranking.score(index) : 0;
        out_labels[place] = found ? index / int(K) + 1 : 0;
    }
    if (threadIdx.x == 0) out_counts[blockIdx.x] = total;
}
