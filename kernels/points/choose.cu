// The point rules, as far as a block owns a box: pooling, claiming, and keeping the best.
//
// KEEPS_WINDOWS says that there are no more levels than threads.
#include "job.cuh"

#include "../common/shortlist.cuh"

#pragma formula outputs.is_probability
#pragma formula outputs.unmasked
#pragma formula rules.shared.adaptive_threshold
#pragma formula rules.shared.nearness

// Takes the keys under a ceiling.
struct Offer {
    Shortlist list;
    u64 ceiling;

    DEVICE void operator()(u64 key) { list.offer(key < ceiling ? key : 0); }
    DEVICE u64 last() const { return list.last(); }
};

// Finds the `count` highest keys, 32 in a round, and returns how many there were. `each(offer)`
// offers them all, and `offer.last()` is what a key must beat. In every warp, some lane then gets
// `take(key)` for each.
template <class Each, class Take>
DEVICE int take_highest(int count, Each each, Take take) {
    int taken = 0;
    for (u64 ceiling = ~u64(0); taken < count && ceiling;) {
        Offer offer = {{min(count - taken, WARP)}, ceiling};
        each(offer);
        offer.list.merge();
        if (offer.list.key) take(offer.list.key);
        taken += __popc(lanes_where(offer.list.key));
        ceiling = offer.last();
    }
    return taken;
}

struct Claimer {
    Image image;
    int row;
    Box box;

    DEVICE Claimer(const Job& job)
        : image(job, blockIdx.x / job.G), row(blockIdx.x % job.G), box(image.box(row)) {}

    // Where on a level the box's points may be.
    DEVICE Window find_window(int level) const {
        const Grid grid = image.grid(level);
        if (KIND == Selection::adaptive) return grid.around(box, grid.radius(box, image.job.top_k));
        return grid.window(formula::search_window(box, grid.stride, image.job.settings));
    }

    DEVICE static Window& kept_window(int level) {
        __shared__ Window windows[THREADS];
        return windows[level];
    }

    // Whether the box takes part. If so, a thread finds each level's window for all the others.
    DEVICE bool begin() const {
        if (!image.is_valid_gt(row)) return false;
        if (KEEPS_WINDOWS && threadIdx.x < image.job.L)
            kept_window(threadIdx.x) = find_window(threadIdx.x);
        __syncthreads();
        return true;
    }

    template <class Visit>
    DEVICE void each_in_window(int level, Visit visit) const {
        const Window window = KEEPS_WINDOWS ? kept_window(level) : find_window(level);
        window.each(threadIdx.x, THREADS, visit);
    }

    template <class Visit>
    DEVICE void each_candidate(Visit visit) const {
        for (int level = 0; level < image.job.L; ++level)
            each_in_window(level, [&](int point) {
                visit(point >= 0 && image.is_candidate(box, point) ? point : -1);
            });
    }

    DEVICE Pair pair(int point, bool reads_score = true) const {
        return image.pair(row, box, point, reads_score);
    }

    DEVICE void bid(int point, float value) const {
        atomicMax(image.job.bids + image.first + point, key_of(value, row));
    }

    DEVICE void claim(int point) const {
        int* match = image.job.matches + image.first + point;
        const bool is_first = atomicCAS(match, BACKGROUND_MATCH, row) == BACKGROUND_MATCH;
        if (!is_first) atomicExch(match, CONTESTED);
    }

    template <class Each>
    DEVICE int claim_highest(int count, Each each) const {
        return take_highest(count, each, [&](u64 key) {
            if (warp() == 0) claim(index_of(key));
        });
    }

    DEVICE void claim_all() const {
        each_candidate([&](int point) {
            if (point < 0) return;
            bid(point, pair(point).matching_score);
            claim(point);
        });
    }

    template <class Take>
    DEVICE int take_nearest(Take take) const {
        const Job& job = image.job;
        int count = 0;
        for (int level = 0; level < job.L; ++level) {
            count += take_highest(job.top_k, [&](Offer& offer) {
                each_in_window(level, [&](int point) {
                    offer(point < 0 ? 0 : key_of(formula::nearness(box, job.point(point)), point));
                });
            }, [&](u64 key) { take(index_of(key), pair(index_of(key)).overlap); });
        }
        return count;
    }

    DEVICE void claim_over_the_mean() const {
        double total = 0, squares = 0;
        const double count = take_nearest([&](int, double overlap) {
            total += overlap;
            squares += overlap * overlap;
        });
        const float threshold =
            formula::adaptive_threshold<double>(warp_sum(total), warp_sum(squares), count);
        take_nearest([&](int point, float overlap) {
            if (warp() > 0 || overlap < threshold || !image.is_candidate(box, point)) return;
            bid(point, overlap);
            claim(point);
        });
    }

    DEVICE void claim_best() const {
        claim_highest(image.job.top_k, [&](Offer& offer) {
            each_candidate([&](int point) {
                const u64 last = offer.last();
                u64 key = 0;
                if (point >= 0) {
                    // Scores lie far apart. Taking each for 1 bounds the matching score.
                    const Pair bound = pair(point, false);
                    bid(point, bound.overlap);
                    if (key_of(bound.matching_score, point) > last)
                        key = key_of(pair(point).matching_score, point);
                }
                offer(key);
            });
        });
    }

