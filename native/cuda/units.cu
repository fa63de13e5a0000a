// Per-SM tests: every block of PF_LANES threads computes the same answer, and records its SM.
// This is compiled once for each PF_CHIP, so that an older GPU never meets a newer instruction.
#include "dialect.cuh"

#include "../warps.h"
#include "wmma.cuh"

#if PF_CHIP == 50

// Times fixed work. A row is the nanoseconds, the cycles, and a result that keeps the work alive.
PF_KERNEL(pf_pace) {
    if (threadIdx.x) return;
    pf_u64 *row = PF_AT(pf_u64, out) + 3 * blockIdx.x;
    pf_u32 unit = pf_unit();
    pf_u64 started = pf_nanoseconds(), cycle = clock64();
    pf_u32 value = (pf_u32)started;
#pragma unroll 8
    for (pf_u32 step = 0; step < args.steps; step++) value = value * value + step;
    row[2] = value;
    row[1] = clock64() - cycle;
    row[0] = pf_nanoseconds() - started;
    PF_NOTE_UNIT(unit);
}

PF_COMMON_CHAIN_KERNELS
PF_ARITHMETIC_KERNEL(fp64, PF_FP64)
PF_ARITHMETIC_KERNEL(fp64_range, PF_FP64_RANGE)
PF_CHAIN_KERNEL(shuffles, shuffles(chain, args.steps, lane))
PF_CHAIN_KERNEL(registers, registers(chain, lane))
#elif PF_CHIP == 53
PF_ARITHMETIC_KERNEL(fp16, PF_FP16)
#elif PF_CHIP == 70
PF_KERNEL(pf_matmul_fp16) { multiply<pf_wmma_fp16>(args); }
#elif PF_CHIP == 72
PF_KERNEL(pf_matmul_int8) { multiply<pf_wmma_int8>(args); }
#elif PF_CHIP == 80
PF_ARITHMETIC_KERNEL(bf16, PF_BF16)
PF_KERNEL(pf_matmul_bf16) { multiply<pf_wmma_bf16>(args); }
PF_KERNEL(pf_matmul_tf32) { multiply<pf_wmma_tf32>(args); }
#endif
