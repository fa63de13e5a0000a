/* The kernels of the quick level for a grid of threads, in any dialect that has PF_KERNEL, PF_THREAD and PF_THREADS. */
#pragma once
#include "arithmetic.h"
#include "grid_sweep.h"
#include "half.h"

PF_INLINE float pf_load(PF_GLOBAL const char *base, pf_u32 index, int is_half) {
    if (is_half) return pf_from_half(((PF_GLOBAL const pf_u16 *)base)[index]);
    return ((PF_GLOBAL const float *)base)[index];
}

PF_INLINE void pf_store(PF_GLOBAL char *base, pf_u64 index, int is_half, float value) {
    if (is_half)
        ((PF_GLOBAL pf_u16 *)base)[index] = pf_to_half(value);
    else
        ((PF_GLOBAL float *)base)[index] = value;
}

/* One thread walks down each column, so neighbouring threads touch neighbouring addresses. */
PF_INLINE void pf_columns(const pf_args args, PF_GLOBAL char *out, PF_GLOBAL const char *lefts,
                          PF_GLOBAL const char *rights, pf_op op, int sums) {
    PF_EACH_ITEM(column) {
        pf_u32 a = pf_column_offset(args.dims, args.a_strides, (pf_u32)column);
        pf_u32 b = pf_column_offset(args.dims, args.b_strides, (pf_u32)column);
        float total = 0;
#pragma unroll 1
        for (pf_u32 row = 0; row < args.dims[0]; row++) {
            float left = pf_load(lefts, a + row * args.a_strides[0], args.is_half);
            float right = 0;
            if (pf_is_binary(op)) right = pf_load(rights, b + row * args.b_strides[0], args.is_half);
            float value = pf_apply(op, left, right);
            if (sums)
                total += value;
            else
                pf_store(out, row * args.count + column, args.is_half, value);
        }
        if (sums) pf_store(out, column, args.is_half, total);
    }
}

#define PF_DEFINE(name, op, sums) \
    PF_KERNEL(name) { pf_columns(args, PF_AT(char, out), PF_AT(char, a), PF_AT(char, b), op, sums); }
PF_TENSOR_KERNELS(PF_DEFINE)
