// The matrix of overlaps between two sets of boxes of type Real, of one KIND.
//
// A thread owns 16 bytes' worth of columns, whose boxes stay in registers, in every `row_step`-th
// row of one image. Threads are numbered along the rows, so a warp's stores are contiguous however
// narrow the matrix is. Blocks share nothing.
#define BLOCKS_PER_SM 3  // Left to itself, the compiler aims for 4 and spills registers.
#include "box.cuh"

enum class Kind { iou, giou, diou, ciou, iof };

using RealBox = Corners<Real>;
constexpr int COLUMNS = 16 / sizeof(Real);

struct alignas(16) Run {
    Real values[COLUMNS];
};

// A box with what is worth working out once. Only "ciou" reads the angle.
struct Operand {
    RealBox box;
    Real angle;
};

DEVICE Operand operand(RealBox box) {
    if (Kind::KIND != Kind::ciou) return {box, 0};
    const bool is_point = box.width() == 0 && box.height() == 0;
    return {box, atan2(box.width(), is_point ? Real(1) : box.height())};
}

DEVICE Extent<Real> hull(RealBox a, RealBox b) {
    return {max(a.x2, b.x2) - min(a.x1, b.x1), max(a.y2, b.y2) - min(a.y1, b.y1)};
}

DEVICE Real iof(RealBox a, RealBox b) {
    const bool is_nan = b.x1 != b.x1 || b.y1 != b.y1 || b.x2 != b.x2 || b.y2 != b.y2;
    return is_nan ? b.area() : share(overlap(a, b).area(), a.area());
}

DEVICE Real giou(RealBox a, RealBox b) {
    const Real covered = (a.area() + b.area()) - overlap(a, b).area();
    const Real enclosed = hull(a, b).area();
    return iou(a, b) - share(enclosed - covered, enclosed);
}

DEVICE Real diou(RealBox a, RealBox b) {
    return iou(a, b) - share(centre_shift(a, b).squared_length(), hull(a, b).squared_length());
}

DEVICE Real ciou(Operand a, Operand b) {
    constexpr double PI = 3.141592653589793;
    const Real mismatch = (a.angle - b.angle) * (a.angle - b.angle) * Real(4 / (PI * PI));
    return diou(a.box, b.box) - mismatch * share(mismatch, (1 - iou(a.box, b.box)) + mismatch);
}

DEVICE Real measure(Operand a, Operand b) {
    switch (Kind::KIND) {
        case Kind::iof: return iof(a.box, b.box);
        case Kind::giou: return giou(a.box, b.box);
        case Kind::diou: return diou(a.box, b.box);
        case Kind::ciou: return ciou(a, b);
        default: return iou(a.box, b.box);
    }
}

KERNEL iou_matrix(const RealBox* __restrict__ a,  // (B or 1, N)
                  const RealBox* __restrict__ b,  // (B or 1, M)
                  i64 a_images, i64 b_images, i64 N, i64 M, i64 row_step,
                  Real* __restrict__ out)         // (B, N, M)
{
    const int runs = (M + COLUMNS - 1) / COLUMNS;
    const i64 thread = i64(blockIdx.x) * THREADS + threadIdx.x;
    const int run = thread % runs, line = thread / runs;
    const int image = line / int(row_step), first_row = line % int(row_step);
    if (image >= max(a_images, b_images)) return;
    if (a_images > 1) a += image * N;
    if (b_images > 1) b += image * M;
    out += image * N * M;

    // Where rows do not start on 16-byte boundaries, a thread's columns lie `runs` apart instead,
    // so that the single stores of a warp are contiguous too.
    const bool whole_runs = M % COLUMNS == 0;
    const int first = whole_runs ? run * COLUMNS : run, step = whole_runs ? 1 : runs;
    Operand columns[COLUMNS];
#pragma unroll
    for (int i = 0; i < COLUMNS; ++i) columns[i] = operand(b[min(first + i * step, int(M) - 1)]);

    for (i64 row = first_row; row < N; row += row_step) {
        const Operand own = operand(a[row]);
        Run found;
#pragma unroll
        for (int i = 0; i < COLUMNS; ++i) found.values[i] = measure(own, columns[i]);

        Real* place = out + row * M + first;
        if (whole_runs) {
            *reinterpret_cast<Run*>(place) = found;
        } else {
#pragma unroll
            for (int i = 0; i < COLUMNS; ++i)
                if (first + i * step < M) place[i * step] = found.values[i];
        }
    }
}
