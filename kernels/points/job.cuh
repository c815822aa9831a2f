// What the kernels of the point rules share: the batch, and what a rule makes of a box and a point.
//
// The launch code supplies the rule's formulas, SELECTION and SETTINGS, as gpubox/_core/rules describes them,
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
#pragma formula rules.grid.radius_among
#pragma formula rules.grid.valid_cells
#pragma formula rules.grid.window_among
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

// A rectangle of a level's points.
struct alignas(16) Window {
    int corner, length, pitch, count;

    // Shares them out among `team` threads, of which this is `member`. All of these call
    // `visit(point)` equally often, with -1 where there is none left.
    template <class Visit>
    DEVICE void each(int member, int team, Visit visit) const {
        for (int i = member; i - member < count; i += team)
            visit(i < count ? corner + i / length * pitch + i % length : -1);
    }
};

// The part of a level that is valid in one image, in float32: most GPUs are slow at doubles.
struct Grid {
    int first, pitch, rows, columns, per_cell;
    float x, y, step_x, step_y, stride;

    // It holds every point in `area`, and may hold more.
    DEVICE Window window(Box area) const {
        constexpr float MOST_CELLS = 0x1p31f - 128;
        // Twice what all the rounding of the area, the points and the cells can come to.
        const float margin = 0x1p-20f * (fabsf(area.x1) + fabsf(area.x2) + fabsf(x) +
                                         fabsf(area.y1) + fabsf(area.y2) + fabsf(y));
        area = {area.x1 - margin, area.y1 - margin, area.x2 + margin, area.y2 + margin};
        const Box cells = formula::window_among(*this, area, MOST_CELLS, MOST_CELLS);
        const int left = min(int(cells.x1), columns), top = min(int(cells.y1), rows);
        const int length = max(min(int(cells.x2), columns) - left, 0) * per_cell;
        const int count = max(min(int(cells.y2), rows) - top, 0) * length;
        return {first + top * pitch + left * per_cell, length, pitch, count};
    }

    // The radius about a box's centre that holds its `count` nearest points.
    DEVICE float radius(Box box, float count) const {
        if (count >= rows * columns * per_cell) return INFINITE;
        return formula::radius_among(*this, box, count, float(rows), float(columns));
    }

    DEVICE Window around(Box box, float radius) const {
        return window(formula::around_centre(box, radius, radius));
    }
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

struct Settings {
    float SETTINGS;
};

// Mirrors gpubox/_backends/cuda/_points.py. Arrays that a call does not have are null.
struct Job {
    const Level* levels;                // (L,)
    const float* points;                // (3, A + 16)
    const Box* anchors;                 // (A,)
    const Box* boxes;                   // (B, G)
    const Label* labels;                // (B, G)
    const Box* regions;                 // (B, R)
    const float* sizes;                 // (B, 2)
    const Xyxy<Coordinate>* predicted;  // (B, A)
    const Score* scores;                // (B, A, C)
    const Objectness* objectness;       // (B, A)
    u64* bids;                          // (B, A), then (B,) pools' counts and the finding; all 0
    int* pools;                         // (B, A)
    bool* is_served;                    // (B, G)
    int* out_labels;                    // (B, A)
    Box* out_boxes;                     // (B, A)
    int* matches;                       // (B, A), all BACKGROUND_MATCH at first
    float* quality;                     // (B, A)
    int L, B, A, G, R, C, from_logits, top_k, keep;
    Settings settings;
    float scale_x, scale_y;
    float height, width;

    DEVICE Box scale() const { return {scale_x, scale_y, scale_x, scale_y}; }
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
        height = size.height * job.scale_y;
        width = size.width * job.scale_x;
    }

    DEVICE bool is_valid_gt(int row) const {
        const Label label = job.labels[index * job.G + row];
        return formula::is_valid_gt(job.boxes[index * job.G + row], label) && label <= job.C;
    }

    DEVICE Box box(int row) const {
        return formula::to_pixels(job.boxes[index * job.G + row], job.scale());
    }

    DEVICE Box other(int point) const {
        if (!READS_PREDICTIONS) return job.anchors[point];
        return formula::scaled(xyxy<float>(job.predicted[first + point]), job.scale());
    }

    DEVICE float objectness(int point) const {
        const i64 place = first + point;
        return job.objectness ? job.as_probability(job.objectness[place], place) : 1;
    }

    DEVICE bool is_candidate(Box box, int point) const {
        return formula::is_candidate(box, job.point(point), job.settings);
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
            pair.is_usable ? formula::matching_score(pair, job.settings) : -INFINITE;
        return pair;
    }

    // The row that a point goes to once all have claimed, or a negative number.
    DEVICE int owner(int point) const {
        const int claim = static_cast<volatile int*>(job.matches)[first + point];
        return claim == CONTESTED ? index_of(job.bids[first + point]) : claim;
    }

    DEVICE Grid grid(int index) const {
        const Level level = job.levels[index];
        int rows = level.rows, columns = level.columns;
        const int per_cell = level.per_cell, pitch = columns * per_cell;
        if (job.sizes) {
            rows = formula::valid_cells<double>(level.y, level.step_y, level.rows, height);
            columns = formula::valid_cells<double>(level.x, level.step_x, level.columns, width);
        }
        return {int(level.first), pitch, rows, columns, per_cell, float(level.x), float(level.y),
                float(level.step_x), float(level.step_y), float(level.stride)};
    }
};
