// Per-SM tests: every block of PF_LANES threads computes the same answer, and records its SM.
// This is compiled once for each PF_CHIP, so that an older GPU never meets a newer instruction.
#include "dialect.cuh"

#include "../chains.h"
#include "wmma.cuh"

#ifndef PF_UNITS_CU
#define PF_UNITS_CU

PF_INLINE void note_unit(const pf_args &args) {
    if (threadIdx.x == 0) PF_AT(pf_u32, units)[blockIdx.x] = pf_unit();
}

PF_INLINE void repeat_chain(const pf_args &args, pf_u64 run(pf_chain, pf_u32 steps, pf_u32 lane)) {
    pf_u64 answer = 0;
    for (pf_u32 repeat = 0; repeat < args.repeats; repeat++) {
        pf_u64 state = run(pf_begin(args, pf_unit(), repeat), args.steps, threadIdx.x);
        answer = repeat == 0 || state == answer ? state : (pf_u64)PF_UNSTEADY;
    }
    PF_AT(pf_u64, out)[PF_THREAD] = answer;
    note_unit(args);
}

template <pf_kind kind>
PF_INLINE pf_u64 arithmetic(pf_chain chain, pf_u32 steps, pf_u32 lane) {
    pf_u64 state = 0;
#pragma unroll 1
    for (pf_u32 step = 0; step < steps; step++) state = pf_step(kind, chain, state, step * PF_LANES + lane);
    return state;
}

// Each of the four warps takes 16 rows, so that every matrix unit of the SM has work.
template <class Wmma>
PF_INLINE void multiply(const pf_args &args) {
    pf_u32 warp = threadIdx.x / 32, answer[8] = {};
    for (pf_u32 repeat = 0; repeat < args.repeats; repeat++) {
        const auto *a = PF_AT(typename Wmma::element, a) + (warp * 16 + repeat * args.zero) * args.steps;
        pf_u32 sums[8] = {};
#pragma unroll 1
        for (pf_u32 k = 0; k < args.steps; k += Wmma::depth)
            Wmma::add(sums, a + k, PF_AT(typename Wmma::element, b) + k, args.steps);
        for (int i = 0; i < 8; i++) answer[i] = repeat == 0 || sums[i] == answer[i] ? sums[i] : (pf_u32)PF_UNSTEADY;
    }
    Wmma::store(PF_AT(pf_u32, out) + (blockIdx.x * PF_MATRIX_ROWS + warp * 16) * PF_MATRIX_COLUMNS, answer);
    note_unit(args);
}

#endif

#if PF_CHIP == 50

PF_INLINE pf_u64 shared_memory(pf_chain chain, pf_u32 steps, pf_u32 lane) {
    __shared__ pf_u64 words[PF_SHARED_STEPS * PF_LANES];
    pf_u64 state = 0;
    for (pf_u32 round = 0; round < steps / PF_SHARED_STEPS; round++) {
#pragma unroll 1
        for (pf_u32 slot = lane; slot < PF_SHARED_STEPS * PF_LANES; slot += PF_LANES)
            words[slot] = pf_shared_word(chain, round, slot);
        __syncthreads();
#pragma unroll 1
        for (pf_u32 slot = lane; slot < PF_SHARED_STEPS * PF_LANES; slot += PF_LANES)
            state = pf_fold(chain, state, round * PF_SHARED_STEPS * PF_LANES + slot, words[slot ^ (PF_LANES - 1)]);
        __syncthreads();
    }
    return state;
}

PF_INLINE pf_u64 shuffles(pf_chain chain, pf_u32 steps, pf_u32 lane) {
    pf_u64 state = 0;
#pragma unroll 1
    for (pf_u32 step = 0, index = lane; step < steps; step++, index += PF_LANES) {
        pf_u32 theirs = __shfl_xor_sync(~0u, (pf_u32)pf_operand(chain, index), pf_shuffle_mask(step));
        state = pf_fold(chain, state, index, theirs);
    }
    return state;
}

// In shared memory, since the SM itself does those; the L2 cache does the global ones.
PF_INLINE pf_u64 atomics(pf_chain chain, pf_u32 steps, pf_u32 lane) {
    __shared__ pf_u32 counters[PF_LANES];
    pf_u64 state = 0;
    counters[lane] = 0;
#pragma unroll 1
    for (pf_u32 step = 0, index = lane; step < steps; step++, index += PF_LANES) {
        __syncthreads();
        atomicAdd(&counters[pf_counter(step, lane)], (pf_u32)pf_operand(chain, index));
        __syncthreads();
        state = pf_fold(chain, state, index, counters[lane]);
    }
    return state;
}

PF_KERNEL(pf_chain_int32) { repeat_chain(args, arithmetic<PF_INT32>); }
PF_KERNEL(pf_chain_int64) { repeat_chain(args, arithmetic<PF_INT64>); }
PF_KERNEL(pf_chain_fp32) { repeat_chain(args, arithmetic<PF_FP32>); }
PF_KERNEL(pf_chain_fp64) { repeat_chain(args, arithmetic<PF_FP64>); }
PF_KERNEL(pf_chain_special) { repeat_chain(args, arithmetic<PF_SPECIAL>); }
PF_KERNEL(pf_chain_shared) { repeat_chain(args, shared_memory); }
PF_KERNEL(pf_chain_shuffles) { repeat_chain(args, shuffles); }
PF_KERNEL(pf_chain_atomics) { repeat_chain(args, atomics); }
#elif PF_CHIP == 53
PF_KERNEL(pf_chain_fp16) { repeat_chain(args, arithmetic<PF_FP16>); }
#elif PF_CHIP == 70
PF_KERNEL(pf_matmul_fp16) { multiply<pf_wmma_fp16>(args); }
#elif PF_CHIP == 72
PF_KERNEL(pf_matmul_int8) { multiply<pf_wmma_int8>(args); }
#elif PF_CHIP == 80
PF_KERNEL(pf_matmul_bf16) { multiply<pf_wmma_bf16>(args); }
PF_KERNEL(pf_matmul_tf32) { multiply<pf_wmma_tf32>(args); }
#endif
