// The kernels of the quick level. They use nothing newer than PTX 6.0 and sm_50, so that
// every driver loads them. Run scripts/generate.py after a change.
#include "half.h"

#define PF_EACH_ITEM(index, count)                                                   \
    for (pf_u64 index = (pf_u64)blockIdx.x * blockDim.x + threadIdx.x; index < count; \
         index += (pf_u64)gridDim.x * blockDim.x)

extern "C" __global__ void pf_fill_pattern(const pf_args args) {
    PF_EACH_ITEM(i, args.count) ((pf_u64 *)args.out)[i] = pf_pattern(args.seed, i) ^ args.flip;
}

PF_INLINE float load(const void *base, pf_u32 index, bool is_half) {
    return is_half ? pf_from_half(((const pf_u16 *)base)[index]) : ((const float *)base)[index];
}

PF_INLINE void store(void *base, pf_u64 index, bool is_half, float value) {
    if (is_half)
        ((pf_u16 *)base)[index] = pf_to_half(value);
    else
        ((float *)base)[index] = value;
}

// One thread walks down each column, so neighbouring threads touch neighbouring addresses.
PF_INLINE void columns(const pf_args &args, pf_op op, bool sums) {
    PF_EACH_ITEM(column, args.count) {
        pf_u32 a = pf_column_offset(args.dims, args.a_strides, (pf_u32)column);
        pf_u32 b = pf_column_offset(args.dims, args.b_strides, (pf_u32)column);
        float total = 0;
#pragma unroll 1
        for (pf_u32 row = 0; row < args.dims[0]; row++) {
            float left = load(args.a, a + row * args.a_strides[0], args.is_half);
            float right = 0;
            if (pf_is_binary(op)) right = load(args.b, b + row * args.b_strides[0], args.is_half);
            float value = pf_apply(op, left, right);
            if (sums)
                total += value;
            else
                store(args.out, row * args.count + column, args.is_half, value);
        }
        if (sums) store(args.out, column, args.is_half, total);
    }
}

#define PF_DEFINE(name, op, sums) \
    extern "C" __global__ void name(const pf_args args) { columns(args, op, sums); }
PF_TENSOR_KERNELS(PF_DEFINE)
