// The point rules, once all boxes have claimed: forcing points, and writing the targets.
#include "job.cuh"

#pragma formula rules.shared.is_in_view
#pragma formula rules.shared.nearness
#pragma formula rules.shared.suits_level

// As unsigned numbers, a positive's row is below every forced row, and those are below "free".
constexpr unsigned FORCED = 1u << 31, FREE = unsigned(BACKGROUND_MATCH);

// A thread owns a point.
KERNEL resolve_points(const __grid_constant__ Job job) {
    const i64 place = i64(blockIdx.x) * THREADS + threadIdx.x;
    if (place >= i64(job.B) * job.A) return;
    const Image image(job, place / job.A);
    const int row = image.owner(place % job.A);
    if (row < 0) return;
    job.matches[place] = row;
    job.is_served[image.index * job.G + row] = true;
}

// For a warp: a box's first choice among the usable points that no lower row holds, or -1.
DEVICE int nearest_open(const Image& image, int row) {
    const Job& job = image.job;
    const volatile unsigned* holders = reinterpret_cast<unsigned*>(job.matches + image.first);
    const Box box = image.box(row);
    int first = 0;
    for (int i = 0; i < job.L; ++i)
        if (formula::suits_level(box, float(job.levels[i].stride))) first = i;

    for (int turn = 0; turn < job.L; ++turn) {
        const Grid grid = image.grid((first + turn) % job.L);
        for (float wanted = 1, radius = 0; radius < INFINITE; wanted *= 4) {
            radius = grid.radius(box, wanted);
            // Only within the radius is a point surely nearer than all that are not visited.
            const float floor = -radius * radius;
            u64 best = 0;
            grid.around(box, radius).each(lane(), WARP, [&](int point) {
                if (point < 0 || holders[point] < (FORCED | row)) return;
                const float nearness = formula::nearness(box, job.point(point));
                if (nearness > floor && image.pair(row, box, point).is_usable)
                    best = max(best, key_of(nearness, point));
            });
            if ((best = warp_max(best))) return index_of(best);
        }
    }
    return -1;
}

// A warp owns a box. The lower row wins a point, and the warp goes on with whichever is left over.
// That ends as if the boxes had chosen in row order.
KERNEL force_points(const __grid_constant__ Job job) {
    const i64 task = i64(blockIdx.x) * WARPS + warp();
    if (task >= i64(job.B) * job.G) return;
    const Image image(job, task / job.G);
    int row = task % job.G;
    if (job.is_served[task] || !image.is_valid_gt(row)) return;
    const float height = min(image.height, job.height), width = min(image.width, job.width);
    if (!formula::is_in_view(image.box(row), height, width)) return;

    for (int point; (point = nearest_open(image, row)) >= 0;) {
        unsigned* holder = reinterpret_cast<unsigned*>(job.matches + image.first + point);
        unsigned held = lane() == 0 ? atomicMin(holder, FORCED | row) : 0;
        held = __shfl_sync(ALL_LANES, held, 0);
        if (held == FREE) return;
        row = max(held, FORCED | row) & ~FORCED;
    }
}

DEVICE bool is_ignored(const Image& image, int point) {
    const Job& job = image.job;
    const Point centre = job.point(point);
    bool ignored = job.sizes && !formula::is_centred_within(
        Box{centre.x, centre.y, centre.x, centre.y}, image.height, image.width);
    for (int row = 0; row < job.R && !ignored; ++row) {
        const Box region = job.regions[image.index * job.R + row];
        ignored = formula::is_valid_box(region) &&
                  formula::is_mostly_inside(job.anchors[point],
                                            formula::to_pixels(region, job.scale()));
    }
    return ignored;
}

// A thread owns a point.
KERNEL write_box_targets(const __grid_constant__ Job job) {
    const i64 place = i64(blockIdx.x) * THREADS + threadIdx.x;
    if (place >= i64(job.B) * job.A) return;
    const Image image(job, place / job.A);
    const int point = place % job.A;
    int match = image.owner(point);
    const bool is_forced = match < CONTESTED;
    if (is_forced) match &= ~FORCED;

    Box box = {0, 0, 0, 0};
    float quality = 0;
    if (match < 0) {
        if (is_ignored(image, point)) match = IGNORED_MATCH;
    } else if (KIND == Selection::best && !is_forced) {
        quality = job.quality[place];
    } else {
        const Pair pair = image.pair(match, image.box(match), point);
        quality = formula::quality(pair, pair.overlap, pair.matching_score, job.settings);
        if (is_forced) quality = max(quality, float(FORCED_QUALITY));
    }
    if (match >= 0) box = job.boxes[image.index * job.G + match];
    job.out_labels[place] = label_of(match, job.labels + image.index * job.G);
    job.out_boxes[place] = box;
    job.matches[place] = match;
    job.quality[place] = quality;
}
