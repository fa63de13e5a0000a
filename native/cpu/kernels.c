/* The CPU's kernels, written as plain loops that the compiler vectorises. */
#include "kernels.h"

#include <stddef.h>

#include "../philox.h"
#include "memory.h"
#include "tensors.h"
#include "units.h"

/* For both generators, an item is a block of four values. */
static void pf_uniform(const pf_args *args, pf_u64 begin, pf_u64 end) {
    for (pf_u64 i = begin; i < end; i++) pf_philox(args->seed, i, (float *)args->out + 4 * i);
}

static void pf_normal(const pf_args *args, pf_u64 begin, pf_u64 end) {
    pf_uniform(args, begin, end);
    for (pf_u64 i = begin; i < end; i++) pf_box_muller((float *)args->out + 4 * i);
}

#define ENTRY(name, grain) {#name, name, grain}
#define TENSOR(name, op, sums) ENTRY(name, 2048),
#define CHAIN(kind) ENTRY(pf_chain_##kind, PF_EVERY_CORE)
#define MATMUL(format) ENTRY(pf_matmul_##format, PF_EVERY_CORE)

const pf_kernel PF_KERNEL_TABLE[] = {
    ENTRY(pf_sweep, 1), ENTRY(pf_copy, 1), ENTRY(pf_compare, 1),
    ENTRY(pf_uniform, 1024), ENTRY(pf_normal, 1024),
    PF_TENSOR_KERNELS(TENSOR)
    CHAIN(int32), CHAIN(int64), CHAIN(fp16), CHAIN(bf16), CHAIN(fp32), CHAIN(fp64),
    CHAIN(fp32_range), CHAIN(fp64_range), CHAIN(conversions),
    CHAIN(special), CHAIN(shared), CHAIN(shuffles), CHAIN(atomics),
    MATMUL(fp16), MATMUL(bf16), MATMUL(int8),
    {NULL, NULL, 0},
};
