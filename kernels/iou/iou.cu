// The matrix of overlaps between two sets of boxes of type Real, of one KIND.
//
// A thread owns 16 bytes' worth of columns, whose boxes stay in registers, in every `row_step`-th
// row of one image. Threads are numbered along the rows, so a warp's stores are contiguous however
// narrow the matrix is. Blocks share nothing.
// Left to itself, the compiler aims for 4 blocks and spills registers.
#define BLOCKS_PER_SM (sizeof(Real) == 4 ? 3 : 2)
#include "../common/box.cuh"

#pragma formula overlap
#pragma formula formulas.aspect_angle
#pragma formula formulas.ciou_from_angles

enum class Kind { iou, giou, diou, ciou, iof };

using RealBox = Xyxy<Real>;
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
    return {box, Kind::KIND == Kind::ciou ? formula::aspect_angle<Real>(box) : 0};
}

DEVICE Real measure(Operand a, Operand b) {
    switch (Kind::KIND) {
        case Kind::iou: return iou(a.box, b.box);
        case Kind::ciou: return formula::ciou_from_angles<Real>(a.box, b.box, a.angle, b.angle);
        default: return formula::overlap<Real>(a.box, b.box);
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
