/* The chains for a block of PF_LANES threads, in CUDA, HIP or OpenCL. Every block computes the same
 * answer, and records the unit that ran it. `scratch` is its shared memory. */
#pragma once
#include "chains.h"

enum { PF_MOVED = -2 }; /* in place of a unit: the block was preempted, and went on elsewhere */

#define PF_NOTE_UNIT(unit) \
    if (PF_LANE == 0) PF_AT(pf_u32, units)[PF_BLOCK] = unit == pf_unit() ? unit : (pf_u32)PF_MOVED

#define PF_CHAIN_KERNEL(name, work)                                                    \
    PF_BLOCK_KERNEL(pf_chain_##name) {                                                 \
        pf_u32 unit = pf_unit(), lane = PF_LANE;                                       \
        pf_u64 answer = 0;                                                             \
        for (pf_u32 repeat = 0; repeat < args.repeats; repeat++) {                     \
            pf_chain chain = pf_begin(args, unit, repeat);                             \
            pf_u64 state = work;                                                       \
            answer = repeat == 0 || state == answer ? state : (pf_u64)PF_UNSTEADY;     \
        }                                                                              \
        PF_AT(pf_u64, out)[PF_THREAD] = answer;                                        \
        PF_NOTE_UNIT(unit);                                                            \
    }
#define PF_ARITHMETIC_KERNEL(name, kind) PF_CHAIN_KERNEL(name, pf_arithmetic(kind, chain, args.steps, lane))

PF_INLINE pf_u64 pf_arithmetic(pf_kind kind, pf_chain chain, pf_u32 steps, pf_u32 lane) {
    pf_u64 state = 0;
#pragma unroll 1
    for (pf_u32 step = 0; step < steps; step++) state = pf_step(kind, chain, state, step * PF_LANES + lane);
    return state;
}

PF_INLINE pf_u64 pf_shared_memory(pf_chain chain, pf_u32 steps, pf_u32 lane, PF_LOCAL pf_u64 *words) {
    pf_u32 slots = steps / 2 * PF_LANES;
    pf_u64 state = 0;
    for (pf_u32 round = 0; round < 2; round++) {
#pragma unroll 1
        for (pf_u32 slot = lane; slot < slots; slot += PF_LANES) words[slot] = pf_shared_word(chain, round, slot);
        PF_BARRIER();
#pragma unroll 1
        for (pf_u32 slot = lane; slot < slots; slot += PF_LANES)
            state = pf_fold(chain, state, round * slots + slot, words[slot ^ (PF_LANES - 1)]);
        PF_BARRIER();
    }
    return state;
}

/* In shared memory, since the unit itself does those; the L2 cache does the global ones. */
PF_INLINE pf_u64 pf_atomics(pf_chain chain, pf_u32 steps, pf_u32 lane, PF_LOCAL pf_u32 *counters) {
    pf_u64 state = 0;
    counters[lane] = 0;
#pragma unroll 1
    for (pf_u32 step = 0; step < steps; step++) {
        pf_u32 index = step * PF_LANES + lane;
        PF_BARRIER();
        PF_ATOMIC_ADD(&counters[pf_counter(step, lane)], (pf_u32)pf_operand(chain, index));
        PF_BARRIER();
        state = pf_fold(chain, state, index, counters[lane]);
    }
    return state;
}

/* The chains that every GPU can run. */
#define PF_COMMON_CHAIN_KERNELS                                                \
    PF_ARITHMETIC_KERNEL(int32, PF_INT32)                                      \
    PF_ARITHMETIC_KERNEL(int64, PF_INT64)                                      \
    PF_ARITHMETIC_KERNEL(fp32, PF_FP32)                                        \
    PF_ARITHMETIC_KERNEL(fp32_range, PF_FP32_RANGE)                            \
    PF_ARITHMETIC_KERNEL(conversions, PF_CONVERSIONS)                          \
    PF_ARITHMETIC_KERNEL(special, PF_SPECIAL)                                  \
    PF_CHAIN_KERNEL(shared, pf_shared_memory(chain, args.steps, lane, scratch)) \
    PF_CHAIN_KERNEL(atomics, pf_atomics(chain, args.steps, lane, (PF_LOCAL pf_u32 *)scratch))
