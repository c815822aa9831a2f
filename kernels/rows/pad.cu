// Separate images as one batch, filled up with zeros. A thread owns an Element of image `blockIdx.y`.
#include "../common/threads.cuh"

// Mirrors `pad` in gpubox/_backends/cuda/_rows.py.
struct Images {
    const Element* starts[256];
    unsigned rows[256];
};

KERNEL pad_images(const __grid_constant__ Images images, i64 first_image, i64 row_length,
                  i64 length,
                  Element* __restrict__ padded)  // (B, length)
{
    const i64 index = i64(blockIdx.x) * THREADS + threadIdx.x;
    if (index >= length) return;
    const bool exists = index < images.rows[blockIdx.y] * row_length;
    padded[(first_image + blockIdx.y) * length + index] =
        exists ? images.starts[blockIdx.y][index] : 0;
}
