// Per-SM tests: every block of PF_LANES threads computes the same answer, and records its SM.
// This is compiled once for each PF_CHIP, so that an older GPU never meets a newer instruction.
#include "dialect.cuh"

#include "../blocks.h"
#include "wmma.cuh"

#ifndef PF_UNITS_CU
#define PF_UNITS_CU

// Each of the four warps takes 16 rows, so that every matrix unit of the SM has work. Each block
// has its own copy of the inputs, so that one bad cache line cannot make them all wrong alike.
template <class Wmma>
PF_INLINE void multiply(const pf_args &args) {
    pf_u32 unit = pf_unit(), row = blockIdx.x * PF_MATRIX_ROWS + threadIdx.x / 32 * 16, answer[8] = {};
    const auto *b = PF_AT(typename Wmma::element, b) + blockIdx.x * PF_MATRIX_COLUMNS * args.steps;
    for (pf_u32 repeat = 0; repeat < args.repeats; repeat++) {
        const auto *a = PF_AT(typename Wmma::element, a) + (row + repeat * args.zero) * args.steps;
        pf_u32 sums[8] = {}, left[8], right[8];
#pragma unroll 1
        for (pf_u32 k = 0; k < args.steps; k += Wmma::depth) {
            Wmma::load_a(left, a + k, args.steps);
            Wmma::load_b(right, b + k, args.steps);
            Wmma::add(sums, left, right);
        }
        for (int i = 0; i < 8; i++) answer[i] = repeat == 0 || sums[i] == answer[i] ? sums[i] : (pf_u32)PF_UNSTEADY;
    }
    Wmma::store(PF_AT(pf_u32, out) + row * PF_MATRIX_COLUMNS, answer, PF_MATRIX_COLUMNS);
    PF_NOTE_UNIT(unit);
}

#endif

#if PF_CHIP == 50

PF_INLINE pf_u64 shuffles(pf_chain chain, pf_u32 steps, pf_u32 lane) {
    pf_u64 state = 0;
#pragma unroll 1
    for (pf_u32 step = 0, index = lane; step < steps; step++, index += PF_LANES) {
        pf_u32 theirs = __shfl_xor_sync(~0u, (pf_u32)pf_operand(chain, index), pf_shuffle_mask(step));
        state = pf_fold(chain, state, index, theirs);
    }
    return state;
}

// Every value is needed in every round, so all stay in registers. Two blocks fill an SM's file.
PF_INLINE pf_u64 registers(pf_chain chain, pf_u32 lane) {
    pf_u32 held[PF_REGISTERS], value = (pf_u32)pf_operand(chain, lane);
    pf_u64 state = 0;
#pragma unroll
    for (int i = 0; i < PF_REGISTERS; i++) held[i] = value = value * 0x9E3779B9u + 1;
#pragma unroll 1
    for (int round = 0; round < PF_REGISTER_ROUNDS; round++) {
#pragma unroll
        for (int i = 0; i < PF_REGISTERS; i++) held[i] = held[i] * 0x9E3779B9u + held[(i + 1) % PF_REGISTERS];
    }
#pragma unroll
    for (int i = 0; i < PF_REGISTERS; i += 2) state = pf_mix(state ^ held[i] ^ (pf_u64)held[i + 1] << 32);
    return pf_fold(chain, state, lane, 0);
}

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
