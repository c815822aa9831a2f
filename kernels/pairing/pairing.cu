// The linear assignment problem: the cheapest pairs of rows and columns, for many matrices at once.
//
// A block owns a problem, and a thread every THREADS-th column. Rows join one at a time, each along
// the shortest augmenting path, as in Jonker and Volgenant's algorithm. Prices and distances are
// doubles, and the result does not depend on the order of the threads.
#include "../common/numbers.cuh"

constexpr int NONE = -1;
constexpr unsigned IS_HELD = 1u << 31;

// One axis of a matrix.
struct Axis {
    const bool* is_valid;
    int length;
    i64 stride;

    DEVICE int count() const {
        int own = 0;
        for (int index = threadIdx.x; index < length; index += THREADS) own += is_valid[index];
        return block_sums(own).total;
    }
};

// A distance as an integer of the same order: most GPUs compare doubles 32 or 64 times as slowly.
// The order differs only at minus 0, which no sum here can be.
DEVICE i64 mirror_negative(i64 bits) { return bits ^ i64(u64(bits >> 63) >> 1); }
DEVICE i64 key_of(double distance) { return mirror_negative(__double_as_longlong(distance)); }
DEVICE double distance_of(i64 key) { return __longlong_as_double(mirror_negative(key)); }

// A column that the search could reach next.
struct alignas(16) Step {
    i64 key;
    unsigned tag;  // Its index, and IS_HELD: among equals, a free column ends the search soonest.

    DEVICE int column() const { return tag & ~IS_HELD; }

    DEVICE bool beats(Step other) const {
        return (key < other.key) | ((key == other.key) & (tag < other.tag));
    }
};

// The keys' high halves nearly always decide, and then the loop takes one turn.
DEVICE Step nearest_in_warp(Step own) {
    const int closeness = ~int(own.key >> 32);
    unsigned better = lanes_where(closeness == warp_max(closeness));
    for (;;) {
        const int from = pop_lane(better);
        const Step best = {__shfl_sync(ALL_LANES, own.key, from),
                           __shfl_sync(ALL_LANES, own.tag, from)};
        if (!(better = lanes_where(own.beats(best)))) return best;
    }
}

// The best of the block's steps. Calls alternate in `turn`, which spares them a second barrier.
DEVICE Step nearest(Step own, int turn) {
    __shared__ Step of_warps[2][WARPS];
    own = nearest_in_warp(own);
    if (lane() == 0) of_warps[turn][warp()] = own;
    __syncthreads();
    return nearest_in_warp(of_warps[turn][lane() % WARPS]);
}

enum class State : int { open, reached, barred };

// It needs at least as many columns as rows. A row has no price of its own: that is what makes the
// pair it is in cost nothing.
struct Solver {
    const float* costs;
    Axis rows, columns;
    // For each column:
    double* prices;
    i64* keys;                // Of its distance.
    int *holders, *previous;  // Its row, and the column before it on the path to it.
    State* states;
    int turn = 0;

    DEVICE Solver(const float* costs, Axis rows, Axis columns, double* room)
        : costs(costs), rows(rows), columns(columns),
          prices(room), keys(reinterpret_cast<i64*>(room + columns.length)),
          holders(reinterpret_cast<int*>(room + 2 * i64(columns.length))),
          previous(holders + columns.length),
          states(reinterpret_cast<State*>(previous + columns.length)) {}

    DEVICE void solve() {
        for (int column = threadIdx.x; column < columns.length; column += THREADS) {
            prices[column] = 0;
            holders[column] = NONE;
            states[column] = columns.is_valid[column] ? State::open : State::barred;
        }
        for (int row = 0; row < rows.length; ++row) {
            if (!rows.is_valid[row]) continue;
            const Step end = find_free_column(row);
            reprice(distance_of(end.key));
            if (threadIdx.x == 0) shift_holders(end.column(), row);
            __syncthreads();  // The next search reads the new prices and holders.
        }
    }

    DEVICE double net_cost(int row, int column) const {
        return costs[row * rows.stride + column * columns.stride] - prices[column];
    }

    // Dijkstra's search. A held column leads on, for nothing, to its row.
    DEVICE Step find_free_column(int row) {
        double so_far = 0;
        for (int from = NONE;;) {
            Step best = {i64(~u64(0) >> 1), ~0u};
            for (int column = threadIdx.x; column < columns.length; column += THREADS) {
                if (states[column] != State::open) continue;
                const i64 key = key_of(so_far + net_cost(row, column));
                if (from == NONE || key < keys[column]) {
                    keys[column] = key;
                    previous[column] = from;
                }
                const Step own = {keys[column], column | (holders[column] == NONE ? 0 : IS_HELD)};
                if (own.beats(best)) best = own;
            }
            best = nearest(best, turn ^= 1);
            if (!(best.tag & IS_HELD)) return best;
            from = best.column();
            if (from % THREADS == threadIdx.x) states[from] = State::reached;
            row = holders[from];
            so_far = distance_of(best.key) - net_cost(row, from);
        }
    }

    DEVICE void reprice(double path_length) {
        for (int column = threadIdx.x; column < columns.length; column += THREADS) {
            if (states[column] != State::reached) continue;
            prices[column] -= path_length - distance_of(keys[column]);
            states[column] = State::open;
        }
    }

    // Back along the path, each column takes the row of the one before, and the first the new row.
    DEVICE void shift_holders(int column, int new_row) {
        for (; previous[column] != NONE; column = previous[column])
            holders[column] = holders[previous[column]];
        holders[column] = new_row;
    }
};

KERNEL linear_sum_assignment(
    const float* __restrict__ costs,      // (N, R, groups, W)
    const bool* __restrict__ has_row,     // (N, R)
    const bool* __restrict__ has_column,  // (N, groups, W)
    i64 R, i64 W, i64 groups,
    double* spill,  // (N, groups, COLUMN_WORDS * max(R, W)), or null if that is small
    int* __restrict__ chosen)             // (N, groups, W): each column's row, or NONE
{
    __shared__ double shared_room[COLUMN_WORDS * SHARED_COLUMNS];
    const i64 problem = blockIdx.x, matrix = problem / groups;
    const Axis rows = {has_row + matrix * R, int(R), groups * W};
    const Axis columns = {has_column + problem * W, int(W), 1};
    chosen += problem * W;
    for (int column = threadIdx.x; column < W; column += THREADS) chosen[column] = NONE;

    const int row_count = rows.count(), column_count = columns.count();
    const bool is_tall = row_count > column_count;
    Solver solver(costs + (matrix * R * groups + problem % groups) * W,
                  is_tall ? columns : rows, is_tall ? rows : columns,
                  spill ? spill + problem * COLUMN_WORDS * max(R, W) : shared_room);
    solver.solve();

    for (int index = threadIdx.x; index < solver.columns.length; index += THREADS) {
        const int holder = solver.holders[index];
        if (holder != NONE) chosen[is_tall ? holder : index] = is_tall ? index : holder;
    }
}
