// Detection, step 1: the one pass over scores of type Stored, which also checks them.
//
// A warp owns 32 anchors of an image. It reads their scores in order, up to 32 columns at a time,
// into shared memory. There a lane checks its anchor's row, and finds the peak of its column: one
// class of 32 anchors, which is a *tile*.
#include "../common/numbers.cuh"

#pragma formula outputs.is_misread
#pragma formula outputs.is_misread_sum

using Real = decltype(widen(Stored()));

KERNEL find_peaks(const Stored* __restrict__ scores,  // (B, A, C)
                  i64 B, i64 A, i64 C, i64 first_class, i64 classes, i64 sums_rows,
                  Real* __restrict__ peaks,           // (B, classes, ceil(A / 32))
                  unsigned* finding)
{
    __shared__ Real tables[WARPS][WARP][WARP + 1];  // The spare column avoids bank conflicts.
    const i64 tiles = (A + WARP - 1) / WARP, task = i64(blockIdx.x) * WARPS + warp();
    if (task >= B * tiles) return;
    const i64 image = task / tiles, tile = task % tiles, first_anchor = image * A + tile * WARP;
    const int rows = min(i64(WARP), A - tile * WARP);
    auto& table = tables[warp()];
    scores += first_anchor * C;

    Real total = 0;
    bool is_misread = false;
    for (int first = 0; first < C; first += WARP) {
        const int width = min(WARP, int(C) - first);
        // A GPU has no instruction that divides. For an index under 2^11 this product is exact.
        const unsigned inverse = 0xffff / width + 1;
        for (int index = lane(); index < rows * width; index += WARP) {
            const unsigned row = index * inverse >> 16, column = index - row * width;
            table[row][column] = widen(scores[u64(row) * unsigned(C) + (first + column)]);
        }
        __syncwarp();
        if (lane() < rows) {
            for (int column = 0; column < width; ++column) {
                total += table[lane()][column];
                is_misread |= formula::is_misread<Real>(table[lane()][column]);
            }
        }
        if (const int own = first + lane() - first_class; own >= 0 && own < classes) {
            Real peak = 0;
            for (int row = 0; row < rows; ++row) peak = max(peak, table[row][lane()]);
            peaks[(image * classes + own) * tiles + tile] = peak;
        }
        __syncwarp();
    }
    is_misread |= lane() < rows && sums_rows && formula::is_misread_sum<Real>(total);
    if (is_misread) note_finding(finding, first_anchor + lane());
}
