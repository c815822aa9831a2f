// What the kernels of the point rules share: the batch, and what a rule makes of a box and a point.
//
// The launch code supplies the rule's formulas and SELECTION, as gpubox/_core/rules describes them,
// and the types Label, Coordinate, Score and Objectness. All lengths here are in pixels.
#pragma once
#define BLOCKS_PER_SM 3  // Left to itself, the compiler aims for more and spills registers.
#include "../common/matches.cuh"

#pragma formula search_window
#pragma formula is_candidate
#pragma formula overlap
#pragma formula matching_score
#pragma formula quality
#pragma formula class_cost
#pragma formula outputs.is_misread
#pragma formula rules.grid.radius_of_nearest
#pragma formula rules.grid.window
#pragma formula rules.shared.around_centre
#pragma formula rules.shared.is_usable
#pragma formula rules.shared.probability
#pragma formula rules.shared.scaled
#pragma formula rules.shared.to_pixels

enum class Selection { all, adaptive, best, dynamic };
constexpr Selection KIND = Selection::SELECTION;
constexpr bool READS_PREDICTIONS = KIND == Selection::best || KIND == Selection::dynamic;

// Until the last kernel, a point's match may also be this, or a forced row with the top bit set.
constexpr int CONTESTED = -3;

struct Level {
    double first, rows, columns, per_cell, x, y, step_x, step_y, stride;
};

struct Point {
    float x, y, stride;
};

struct Pair {
    Box box;
    Point point;
    float overlap, score, objectness, point_cost;
    float matching_score;  // Minus infinity if it is not usable.
    bool is_usable;
};

struct Four {
    float values[4];

    DEVICE Box box() const { return {values[0], values[1], values[2], values[3]}; }
};

// Mirrors gpubox/_backends/cuda/_points.py. Arrays that a call does not have are null.
struct Job {
    const Level* levels;                 // (L,)
    const float* points;                 // (3, A + 16)
    const Box* anchors;                  // (A,)
    const Box* boxes;                    // (B, G)
    const Label* labels;                 // (B, G)
    const Box* regions;                  // (B, R)
    const float* sizes;                  // (B, 2)
    const Corners<Coordinate>* predicted;  // (B, A)
    const Score* scores;                 // (B, A, C)
    const Objectness* objectness;        // (B, A)
    u64* bids;                           // (B, A), then (B,) pools' counts and the finding; all 0
    int* pools;                          // (B, A)
    bool* is_served;                     // (B, G)
    int* out_labels;                     // (B, A)
    Box* out_boxes;                      // (B, A)
    int* matches;                        // (B, A), all BACKGROUND_MATCH at first
    float* quality;                      // (B, A)
    int L, B, A, G, R, C, from_logits, top_k, keep;
    Four settings, scale;
    float height, width;

    DEVICE int* pool_counts() const { return reinterpret_cast<int*>(bids + i64(B) * A); }
    DEVICE unsigned* finding() const { return reinterpret_cast<unsigned*>(pool_counts() + B); }

    DEVICE Point point(int index) const {
        return {points[index], points[A + 16 + index], points[2 * (i64(A) + 16) + index]};
    }

    // Of the prediction with this flat index.
    template <class T>
    DEVICE float as_probability(T value, i64 place) const {
        if (from_logits) return formula::probability(widen(value));
        if (formula::is_misread(widen(value))) note_finding(finding(), place);
        return widen(value);
    }
};

