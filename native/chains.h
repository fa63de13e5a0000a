/* Known-answer chains. checks/support/chains.py computes the answers on the host.
 *
 * Each step does exact arithmetic on fresh operands, and folds every bit of the result into the
 * lane's state. A fold is one-to-one in both, so a wrong result can neither round away nor be lost.
 */
#pragma once
#include "half.h"

enum { PF_LANES = 128, PF_SHARED_STEPS = 32, PF_MATRIX_ROWS = 64, PF_MATRIX_COLUMNS = 16 };

/* A unit's result when its repeats differ. It is NaN as a float, and too large as a sum. */
enum { PF_UNSTEADY = 0x7FFFFFFF };

typedef enum { PF_INT32, PF_INT64, PF_FP16, PF_FP32, PF_FP64, PF_SPECIAL } pf_kind;

typedef struct {
    pf_u64 seed, spoiled_at, spoiled_bits;
} pf_chain;

typedef union {
    pf_u64 bits;
    double value;
} pf_double_bits;

#ifdef __CUDA_ARCH__
#define PF_SPECIALS(x) {__fdividef(1, x), rsqrtf(x), __expf(x), __logf(x), __sinf(x)}
#else
#define PF_SPECIALS(x) {1 / x, 1 / sqrtf(x), expf(x), logf(x), sinf(x)}
#endif

PF_INLINE pf_chain pf_begin(const pf_args args, pf_u32 unit, pf_u32 repeat) {
    pf_chain chain = {args.seed + repeat * args.zero, args.spoiled_at,
                      unit == args.spoiled_unit ? args.spoiled_bits : 0};
    return chain;
}

PF_INLINE pf_u64 pf_mix(pf_u64 x) {
    x *= 0x9E3779B97F4A7C15ul;
    return x ^ x >> 32;
}

/* An index is step * PF_LANES + lane. */
PF_INLINE pf_u64 pf_operand(pf_chain chain, pf_u32 index) { return pf_mix(pf_mix(chain.seed + index)); }

PF_INLINE pf_u64 pf_fold(pf_chain chain, pf_u64 state, pf_u32 index, pf_u64 result) {
    return pf_mix(state ^ result ^ (index == chain.spoiled_at ? chain.spoiled_bits : 0));
}

PF_INLINE pf_u32 pf_bits32(float value) {
    pf_float_bits both;
    both.value = value;
    return both.bits;
}

PF_INLINE pf_u64 pf_bits64(double value) {
    pf_double_bits both;
    both.value = value;
    return both.bits;
}

PF_INLINE float pf_float(pf_u32 bits) {
    pf_float_bits both = {bits};
    return both.value;
}

PF_INLINE double pf_double(pf_u64 bits) {
    pf_double_bits both = {bits};
    return both.value;
}

/* A float in [1, 2), and one of either sign from 1/8 to 32, as bits. `m` bits are the mantissa. */
#define PF_NEAR_ONE(r, m, bias) ((r) >> (64 - m) | (pf_u64)(bias) << m)
#define PF_ANY_SIZE(r, m, bias, width) (PF_NEAR_ONE(r, m, bias - 3 + ((r) & 7)) | ((r) >> 3 & 1) << (width - 1))

/* The approximate functions have no exact answer. The low half of the state sums them for the
 * host to check, and the high half folds their bits for the units to agree on. */
PF_INLINE pf_u64 pf_special_step(pf_u64 state, float x) {
    float results[] = PF_SPECIALS(x), sum = pf_float((pf_u32)state);
    pf_u32 digest = state >> 32;
    for (int i = 0; i < 5; i++) {
        sum += results[i];
        digest = (digest ^ pf_bits32(results[i])) * 0x9E3779B9u;
        digest ^= digest >> 16;
    }
    return (pf_u64)digest << 32 | pf_bits32(sum);
}

/* For floats: a product, its rounding error by a fused multiply-add, and a sum. */
PF_INLINE pf_u64 pf_step(pf_kind kind, pf_chain chain, pf_u64 state, pf_u32 index) {
    pf_u64 r = pf_operand(chain, index), s = pf_mix(r), first = 0, second = 0, third = 0;
    if (kind == PF_SPECIAL) {
        return pf_special_step(state, pf_float(PF_NEAR_ONE(r, 23, 127)));
    } else if (kind == PF_INT32) {
        pf_u32 a = (pf_u32)r, b = (pf_u32)s;
        first = a * b, second = (pf_u64)a * b >> 32, third = (a + b) ^ a >> (b & 31);
    } else if (kind == PF_INT64) {
        first = r * s, second = r - s, third = (r + s) ^ r >> (s & 63);
    } else if (kind == PF_FP16) {
        pf_u16 a = PF_NEAR_ONE(r, 10, 15), b = PF_NEAR_ONE(s, 10, 15), c = PF_ANY_SIZE(s, 10, 15, 16);
        pf_u16 product = pf_half_fma(a, b, 0);
        first = product, second = pf_half_fma(a, b, product ^ 0x8000), third = pf_half_fma(a, 0x3C00, c);
    } else if (kind == PF_FP32) {
        float a = pf_float(PF_NEAR_ONE(r, 23, 127)), b = pf_float(PF_NEAR_ONE(s, 23, 127));
        float c = pf_float(PF_ANY_SIZE(s, 23, 127, 32)), product = a * b;
        first = pf_bits32(product), second = pf_bits32(fmaf(a, b, -product)), third = pf_bits32(a + c);
    } else {
        double a = pf_double(PF_NEAR_ONE(r, 52, 1023)), b = pf_double(PF_NEAR_ONE(s, 52, 1023));
        double c = pf_double(PF_ANY_SIZE(s, 52, 1023, 64)), product = a * b;
        first = pf_bits64(product), second = pf_bits64(fma(a, b, -product)), third = pf_bits64(a + c);
    }
    return pf_mix(pf_mix(pf_fold(chain, state, index, first) ^ second) ^ third);
}

/* Shared memory: each round stores its words, inverted in odd rounds, for the opposite lane. */
PF_INLINE pf_u64 pf_shared_word(pf_chain chain, pf_u32 round, pf_u32 slot) {
    return pf_operand(chain, slot) ^ (round % 2 ? ~0ul : 0);
}

PF_INLINE pf_u32 pf_shuffle_mask(pf_u32 step) { return 1 + step % 31; }

/* Atomics: four lanes, one of each warp, add to the same counter. */
PF_INLINE pf_u32 pf_counter(pf_u32 step, pf_u32 lane) { return lane % 32 * 4 + step % 4; }
