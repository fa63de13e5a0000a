// A large matrix multiplication on the matrix units, for CUDA and HIP. `Wmma` is one warp's tile,
// which has `Wmma::rows` rows and 16 columns.
#pragma once
#include "lanes.h"

// A block computes 128 rows by 256 columns of the result. Each step copies 64 bytes
// of those rows of `a`, and of those columns of `b`, to shared memory, where all warps read them.
enum {
    PF_TILES = 4, // a warp computes this many tiles each way, all in registers
    PF_WARP_COLUMNS = 16 * PF_TILES,
    PF_BLOCK_THREADS = 256,
    PF_BLOCK_ROWS = 128,
    PF_BLOCK_COLUMNS = 256,
    PF_STAGED_ROWS = PF_BLOCK_ROWS + PF_BLOCK_COLUMNS, // first those of `a`, then those of `b`
    PF_STEP_BYTES = 64,
    PF_ROW_BYTES = 96, // `wmma` needs a multiple of 32, and one of 64 would share banks more often
    PF_THREADS_PER_ROW = PF_STEP_BYTES / sizeof(pf_pair),
    PF_ROWS_PER_LOAD = PF_BLOCK_THREADS / PF_THREADS_PER_ROW,
    PF_LOADS = PF_STAGED_ROWS / PF_ROWS_PER_LOAD,
    PF_LOADS_OF_A = PF_BLOCK_ROWS / PF_ROWS_PER_LOAD,
};

// Reads this thread's share of one step. `a` and `b` point to its first 16 bytes in each.
PF_INLINE void read_step(pf_pair (&held)[PF_LOADS], const pf_pair *a, const pf_pair *b, pf_u32 pairs_per_row) {
#pragma unroll
    for (int i = 0; i < PF_LOADS; i++) {
        int load = i < PF_LOADS_OF_A ? i : i - PF_LOADS_OF_A;
        const pf_pair &pair = (i < PF_LOADS_OF_A ? a : b)[load * PF_ROWS_PER_LOAD * pairs_per_row];
        held[i].low = pair.low, held[i].high = pair.high; // AMD's compiler copies a struct through memory
    }
}

// Adds the staged step to a warp's sums. `a` and `b` point to its first row in each.
template <class Wmma>
PF_INLINE void add_step(pf_u32 (&sums)[PF_TILES][PF_TILES][8], const char *a, const char *b) {
    typedef typename Wmma::element element;
    const pf_u32 stride = PF_ROW_BYTES / sizeof(element);
#pragma unroll
    for (pf_u32 k = 0; k < PF_STEP_BYTES / sizeof(element); k += Wmma::depth) {
        pf_u32 left[8], right[PF_TILES][8];
#pragma unroll
        for (int j = 0; j < PF_TILES; j++) Wmma::load_shared_b(right[j], (const element *)b + 16 * j * stride + k, stride);
#pragma unroll
        for (int i = 0; i < PF_TILES; i++) {
            Wmma::load_shared_a(left, (const element *)a + Wmma::rows * i * stride + k, stride);
#pragma unroll
            for (int j = 0; j < PF_TILES; j++) Wmma::add(sums[i][j], left, right[j]);
        }
    }
}

// `b` is stored transposed. The launch has one block for each part of the result.
template <class Wmma>
PF_INLINE void product(const pf_args &args) {
    pf_u32 size = args.dims[0], pairs_per_row = args.dims[1] * sizeof(typename Wmma::element) / sizeof(pf_pair);
    pf_u32 row = blockIdx.x / (size / PF_BLOCK_COLUMNS) * PF_BLOCK_ROWS;
    pf_u32 column = blockIdx.x % (size / PF_BLOCK_COLUMNS) * PF_BLOCK_COLUMNS;
    pf_u32 own_row = threadIdx.x / PF_THREADS_PER_ROW, own_pair = threadIdx.x % PF_THREADS_PER_ROW;
    const pf_pair *a = PF_AT(pf_pair, a) + (row + own_row) * pairs_per_row + own_pair;
    const pf_pair *b = PF_AT(pf_pair, b) + (column + own_row) * pairs_per_row + own_pair;

    char *staged = (char *)scratch, *own_place = staged + own_row * PF_ROW_BYTES + own_pair * sizeof(pf_pair);
    pf_u32 warp = threadIdx.x / PF_WARP, warps_per_row = PF_BLOCK_COLUMNS / PF_WARP_COLUMNS;
    pf_u32 warp_row = warp / warps_per_row * (Wmma::rows * PF_TILES), warp_column = warp % warps_per_row * PF_WARP_COLUMNS;
    pf_u32 sums[PF_TILES][PF_TILES][8] = {};
    pf_pair held[PF_LOADS];
    read_step(held, a, b, pairs_per_row);
#pragma unroll 1
    for (pf_u32 next = PF_THREADS_PER_ROW; next <= pairs_per_row; next += PF_THREADS_PER_ROW) {
#pragma unroll
        for (int i = 0; i < PF_LOADS; i++) *(pf_pair *)(own_place + i * PF_ROWS_PER_LOAD * PF_ROW_BYTES) = held[i];
        __syncthreads();
        // The next step is on its way while the matrix units work. After the last, the first is read again.
        pf_u32 ahead = next < pairs_per_row ? next : 0;
        read_step(held, a + ahead, b + ahead, pairs_per_row);
        add_step<Wmma>(sums, staged + warp_row * PF_ROW_BYTES, staged + (PF_BLOCK_ROWS + warp_column) * PF_ROW_BYTES);
        __syncthreads();
    }
    pf_u32 *out = PF_AT(pf_u32, out) + (row + warp_row) * size + column + warp_column;
#pragma unroll
    for (int i = 0; i < PF_TILES; i++)
#pragma unroll
        for (int j = 0; j < PF_TILES; j++) Wmma::store(out + Wmma::rows * i * size + 16 * j, sums[i][j], size);
}
