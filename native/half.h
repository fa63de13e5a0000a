/* Floats of 16 bits, rounding to nearest even, by instruction where there is one. */
#pragma once
#include "dialect.h"

typedef union {
    pf_u32 bits;
    float value;
} pf_float_bits;

#if defined(__CUDA_ARCH__)

PF_INLINE float pf_from_half(pf_u16 bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

PF_INLINE pf_u16 pf_to_half(float value) {
    pf_u16 bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

#elif defined(__HIP_DEVICE_COMPILE__)

PF_INLINE float pf_from_half(pf_u16 bits) { return __builtin_bit_cast(_Float16, bits); }
PF_INLINE pf_u16 pf_to_half(float value) { return __builtin_bit_cast(pf_u16, (_Float16)value); }

#elif defined(__F16C__) && !defined(__OPENCL_VERSION__)
#include <immintrin.h>

PF_INLINE float pf_from_half(pf_u16 bits) { return _cvtsh_ss(bits); }
PF_INLINE pf_u16 pf_to_half(float value) { return _cvtss_sh(value, _MM_FROUND_TO_NEAREST_INT); }

#else

PF_INLINE float pf_from_half(pf_u16 bits) {
    pf_float_bits wide = {(pf_u32)(bits & 0x7FFF) << 13};
    wide.value *= 5.192296858534828e33f; /* 2^112, the difference of the exponent biases */
    wide.bits |= (bits & 0x7C00) == 0x7C00 ? 0x7F800000u : 0;
    wide.bits |= (pf_u32)(bits & 0x8000) << 16;
    return wide.value;
}

PF_INLINE pf_u16 pf_to_half(float value) {
    pf_float_bits wide, tiny;
    wide.value = value;
    pf_u32 size = wide.bits & 0x7FFFFFFF;
    /* Adding 0.5 rounds to a multiple of 2^-24, the spacing of float16 subnormals. */
    tiny.value = fabsf(value) + 0.5f;
    pf_u32 narrow = (size - (112u << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
    narrow = size < 113u << 23 ? tiny.bits & 0x7FF : narrow;
    narrow = size >= 143u << 23 ? 0x7C00 : narrow;
    narrow = size > 0x7F800000 ? 0x7E00 : narrow;
    return (pf_u16)(narrow | (wide.bits >> 16 & 0x8000));
}

#endif

PF_INLINE pf_u32 pf_bits32(float value) {
    pf_float_bits both;
    both.value = value;
    return both.bits;
}

PF_INLINE float pf_float(pf_u32 bits) {
    pf_float_bits both = {bits};
    return both.value;
}

/* These two compute a * b + c in both halves of a word. Where there is no instruction for it, the
 * sum must be exact in float32, as it is in the chains. Otherwise it is rounded twice. */
PF_INLINE pf_u32 pf_fp16_fma(pf_u32 a, pf_u32 b, pf_u32 c) {
    pf_u32 both = 0;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 530
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(both) : "r"(a), "r"(b), "r"(c));
#elif defined(__HIP_DEVICE_COMPILE__)
    typedef _Float16 pair __attribute__((vector_size(4)));
    pair x = __builtin_bit_cast(pair, a), y = __builtin_bit_cast(pair, b), z = __builtin_bit_cast(pair, c);
    both = __builtin_bit_cast(pf_u32, __builtin_elementwise_fma(x, y, z));
#else
    for (int at = 0; at < 32; at += 16) {
        float sum = pf_from_half((pf_u16)(a >> at)) * pf_from_half((pf_u16)(b >> at)) + pf_from_half((pf_u16)(c >> at));
        both |= (pf_u32)pf_to_half(sum) << at;
    }
#endif
    return both;
}

PF_INLINE pf_u32 pf_bf16_fma(pf_u32 a, pf_u32 b, pf_u32 c) {
    pf_u32 both = 0;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(both) : "r"(a), "r"(b), "r"(c));
#else
    for (int at = 0; at < 32; at += 16) {
        pf_u32 sum = pf_bits32(pf_float(a >> at << 16) * pf_float(b >> at << 16) + pf_float(c >> at << 16));
        both |= (sum + 0x7FFF + (sum >> 16 & 1)) >> 16 << at;
    }
#endif
    return both;
}
