/* float16 conversion, rounding to nearest even, by instruction where there is one. */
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

/* The sum must be exact in float32, as it is in the chains. Otherwise it is rounded twice. */
PF_INLINE pf_u16 pf_half_fma(pf_u16 a, pf_u16 b, pf_u16 c) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 530
    asm("fma.rn.f16 %0, %1, %2, %0;" : "+h"(c) : "h"(a), "h"(b));
    return c;
#else
    return pf_to_half(pf_from_half(a) * pf_from_half(b) + pf_from_half(c));
#endif
}
