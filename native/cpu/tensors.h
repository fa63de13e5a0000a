/* Element-wise operations and sums. */
#pragma once
#include <string.h>

#include "../half.h"
#include "memory.h"

/* Lambert's continued fraction, which vectorises as libm's function does not. It is within 1e-6 of
 * tanh up to 3, and within 1e-4 beyond. */
PF_INLINE float fraction_tanh(float x) {
    x = x > 4.97f ? 4.97f : x < -4.97f ? -4.97f : x;
    float s = x * x;
    return x * (135135 + s * (17325 + s * (378 + s))) / (135135 + s * (62370 + s * (3150 + s * 28)));
}
#define tanhf fraction_tanh
#include "../arithmetic.h"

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

typedef float floats __attribute__((vector_size(sizeof(words)), may_alias));

/* Sums a * b + a over the rows, where `a` has one value in each and `b` is the same in all. The
 * sums stay in registers. The tiles are longer than `n`, and their rest is ignored. */
PF_INLINE void outer_sums(const pf_args args, pf_u32 a, const float *right, float *result, pf_u32 n) {
    enum { GROUP = 2 * sizeof(floats) / sizeof(float), ROWS = 64 };
    for (pf_u32 first = 0; first < args.dims[0]; first += ROWS) {
        float lefts[ROWS];
        pf_u32 rows = args.dims[0] - first < ROWS ? args.dims[0] - first : ROWS;
        for (pf_u32 row = 0; row < rows; row++)
            load(lefts + row, PF_AT(void, a), a + (first + row) * args.a_strides[0], 0, 1, args.is_half);
        for (pf_u32 at = 0; at < n; at += GROUP) {
            floats *sums = (floats *)(result + at), low = sums[0], high = sums[1];
            const floats *factors = (const floats *)(right + at);
            for (pf_u32 row = 0; row < rows; row++)
                low += lefts[row] * factors[0] + lefts[row], high += lefts[row] * factors[1] + lefts[row];
            sums[0] = low, sums[1] = high;
        }
    }
}

PF_INLINE void columns(const pf_args *given, pf_u64 begin, pf_u64 end, pf_op op, int sums) {
    const pf_args args = *given;
    _Alignas(64) float left_tile[TILE], right_tile[TILE] = {0}, result[TILE] = {0};
    for (pf_u32 column = (pf_u32)begin, n; column < end; column += n) {
        n = args.dims[3] - column % args.dims[3];
        n = n > TILE ? TILE : n;
        n = n > end - column ? (pf_u32)(end - column) : n;
        pf_u32 a = pf_column_offset(args.dims, args.a_strides, column);
        pf_u32 b = pf_column_offset(args.dims, args.b_strides, column);
        if (sums) memset(result, 0, n * sizeof(float));
        const float *left = NULL, *right = NULL;
        int is_outer = op == PF_MUL_ADD && !args.a_strides[3] && !args.b_strides[0];
        if (is_outer) {
            right = load(right_tile, PF_AT(void, b), b, args.b_strides[3], n, args.is_half);
            outer_sums(args, a, memmove(right_tile, right, n * sizeof(float)), result, n);
        }
        for (pf_u32 row = 0; !is_outer && row < args.dims[0]; row++) {
            if (row == 0 || args.a_strides[0])
                left = load(left_tile, PF_AT(void, a), a + row * args.a_strides[0],
                            args.a_strides[3], n, args.is_half);
            if (!pf_is_binary(op))
                right = left;
            else if (row == 0 || args.b_strides[0])
                right = load(right_tile, PF_AT(void, b), b + row * args.b_strides[0],
                             args.b_strides[3], n, args.is_half);
            for (pf_u32 i = 0; i < n; i++) {
                float value = pf_apply(op, left[i], right[i]);
                result[i] = sums ? result[i] + value : value;
            }
            if (!sums) store(PF_AT(void, out), row * args.count + column, result, n, args.is_half);
        }
        if (sums) store(PF_AT(void, out), column, result, n, args.is_half);
    }
}

#define PF_DEFINE(name, op, sums) \
    static void name(const pf_args *args, pf_u64 begin, pf_u64 end) { columns(args, begin, end, op, sums); }
PF_TENSOR_KERNELS(PF_DEFINE)
