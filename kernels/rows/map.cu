// Any formula on each row of some arrays, in numbers of type Real: a thread owns a row.
//
// The launch code defines the PARAMETERS, and the formula's OPERANDS from them and from `row`.
#include "../common/numbers.cuh"

#pragma formula apply

// An operand may stay the same for `repeat` rows, and start again after `period` of its own.
DEVICE i64 own_row(i64 row, i64 repeat, i64 period) {
    if (repeat > 1) row /= repeat;
    return row < period ? row : row % period;
}

template <class T>
DEVICE Xyxy<Real> box_at(const T* boxes, i64 row, i64 repeat, i64 period) {
    return xyxy<Real>(reinterpret_cast<const Xyxy<T>*>(boxes)[own_row(row, repeat, period)]);
}

template <class T>
DEVICE Real number_at(const T* numbers, i64 row, i64 repeat, i64 period, i64 step) {
    return Real(widen(numbers[own_row(row, repeat, period) * step]));
}

KERNEL map_rows(PARAMETERS, i64 rows, Real* __restrict__ out) {
    const i64 row = i64(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= rows) return;
    auto found = formula::apply<Real>(OPERANDS);
    reinterpret_cast<decltype(found)*>(out)[row] = found;
}
