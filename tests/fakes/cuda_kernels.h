// The project's .cu files, for the host. What they do in PTX is done here after the PTX manual.
#pragma once
#include "grid.h"

#define PF_DIALECT_CUH
#define PF_WARP 32
#define pf_unit current_sm

// The same work lies between any two readings of these clocks.
static pf_u64 nanoseconds, cycles;
static pf_u64 pf_nanoseconds() { return nanoseconds += pace_nanoseconds; }
static pf_u64 clock64() { return cycles += pace_cycles; }

// A fragment's layout is the chip's own affair. Here a thread holds eight neighbours of a row.
#define PF_WMMA_CUH
template <class Element, int k, class Sum, Sum (*value)(Element)>
struct Wmma {
    using element = Element;
    enum { depth = k, rows = 16 };
    struct Tile {
        const Element *start;
        pf_u32 stride;
    };
    static void load_a(pf_u32 (&to)[8], const Element *from, pf_u32 stride) {
        if ((size_t)from % 16 || stride * sizeof(Element) % 16) abort();
        Tile tile{from, stride};
        memcpy(to, &tile, sizeof tile);
    }
    static void load_shared_a(pf_u32 (&to)[8], const Element *from, pf_u32 stride) {
        size_t offset = (const char *)from - (const char *)scratch;
        if (offset >= 48 << 10 || offset % 32 || stride * sizeof(Element) % 32) abort();
        load_a(to, from, stride);
    }
    static constexpr auto load_b = load_a, load_shared_b = load_shared_a;
    static void add(pf_u32 (&c)[8], const pf_u32 (&left)[8], const pf_u32 (&right)[8]) {
        Tile of_a, of_b;
        memcpy(&of_a, left, sizeof of_a), memcpy(&of_b, right, sizeof of_b);
        pf_u32 stride = of_b.stride;
        const Element *a = of_a.start + threadIdx.x % 32 / 2 * of_a.stride, *b = of_b.start + threadIdx.x % 2 * 8 * stride;
        Sum sums[8];
        memcpy(sums, c, sizeof sums);
        for (int column = 0; column < 8; column++)
            for (int i = 0; i < k; i++) sums[column] += value(a[i]) * value(b[column * stride + i]);
        memcpy(c, sums, sizeof sums);
    }
    static void store(pf_u32 *out, const pf_u32 (&c)[8], pf_u32 stride) {
        if ((size_t)out % 32 || stride % 4) abort();
        memcpy(out + threadIdx.x % 32 / 2 * stride + threadIdx.x % 2 * 8, c, sizeof c);
    }
};
using pf_wmma_fp16 = Wmma<pf_u16, 16, float, from_fp16>;
using pf_wmma_bf16 = Wmma<pf_u16, 16, float, from_bf16>;
using pf_wmma_tf32 = Wmma<pf_u32, 8, float, from_tf32>;
using pf_wmma_int8 = Wmma<char, 16, int, from_int8>;

#include "../../native/cuda/walking.cu"
#include "../../native/cuda/kernels.cu"
#define PF_CHIP 50
#include "../../native/cuda/products.cu"
#include "../../native/cuda/units.cu"
#undef PF_CHIP
#define PF_CHIP 53
#include "../../native/cuda/units.cu"
#undef PF_CHIP
#define PF_CHIP 70
#include "../../native/cuda/products.cu"
#include "../../native/cuda/units.cu"
#undef PF_CHIP
#define PF_CHIP 72
#include "../../native/cuda/units.cu"
#undef PF_CHIP
#define PF_CHIP 80
#include "../../native/cuda/products.cu"
#include "../../native/cuda/units.cu"
#undef PF_CHIP

static const std::map<string, Runner> RUNNERS = {
    SHARED_RUNNERS PLAIN(pf_chain_bf16) PLAIN(pf_pace)
    MEETING(pf_product_tf32) MEETING(pf_product_bf16) MEETING(pf_product_fp16)
    PLAIN(pf_matmul_fp16) PLAIN(pf_matmul_bf16) PLAIN(pf_matmul_tf32) PLAIN(pf_matmul_int8)};
