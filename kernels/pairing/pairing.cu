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

// A column that the search could reach next.
struct Step {
    double distance;
    unsigned tag;  // Its index, and IS_HELD: among equals, a free column ends the search soonest.

    DEVICE int column() const { return tag & ~IS_HELD; }

    DEVICE void improve(Step other) {
        if (other.distance < distance || (other.distance == distance && other.tag < tag))
            *this = other;
    }
};

// The best of the block's steps. Calls alternate in `turn`, which spares them a second barrier.
DEVICE Step nearest(Step own, int turn) {
    __shared__ Step of_warps[2][WARPS];
    for (int gap = WARP / 2; gap; gap /= 2)
        own.improve({__shfl_xor_sync(ALL_LANES, own.distance, gap),
                     __shfl_xor_sync(ALL_LANES, own.tag, gap)});
    if (lane() == 0) of_warps[turn][warp()] = own;
    __syncthreads();
    for (int other = 0; other < WARPS; ++other) own.improve(of_warps[turn][other]);
    return own;
}

enum class State : int { open, reached, barred };

// It needs at least as many columns as rows. A row has no price of its own: that is what makes the
// pair it is in cost nothing.
struct Solver {
    const float* costs;
    Axis rows, columns;
    // For each column:
    double *prices, *distances;
    int *holders, *previous;  // Its row, and the column before it on the path to it.
    State* states;
    int turn = 0;

    DEVICE Solver(const float* costs, Axis rows, Axis columns, double* room)
        : costs(costs), rows(rows), columns(columns),
          prices(room), distances(room + columns.length),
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
            reprice(end.distance);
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
            Step best = {INFINITE, ~0u};
            for (int column = threadIdx.x; column < columns.length; column += THREADS) {
                if (states[column] != State::open) continue;
                const double distance = so_far + net_cost(row, column);
                if (from == NONE || distance < distances[column]) {
                    distances[column] = distance;
                    previous[column] = from;
                }
                best.improve({distances[column], column | (holders[column] == NONE ? 0 : IS_HELD)});
            }
            best = nearest(best, turn ^= 1);
            if (!(best.tag & IS_HELD)) return best;
            from = best.column();
            if (from % THREADS == threadIdx.x) states[from] = State::reached;
            row = holders[from];
            so_far = best.distance - net_cost(row, from);
        }
    }

    DEVICE void reprice(double path_length) {
        for (int column = threadIdx.x; column < columns.length; column += THREADS) {
            if (states[column] != State::reached) continue;
            prices[column] -= path_length - distances[column];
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

KERNEL linear_sum_assignment(const float* __restrict__ costs,      // (N, R, groups, W)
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
