/* What the host and the kernels exchange. cffi reads this file too, so it holds no macros. */
#pragma once

typedef unsigned short pf_u16;
typedef unsigned int pf_u32;
typedef unsigned long pf_u64;

/* pf_word says how these make a word from its index. */
typedef struct {
    pf_u64 start, step, keep, scramble, walk, flip;
} pf_pattern;

/* The bad words that one lane of a sweep has read. */
typedef struct {
    pf_u64 words, bits, first, observed;
} pf_tally;

/* The one argument of every kernel. */
typedef struct {
    pf_u64 out, a, b; /* addresses */
    pf_u64 count;     /* work items: columns of a tensor, lanes of a sweep, or blocks */
    pf_u64 seed;

    /* Tensors. Axis 0 of the broadcast shape is the rows, and the rest make up the columns. */
    pf_u32 dims[4];
    pf_u32 a_strides[4], b_strides[4]; /* in elements; 0 along an axis that is broadcast */
    pf_u32 is_half;

    /* A matrix product has dims[0] rows and columns, and each value sums dims[1] terms. */

    /* A sweep of `out`. Its tallies are in `a`: an error flag, then one tally per lane. */
    pf_u32 verifies, writes;
    pf_u32 descending;
    pf_u32 striped; /* 1: each lane gets a contiguous range of words. 0: lanes interleave */
    pf_u64 first, words;
    pf_pattern old, next;

    /* Work for single units. Each block also records in `units` which one ran it. */
    pf_u64 units;
    pf_u32 shared_bytes; /* that each block is launched with */
    pf_u32 steps, repeats;
    pf_u32 zero; /* always 0; it stops the compiler from optimising the repeats away */
    pf_u32 spoiled_unit;
    pf_u64 spoiled_at, spoiled_bits; /* the self-test's fault */
} pf_args;
