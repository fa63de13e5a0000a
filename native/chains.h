/* Known-answer chains. checks/support/arithmetic.py computes the answers on the host.
 *
 * Each step does exact arithmetic on fresh operands, and folds every bit of the result into the
 * lane's state. A fold is one-to-one in both, so a wrong result can neither round away nor be lost.
 */
#pragma once
#include "half.h"

enum { PF_LANES = 128, PF_MATRIX_ROWS = 64, PF_MATRIX_COLUMNS = 16 };
enum { PF_RANGE_ROUNDS = 16, PF_REGISTERS = 224, PF_REGISTER_ROUNDS = 16 };

/* A unit's result when its repeats differ. It is NaN as a float, and too large as a sum. */
enum { PF_UNSTEADY = 0x7FFFFFFF };

typedef enum {
    PF_INT32, PF_INT64, PF_FP16, PF_BF16, PF_FP32, PF_FP64,
    PF_FP32_RANGE, PF_FP64_RANGE, PF_CONVERSIONS, PF_SPECIAL
} pf_kind;

typedef struct {
    pf_u64 seed, spoiled_at, spoiled_bits;
} pf_chain;

#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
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

#ifndef PF_NO_DOUBLE
typedef union {
    pf_u64 bits;
    double value;
} pf_double_bits;

PF_INLINE pf_u64 pf_bits64(double value) {
    pf_double_bits both;
    both.value = value;
    return both.bits;
}

PF_INLINE double pf_double(pf_u64 bits) {
    pf_double_bits both = {bits};
    return both.value;
}
#endif

/* A float in [1, 2), and one of either sign from 1/8 to 32, as bits. `m` bits are the mantissa. */
#define PF_NEAR_ONE(r, m, bias) ((r) >> (64 - m) | (pf_u64)(bias) << m)
#define PF_ANY_SIZE(r, m, bias, width) (PF_NEAR_ONE(r, m, bias - 3 + ((r) & 7)) | ((r) >> 3 & 1) << (width - 1))

/* Two floats of 16 bits in one word. */
#define PF_TURNED(r) ((r) << 16 | (r) >> 48)
#define PF_TWO_NEAR_ONE(r, m, bias) (pf_u32)(PF_NEAR_ONE(r, m, bias) | (PF_NEAR_ONE(PF_TURNED(r), m, bias)) << 16)
#define PF_TWO_ANY_SIZE(r, m, bias) (pf_u32)(PF_ANY_SIZE(r, m, bias, 16) | PF_ANY_SIZE(PF_TURNED(r), m, bias, 16) << 16)
#define PF_PACKED(fma, m, bias)                                                                     \
    pf_u32 a = PF_TWO_NEAR_ONE(r, m, bias), b = PF_TWO_NEAR_ONE(s, m, bias), product = fma(a, b, 0); \
    first = product, second = fma(a, b, product ^ 0x80008000);                                      \
    third = fma(a, 0x10001u * (bias << m), PF_TWO_ANY_SIZE(s, m, bias))

/* A running product and a running sum from any start, subnormals and infinities included. */
#define PF_RANGE(Float, Bits, m, bias, width, from_bits, to_bits)                                   \
    Bits sign = (Bits)1 << (width - 1), infinity = sign - ((Bits)1 << m), start = (Bits)r, digest = 0; \
    Bits varied = sign | (((Bits)8 << m) - 1);                                                      \
    start = (start & infinity) == infinity ? start & (sign | infinity) : start; /* no NaN */        \
    Float product = from_bits(start), sum = product, factor = from_bits(PF_ANY_SIZE(s, m, bias, width)); \
    Float term = from_bits((start ^ ((Bits)s & varied)) & ~((Bits)1 << m)); /* finite, near the start */ \
    for (int round = 0; round < PF_RANGE_ROUNDS; round++) {                                         \
        product *= factor, sum += term;                                                             \
        digest += to_bits(product) + to_bits(sum);                                                  \
    }                                                                                               \
    Float zero_or_nan = product * 0;                                                                \
    first = (Bits)(digest + (zero_or_nan != zero_or_nan)), second = to_bits(product), third = to_bits(sum)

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
        PF_PACKED(pf_fp16_fma, 10, 15);
    } else if (kind == PF_BF16) {
        PF_PACKED(pf_bf16_fma, 7, 127);
    } else if (kind == PF_CONVERSIONS) {
        pf_u32 sign = (pf_u32)r & 0x80000000u;
        first = pf_to_half(pf_float(sign | PF_NEAR_ONE(r, 23, 100 + (r & 63))));
        second = (pf_u64)pf_bits32(pf_from_half((pf_u16)(s & 0xFBFF))) << 32 | pf_bits32((float)(int)s);
        third = (pf_u32)(int)pf_float(sign | PF_NEAR_ONE(s, 23, 127 + 2 * (r >> 8 & 15)));
    } else if (kind == PF_FP32_RANGE) {
        PF_RANGE(float, pf_u32, 23, 127, 32, pf_float, pf_bits32);
    } else if (kind == PF_FP32) {
        float a = pf_float(PF_NEAR_ONE(r, 23, 127)), b = pf_float(PF_NEAR_ONE(s, 23, 127));
        float c = pf_float(PF_ANY_SIZE(s, 23, 127, 32)), product = a * b;
        first = pf_bits32(product), second = pf_bits32(fmaf(a, b, -product)), third = pf_bits32(a + c);
#ifndef PF_NO_DOUBLE
    } else if (kind == PF_FP64_RANGE) {
        PF_RANGE(double, pf_u64, 52, 1023, 64, pf_double, pf_bits64);
        first += pf_bits64((float)factor);
    } else {
        double a = pf_double(PF_NEAR_ONE(r, 52, 1023)), b = pf_double(PF_NEAR_ONE(s, 52, 1023));
        double c = pf_double(PF_ANY_SIZE(s, 52, 1023, 64)), product = a * b;
        first = pf_bits64(product), second = pf_bits64(fma(a, b, -product)), third = pf_bits64(a + c);
#endif
    }
    return pf_mix(pf_mix(pf_fold(chain, state, index, first) ^ second) ^ third);
}

/* Shared memory takes half of the steps to store and read every word, for the opposite lane, and
 * the other half for their inverses. */
PF_INLINE pf_u64 pf_shared_word(pf_chain chain, pf_u32 round, pf_u32 slot) {
    return pf_operand(chain, slot) ^ (round % 2 ? ~0ul : 0);
}

PF_INLINE pf_u32 pf_shuffle_mask(pf_u32 step) { return 1 + step % 31; }

/* Atomics: four lanes, one of each warp, add to the same counter. */
PF_INLINE pf_u32 pf_counter(pf_u32 step, pf_u32 lane) { return lane % 32 * 4 + step % 4; }
