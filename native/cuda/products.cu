// Large matrix products for a host without cuBLAS. This is compiled once for each PF_CHIP.
#include "dialect.cuh"

#include "../lanes.h"
#include "wmma.cuh"

#ifndef PF_PRODUCTS_CU
#define PF_PRODUCTS_CU

enum { PF_TILES = 4 }; // a warp computes a square of this many tiles a side, all in registers

// `b` is stored transposed. An item is one thread, and every 32 of them are a warp.
template <class Wmma>
PF_INLINE void product(const pf_args &args) {
    pf_u32 size = args.dims[0], depth = args.dims[1], squares = size / 16 / PF_TILES;
    PF_EACH_ITEM(thread) {
        pf_u32 warp = (pf_u32)thread / 32, sums[PF_TILES][PF_TILES][8] = {}, left[8], right[PF_TILES][8];
        pf_u32 row = warp / squares * 16 * PF_TILES, column = warp % squares * 16 * PF_TILES;
        const auto *a = PF_AT(typename Wmma::element, a) + row * depth;
        const auto *b = PF_AT(typename Wmma::element, b) + column * depth;
#pragma unroll 1
        for (pf_u32 k = 0; k < depth; k += Wmma::depth) {
#pragma unroll
            for (int j = 0; j < PF_TILES; j++) Wmma::load_b(right[j], b + 16 * j * depth + k, depth);
#pragma unroll
            for (int i = 0; i < PF_TILES; i++) {
                Wmma::load_a(left, a + 16 * i * depth + k, depth);
#pragma unroll
                for (int j = 0; j < PF_TILES; j++) Wmma::add(sums[i][j], left, right[j]);
            }
        }
#pragma unroll
        for (int i = 0; i < PF_TILES; i++)
#pragma unroll
            for (int j = 0; j < PF_TILES; j++)
                Wmma::store(PF_AT(pf_u32, out) + (row + 16 * i) * size + column + 16 * j, sums[i][j], size);
    }
}

#endif

#if PF_CHIP == 50
#include "../products.h"
#elif PF_CHIP == 70
PF_KERNEL(pf_product_fp16) { product<pf_wmma_fp16>(args); }
#elif PF_CHIP == 80
PF_KERNEL(pf_product_bf16) { product<pf_wmma_bf16>(args); }
PF_KERNEL(pf_product_tf32) { product<pf_wmma_tf32>(args); }
#endif
