/* The tensor arithmetic that every back end's kernels share. */
#pragma once
#include "dialect.h"

typedef enum { PF_COPY, PF_ADD, PF_MULTIPLY, PF_TANH, PF_MUL_ADD, PF_GELU } pf_op;

/* Each tensor kernel: its name, its operation, and whether it sums over the rows. */
#define PF_TENSOR_KERNELS(X)         \
    X(pf_add, PF_ADD, 0)             \
    X(pf_multiply, PF_MULTIPLY, 0)   \
    X(pf_tanh, PF_TANH, 0)           \
    X(pf_sum, PF_COPY, 1)            \
    X(pf_mul_add_sum, PF_MUL_ADD, 1) \
    X(pf_gelu_sum, PF_GELU, 1)

PF_INLINE int pf_is_binary(pf_op op) {
    return op == PF_ADD || op == PF_MULTIPLY || op == PF_MUL_ADD;
}

PF_INLINE float pf_apply(pf_op op, float a, float b) {
    switch (op) {
    case PF_ADD: return a + b;
    case PF_MULTIPLY: return a * b;
    case PF_TANH: return tanhf(a);
    case PF_MUL_ADD: return a * b + a;
    case PF_GELU: return 0.5f * a * (1.0f + tanhf(0.7978845608f * (a + 0.044715f * a * a * a)));
    default: return a;
    }
}

/* Where a column starts in an operand. */
PF_INLINE pf_u32 pf_column_offset(const pf_u32 *dims, const pf_u32 *strides, pf_u32 column) {
    pf_u32 outer = column / dims[3];
    return outer / dims[2] * strides[1] + outer % dims[2] * strides[2] +
           column % dims[3] * strides[3];
}