// A float and an index, as an integer that is larger for the higher float, then the lower index.
// Minus infinity and NaN give 0.
DEVICE u64 key_of(float value, int index) {
    if (!(value > -INFINITE)) return 0;
    const unsigned bits = __float_as_uint(value + 0.0f);
    return u64(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~unsigned(index);
}
DEVICE int index_of(u64 key) { return ~unsigned(key); }

struct Image {
    const Job& job;
    i64 index, first;  // Its first place in a (B, A) array.
    float height, width;  // Of its valid part.

    DEVICE Image(const Job& job, i64 index) : job(job), index(index), first(index * job.A) {
        const ValidSize size(job.sizes, index);
        height = size.height * job.scale.values[1];
        width = size.width * job.scale.values[0];
    }

    DEVICE bool is_valid_gt(int row) const {
        const Label label = job.labels[index * job.G + row];
        return formula::is_valid_gt(job.boxes[index * job.G + row], label) && label <= job.C;
    }

    DEVICE Box box(int row) const {
        return formula::to_pixels(job.boxes[index * job.G + row], job.scale.box());
    }

    DEVICE Box other(int point) const {
        if (!READS_PREDICTIONS) return job.anchors[point];
        return formula::scaled(corners<float>(job.predicted[first + point]), job.scale.box());
    }

    DEVICE float objectness(int point) const {
        const i64 place = first + point;
        return job.objectness ? job.as_probability(job.objectness[place], place) : 1;
    }

    DEVICE bool is_candidate(Box box, int point) const {
        return formula::is_candidate(box, job.point(point), job.settings.box());
    }

    // An unread score counts as 1.
    DEVICE Pair pair(int row, Box box, int point, bool reads_score = true) const {
        const Box compared = other(point);
        Pair pair = {box, job.point(point), formula::overlap(box, compared), 1, 1, 0, 0, true};
        if (READS_PREDICTIONS) {
            const i64 column = job.labels[index * job.G + row] - 1, place = first + point;
            if (reads_score)
                pair.score = job.as_probability(job.scores[place * job.C + column], place);
            pair.objectness = objectness(point);
            if (KIND == Selection::dynamic) pair.point_cost = job.quality[place];
            pair.is_usable = formula::is_usable(compared, pair.score, pair.objectness) &&
                             pair.point_cost == pair.point_cost;
        }
        pair.matching_score =
            pair.is_usable ? formula::matching_score(pair, job.settings.box()) : -INFINITE;
        return pair;
    }

    // The row that a point goes to once all have claimed, or a negative number.
    DEVICE int owner(int point) const {
        const int claim = static_cast<volatile int*>(job.matches)[first + point];
        return claim == CONTESTED ? index_of(job.bids[first + point]) : claim;
    }

    // Shares out a level's valid points in `area` among `team` threads, of which this is `member`.
    // All of them call `visit(point)` equally often, with -1 where there is none left.
    template <class Visit>
    DEVICE void each_in(Level level, Corners<double> area, int member, int team,
                        Visit visit) const {
        const auto cells = formula::window<double>(level, area, double(height), double(width));
        const int length = max(int((cells.x2 - cells.x1) * level.per_cell), 0);
        const int count = length * max(int(cells.y2 - cells.y1), 0);
        const int pitch = level.columns * level.per_cell;
        const int corner = level.first + cells.y1 * pitch + cells.x1 * level.per_cell;
        for (int i = member; i - member < count; i += team)
            visit(i < count ? corner + i / length * pitch + i % length : -1);
    }

    // The same for a whole block and a box's candidates.
    template <class Visit>
    DEVICE void each_candidate(Box box, Visit visit) const {
        for (int i = 0; i < job.L; ++i) {
            const Box area = formula::search_window(box, float(job.levels[i].stride), job.settings.box());
            each_in(job.levels[i], corners<double>(area), threadIdx.x, THREADS, [&](int point) {
                visit(point >= 0 && is_candidate(box, point) ? point : -1);
            });
        }
    }

    // The radius about a box's centre that holds its `count` nearest valid points on a level.
    DEVICE double radius(Level level, Box box, double count) const {
        return formula::radius_of_nearest<double>(level, corners<double>(box), count,
                                                  double(height), double(width));
    }
};

DEVICE Corners<double> square(Box box, double radius) {
    return formula::around_centre<double>(corners<double>(box), radius, radius);
}
