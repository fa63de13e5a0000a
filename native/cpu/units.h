/* Work for single cores. An item is one core's answer, and its lanes run side by side in vectors. */
#pragma once
#include <string.h>

#include "../chains.h"
#include "pool.h"
#include "tensors.h"

#define EACH_LANE for (pf_u32 lane = 0; lane < PF_LANES; lane++)
#define EACH_STEP for (pf_u32 step = 0, base = 0; step < steps; step++, base += PF_LANES)

PF_INLINE void arithmetic(pf_kind kind, pf_chain chain, pf_u32 steps, pf_u64 *state) {
    EACH_STEP EACH_LANE state[lane] = pf_step(kind, chain, state[lane], base + lane);
}

/* A core's counterpart of shared memory is its first-level cache. */
PF_INLINE void shared_memory(pf_chain chain, pf_u32 steps, pf_u64 *state) {
    pf_u32 slots = steps / 2 * PF_LANES;
    volatile pf_u64 words[slots];
    for (pf_u32 round = 0; round < 2; round++) {
        for (pf_u32 slot = 0; slot < slots; slot++) words[slot] = pf_shared_word(chain, round, slot);
        for (pf_u32 slot = 0; slot < slots; slot++) {
            pf_u64 *own = &state[slot % PF_LANES];
            *own = pf_fold(chain, *own, round * slots + slot, words[slot ^ (PF_LANES - 1)]);
        }
    }
}

PF_INLINE void exchange(pf_u32 *to, const pf_u32 *from, pf_u32 mask) {
#ifdef __AVX2__
    __m256i order = _mm256_xor_si256(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_set1_epi32(mask));
    for (pf_u32 lane = 0; lane < PF_LANES; lane += 8) {
        __m256i eight = _mm256_loadu_si256((const void *)(from + (lane ^ (mask & ~7u))));
        _mm256_storeu_si256((void *)(to + lane), _mm256_permutevar8x32_epi32(eight, order));
    }
#else
    EACH_LANE to[lane] = from[lane ^ mask];
#endif
}

PF_INLINE void shuffles(pf_chain chain, pf_u32 steps, pf_u64 *state) {
    pf_u32 ours[PF_LANES], theirs[PF_LANES];
    EACH_STEP {
        EACH_LANE ours[lane] = (pf_u32)pf_operand(chain, base + lane);
        exchange(theirs, ours, pf_shuffle_mask(step));
        EACH_LANE state[lane] = pf_fold(chain, state[lane], base + lane, theirs[lane]);
    }
}

PF_INLINE void atomics(pf_chain chain, pf_u32 steps, pf_u64 *state) {
    pf_u32 counters[PF_LANES] = {0};
    EACH_STEP {
        EACH_LANE __atomic_fetch_add(&counters[pf_counter(step, lane)], (pf_u32)pf_operand(chain, base + lane),
                                     __ATOMIC_SEQ_CST);
        EACH_LANE state[lane] = pf_fold(chain, state[lane], base + lane, counters[lane]);
    }
}

/* Repeats `work`, which fills `result`, and outputs each value that never changed. */
#define PF_ON_EACH_CORE(name, Type, size, work)                                        \
    static void name(const pf_args *given, pf_u64 item, pf_u64 end) {                  \
        const pf_args args = *given;                                                   \
        for (; item < end; item++) {                                                   \
            Type *answer = PF_AT(Type, out) + item * (size);                           \
            pf_u32 core = PF_AT(pf_u32, units)[item] = pf_pool_core();                 \
            for (pf_u32 repeat = 0; repeat < args.repeats; repeat++) {                 \
                Type result[size] = {0};                                               \
                work;                                                                  \
                for (pf_u32 i = 0; i < (size); i++)                                    \
                    answer[i] = repeat == 0 || answer[i] == result[i] ? result[i] : PF_UNSTEADY; \
            }                                                                          \
        }                                                                              \
    }

#define PF_CHAIN(name, run, ...) \
    PF_ON_EACH_CORE(pf_chain_##name, pf_u64, PF_LANES, run(__VA_ARGS__ pf_begin(args, core, repeat), args.steps, result))
PF_CHAIN(int32, arithmetic, PF_INT32, )
PF_CHAIN(int64, arithmetic, PF_INT64, )
PF_CHAIN(fp16, arithmetic, PF_FP16, )
PF_CHAIN(bf16, arithmetic, PF_BF16, )
PF_CHAIN(fp32_range, arithmetic, PF_FP32_RANGE, )
PF_CHAIN(fp64_range, arithmetic, PF_FP64_RANGE, )
PF_CHAIN(conversions, arithmetic, PF_CONVERSIONS, )
PF_CHAIN(fp32, arithmetic, PF_FP32, )
PF_CHAIN(fp64, arithmetic, PF_FP64, )
PF_CHAIN(special, arithmetic, PF_SPECIAL, )
PF_CHAIN(shared, shared_memory, )
PF_CHAIN(shuffles, shuffles, )
PF_CHAIN(atomics, atomics, )

/* Each item has its own two matrices. They are rows of `steps` values, a multiple of PARTS. The
 * sums are exact in any order. */
enum { PARTS = 16 };

PF_INLINE pf_u32 dot_16_bit(const pf_u16 *a, const pf_u16 *b, pf_u32 steps, int is_half) {
    float left[PARTS], right[PARTS], parts[PARTS] = {0}, sum = 0;
    for (pf_u32 k = 0; k < steps; k += PARTS) {
        if (is_half) widen(left, a + k, PARTS), widen(right, b + k, PARTS);
        for (int i = 0; !is_half && i < PARTS; i++)
            left[i] = pf_float((pf_u32)a[k + i] << 16), right[i] = pf_float((pf_u32)b[k + i] << 16);
        for (int i = 0; i < PARTS; i++) parts[i] += left[i] * right[i];
    }
    for (int i = 0; i < PARTS; i++) sum += parts[i];
    return pf_bits32(sum);
}

PF_INLINE pf_u32 dot_int8(const signed char *a, const signed char *b, pf_u32 steps) {
    int sum = 0;
    for (pf_u32 k = 0; k < steps; k++) sum += a[k] * b[k];
    return (pf_u32)sum;
}

#define PF_MATMUL(name, Type, dot, ...)                                                       \
    PF_ON_EACH_CORE(pf_matmul_##name, pf_u32, PF_MATRIX_ROWS * PF_MATRIX_COLUMNS,             \
        (void)core;                                                                           \
        for (pf_u32 i = 0; i < PF_MATRIX_ROWS * PF_MATRIX_COLUMNS; i++) result[i] =           \
            dot(PF_AT(Type, a) + (item * PF_MATRIX_ROWS + i / PF_MATRIX_COLUMNS + repeat * args.zero) * args.steps, \
                PF_AT(Type, b) + (item * PF_MATRIX_COLUMNS + i % PF_MATRIX_COLUMNS) * args.steps, __VA_ARGS__))
PF_MATMUL(fp16, pf_u16, dot_16_bit, args.steps, 1)
PF_MATMUL(bf16, pf_u16, dot_16_bit, args.steps, 0)
PF_MATMUL(int8, signed char, dot_int8, args.steps)
