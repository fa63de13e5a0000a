#pragma GCC visibility push(default)
#include "library.h"
#pragma GCC visibility pop

#include <stddef.h>
#include <string.h>

#include "kernels.h"

typedef struct {
    const char *name;
    const pf_kernel *kernels;
} isa;

static const pf_kernel *kernels = pf_kernels_baseline;

static isa ranked(int rank) {
#ifdef __x86_64__
    /* Every processor with AVX2 and FMA has F16C, which older compilers cannot ask about. */
    int avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    int avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                 __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    if (avx512 && rank-- == 0) return (isa){"avx512", pf_kernels_avx512};
    if (avx2 && rank-- == 0) return (isa){"avx2", pf_kernels_avx2};
#endif
    return (isa){rank == 0 ? "baseline" : NULL, pf_kernels_baseline};
}

const char *pf_isa(int rank) { return ranked(rank).name; }

int pf_start(int isa_rank, int width) {
    kernels = ranked(isa_rank).kernels;
    return pf_pool_start(width);
}

int pf_launch(const char *name, const pf_args *args) {
    for (const pf_kernel *kernel = kernels; kernel->name; kernel++) {
        if (strcmp(kernel->name, name) == 0) {
            pf_pool_run(kernel->work, args, kernel->grain);
            return 0;
        }
    }
    return -1;
}