    template <class Visit>
    DEVICE void each_pooled(Visit visit) const {
        const int count = image.job.pool_counts()[image.index];
        for (int i = threadIdx.x; i - int(threadIdx.x) < count; i += THREADS)
            visit(i < count ? image.job.pools[image.first + i] : -1);
    }

    template <class Visit>
    DEVICE void each_owned(Visit visit) const {
        each_candidate([&](int point) {
            visit(point >= 0 && image.owner(point) == row ? point : -1);
        });
    }

    DEVICE void claim_dynamic() const {
        const auto overlap = [&](int point) { return formula::overlap(box, image.other(point)); };
        double total = 0;
        take_highest(DYNAMIC_SUMMANDS, [&](Offer& offer) {
            each_pooled([&](int point) {
                const float found = point < 0 ? 0 : overlap(point);
                offer(found > 0 ? key_of(found, point) : 0);
            });
        }, [&](u64 key) { total += overlap(index_of(key)); });

        const int wanted = max(int(warp_sum(total)), 1);
        const int taken = claim_highest(wanted, [&](Offer& offer) {
            each_candidate([&](int point) {
                const float matching_score = point < 0 ? -INFINITE : pair(point).matching_score;
                if (point >= 0) bid(point, matching_score);
                offer(key_of(matching_score, point));
            });
        });
        claim_highest(wanted - taken, [&](Offer& offer) {
            each_pooled([&](int point) {
                const bool is_other = point >= 0 && !image.is_candidate(box, point);
                offer(is_other ? key_of(pair(point).matching_score, point) : 0);
            });
        });
    }
};

// The first box to reach a point has a warp work out its cost, and lists it if it is usable.
KERNEL fill_pool(const __grid_constant__ Job job) {
    const Claimer own(job);
    const Image& image = own.image;
    if (!own.begin()) return;
    own.each_candidate([&](int candidate) {
        // 1 is under any real bid.
        const bool is_first =
            candidate >= 0 && !atomicMax(job.bids + image.first + candidate, u64(1));
        for (unsigned firsts = lanes_where(is_first); firsts;) {
            const int point = __shfl_sync(ALL_LANES, candidate, pop_lane(firsts));
            const float objectness = image.objectness(point);
            bool is_usable = formula::is_usable(image.other(point), 0.0f, objectness);
            double cost = 0;
            const Score* scores = job.scores + (image.first + point) * job.C;
            for (int column = lane(); column < job.C; column += WARP) {
                const float score =
                    formula::unmasked(job.as_probability(scores[column], image.first + point));
                is_usable &= formula::is_probability(score);
                cost += formula::class_cost(score, objectness);
            }
            cost = warp_sum(cost);
            is_usable = !lanes_where(!is_usable);
            if (lane() > 0) continue;
            job.quality[image.first + point] = is_usable ? float(cost) : NOT_A_NUMBER;
            if (is_usable)
                job.pools[image.first + atomicAdd(job.pool_counts() + image.index, 1)] = point;
        }
    });
}

KERNEL claim_points(const __grid_constant__ Job job) {
    const Claimer own(job);
    if (threadIdx.x == 0) job.is_served[blockIdx.x] = false;
    if (!own.begin()) return;
    if constexpr (KIND == Selection::all) own.claim_all();
    else if constexpr (KIND == Selection::adaptive) own.claim_over_the_mean();
    else if constexpr (KIND == Selection::best) own.claim_best();
    else own.claim_dynamic();
}

// A box frees all but its best usable points, and writes their quality from their maxima. Another
// block may read a point as it is freed, and finds it none of its own either way.
KERNEL keep_best(const __grid_constant__ Job job) {
    const Claimer own(job);
    const Image& image = own.image;
    if (!own.begin()) return;
    // Unlike `key_of`, this ranks a usable point whose matching score is minus infinity.
    const auto key = [&](Pair pair, int point) {
        return pair.is_usable ? key_of(max(pair.matching_score, -3e38f), point) : 0;
    };
    u64 least = 1;
    if (job.keep < job.A) {
        u64 lowest = ~u64(0);
        take_highest(job.keep, [&](Offer& offer) {
            own.each_owned([&](int point) { offer(point < 0 ? 0 : key(own.pair(point), point)); });
        }, [&](u64 taken) { lowest = min(lowest, taken); });
        least = ~warp_max(~lowest);
    }

    float best_overlap = 0, best_matching_score = -INFINITE;
    own.each_owned([&](int point) {
        if (point < 0) return;
        const Pair pair = own.pair(point);
        if (key(pair, point) < least) {
            atomicExch(job.matches + image.first + point, BACKGROUND_MATCH);
            return;
        }
        best_overlap = max(best_overlap, pair.overlap);
        best_matching_score = max(best_matching_score, pair.matching_score);
    });
    best_overlap = block_max(best_overlap);
    best_matching_score = block_max(best_matching_score);
    own.each_owned([&](int point) {
        if (point < 0) return;
        job.quality[image.first + point] =
            formula::quality(own.pair(point), best_overlap, best_matching_score, job.settings);
    });
}
