/* The one argument of every kernel. cffi reads this file too, so it holds no macros. */
#pragma once

typedef struct {
    void *out;
    const void *a;
    const void *b;
    unsigned long long count; /* work items: words of a pattern, or columns of a tensor */
    unsigned long long seed;
    unsigned long long flip; /* XORed into each word of a pattern */
    unsigned int is_half;    /* tensors hold float16, not float32 */
    /* The broadcast shape. Axis 0 is the rows, and the other axes make up the columns. */
    unsigned int dims[4];
    /* In elements; 0 along an axis that is broadcast. */
    unsigned int a_strides[4];
    unsigned int b_strides[4];
} pf_args;
