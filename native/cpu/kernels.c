/* The CPU's kernels, written as plain loops that the compiler vectorises. */
#include "kernels.h"

#include <stddef.h>
#include <string.h>

#include "../half.h"

static void pf_fill_pattern(const pf_args *args, pf_u64 begin, pf_u64 end) {
    pf_u64 *out = args->out, seed = args->seed, flip = args->flip;
    for (pf_u64 i = begin; i < end; i++) out[i] = pf_pattern(seed, i) ^ flip;
}

/* Philox4x32-10 in cuRAND's layout, so that one reference serves both back ends. */
PF_INLINE void philox_uniform(pf_u64 seed, pf_u64 block, float out[4]) {
    pf_u32 c[4] = {(pf_u32)(block >> 16), 0, (pf_u32)(block & 0xFFFF), 0};
    pf_u32 k0 = (pf_u32)seed, k1 = (pf_u32)(seed >> 32);
    for (int round = 0; round < 10; round++, k0 += 0x9E3779B9u, k1 += 0xBB67AE85u) {
        pf_u64 p = c[0] * 0xD2511F53ull, q = c[2] * 0xCD9E8D57ull;
        c[0] = (pf_u32)(q >> 32) ^ c[1] ^ k0;
        c[1] = (pf_u32)q;
        c[2] = (pf_u32)(p >> 32) ^ c[3] ^ k1;
        c[3] = (pf_u32)p;
    }
    for (int i = 0; i < 4; i++) out[i] = (float)c[i] * 0x1p-32f + 0x1p-33f;
}

/* For both generators, an item is a block of four values. */
static void pf_uniform(const pf_args *args, pf_u64 begin, pf_u64 end) {
    for (pf_u64 i = begin; i < end; i++) philox_uniform(args->seed, i, (float *)args->out + 4 * i);
}

static void pf_normal(const pf_args *args, pf_u64 begin, pf_u64 end) {
    pf_uniform(args, begin, end);
    float *out = args->out;
    for (pf_u64 i = 4 * begin; i < 4 * end; i += 2) {
        float radius = sqrtf(-2 * logf(out[i])), angle = 6.2831853f * out[i + 1];
        out[i] = radius * sinf(angle);
        out[i + 1] = radius * cosf(angle);
    }
}

/* Tensors are worked on a tile at a time: a run of the last axis, as float32. */
enum { TILE = 512 };

PF_INLINE void widen(float *tile, const pf_u16 *from, pf_u32 n) {
    pf_u32 i = 0;
#ifdef __F16C__
    for (; i + 8 <= n; i += 8)
        _mm256_storeu_ps(tile + i, _mm256_cvtph_ps(_mm_loadu_si128((const void *)(from + i))));
#endif
    for (; i < n; i++) tile[i] = pf_from_half(from[i]);
}

PF_INLINE void narrow(pf_u16 *to, const float *tile, pf_u32 n) {
    pf_u32 i = 0;
#ifdef __F16C__
    for (; i + 8 <= n; i += 8)
        _mm_storeu_si128((void *)(to + i),
                         _mm256_cvtps_ph(_mm256_loadu_ps(tile + i), _MM_FROUND_TO_NEAREST_INT));
#endif
    for (; i < n; i++) to[i] = pf_to_half(tile[i]);
}

/* Returns the values: in place where they already are a float32 run, otherwise in `tile`. */
PF_INLINE const float *load(float *tile, const void *base, pf_u32 at, pf_u32 stride, pf_u32 n,
                            int is_half) {
    if (stride == 0) {
        float value = is_half ? pf_from_half(((const pf_u16 *)base)[at]) : ((const float *)base)[at];
        for (pf_u32 i = 0; i < n; i++) tile[i] = value;
    } else if (is_half) {
        widen(tile, (const pf_u16 *)base + at, n);
    } else {
        return (const float *)base + at;
    }
    return tile;
}

PF_INLINE void store(void *base, pf_u64 at, const float *tile, pf_u32 n, int is_half) {
    if (is_half)
        narrow((pf_u16 *)base + at, tile, n);
    else
        for (pf_u32 i = 0; i < n; i++) ((float *)base)[at + i] = tile[i];
}

PF_INLINE void columns(const pf_args *given, pf_u64 begin, pf_u64 end, pf_op op, int sums) {
    const pf_args args = *given;
    _Alignas(64) float left_tile[TILE], right_tile[TILE], result[TILE];
    for (pf_u32 column = (pf_u32)begin, n; column < end; column += n) {
        n = args.dims[3] - column % args.dims[3];
        n = n > TILE ? TILE : n;
        n = n > end - column ? (pf_u32)(end - column) : n;
        pf_u32 a = pf_column_offset(args.dims, args.a_strides, column);
        pf_u32 b = pf_column_offset(args.dims, args.b_strides, column);
        if (sums) memset(result, 0, n * sizeof(float));
        const float *left = NULL, *right = NULL;
        for (pf_u32 row = 0; row < args.dims[0]; row++) {
            if (row == 0 || args.a_strides[0])
                left = load(left_tile, args.a, a + row * args.a_strides[0], args.a_strides[3], n,
                            args.is_half);
            if (!pf_is_binary(op))
                right = left;
            else if (row == 0 || args.b_strides[0])
                right = load(right_tile, args.b, b + row * args.b_strides[0], args.b_strides[3], n,
                             args.is_half);
            for (pf_u32 i = 0; i < n; i++) {
                float value = pf_apply(op, left[i], right[i]);
                result[i] = sums ? result[i] + value : value;
            }
            if (!sums) store(args.out, row * args.count + column, result, n, args.is_half);
        }
        if (sums) store(args.out, column, result, n, args.is_half);
    }
}

#define PF_DEFINE(name, op, sums) \
    static void name(const pf_args *args, pf_u64 begin, pf_u64 end) { columns(args, begin, end, op, sums); }
PF_TENSOR_KERNELS(PF_DEFINE)

#define PF_ENTRY(name, op, sums) {#name, name, op == PF_TANH || op == PF_GELU ? 256 : 2048},
const pf_kernel PF_KERNEL_TABLE[] = {
    {"pf_fill_pattern", pf_fill_pattern, 8192},
    {"pf_uniform", pf_uniform, 1024},
    {"pf_normal", pf_normal, 1024},
    PF_TENSOR_KERNELS(PF_ENTRY)
    {NULL, NULL, 0},
};
