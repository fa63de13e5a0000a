#pragma once
#include "pool.h"

typedef struct {
    const char *name; /* NULL ends a table */
    pf_range_fn work;
    pf_u64 grain; /* the fewest items that are worth waking a thread for */
} pf_kernel;

extern const pf_kernel pf_kernels_baseline[], pf_kernels_avx2[], pf_kernels_avx512[];
