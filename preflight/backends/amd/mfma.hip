// One wave's tile of 32 rows and 16 columns on CDNA's matrix units, as two MFMA instructions.
// Lane L holds a quarter of the terms, number L / 16, of row L % 16 of A and of column L % 16 of B.
// It receives four rows of the result, from 4 * (L / 16) on, in column L % 16.
#pragma once
#include "native/args.h"

typedef _Float16 pf_fp16x4 __attribute__((vector_size(8)));
typedef short pf_bf16x4 __attribute__((vector_size(8)));
typedef float pf_fp32x2 __attribute__((vector_size(8)));
typedef float pf_fp32x4 __attribute__((vector_size(16)));
typedef int pf_int32x4 __attribute__((vector_size(16)));

// A `Factor` is what one lane holds of A or of B. Strides count elements.
template <class Element, class Factor>
struct pf_mfma_tile {
    typedef Element element;
    enum { terms = sizeof(Factor) / sizeof(Element), depth = 4 * terms, rows = 32 };

    PF_INLINE void load(pf_u32 *to, const Element *from, pf_u32 stride) {
        pf_u32 lane = PF_LANE % PF_WARP;
        from += lane % 16 * stride + lane / 16 * terms;
        __builtin_memcpy(to, __builtin_assume_aligned(from, sizeof(Factor)), sizeof(Factor));
    }
    PF_INLINE void load_a(pf_u32 (&to)[8], const Element *from, pf_u32 stride) {
        load(to, from, stride), load(to + 4, from + 16 * stride, stride);
    }
    PF_INLINE void load_b(pf_u32 (&to)[8], const Element *from, pf_u32 stride) { load(to, from, stride); }
    PF_INLINE void load_shared_a(pf_u32 (&to)[8], const Element *from, pf_u32 stride) { load_a(to, from, stride); }
    PF_INLINE void load_shared_b(pf_u32 (&to)[8], const Element *from, pf_u32 stride) { load_b(to, from, stride); }
    PF_INLINE void store(pf_u32 *out, const pf_u32 (&c)[8], pf_u32 stride) {
        pf_u32 lane = PF_LANE % PF_WARP;
#pragma unroll
        for (int i = 0; i < 8; i++) out[(i / 4 * 16 + lane / 16 * 4 + i % 4) * stride + lane % 16] = c[i];
    }
};

#define PF_MFMA(name, Element, Factor, Sums, instruction)                                    \
    struct name : pf_mfma_tile<Element, Factor> {                                            \
        PF_INLINE void add_half(pf_u32 *c, const pf_u32 *a, const pf_u32 *b) {               \
            Factor left, right;                                                              \
            Sums sums;                                                                       \
            __builtin_memcpy(&left, a, sizeof left);                                         \
            __builtin_memcpy(&right, b, sizeof right);                                       \
            __builtin_memcpy(&sums, c, sizeof sums);                                         \
            sums = __builtin_amdgcn_mfma_##instruction(left, right, sums, 0, 0, 0);          \
            __builtin_memcpy(c, &sums, sizeof sums);                                         \
        }                                                                                    \
        PF_INLINE void add(pf_u32 (&c)[8], const pf_u32 (&a)[8], const pf_u32 (&b)[8]) {     \
            add_half(c, a, b), add_half(c + 4, a + 4, b);                                    \
        }                                                                                    \
    }

#ifdef PF_HAS_fp16
PF_MFMA(pf_mfma_fp16, pf_u16, pf_fp16x4, pf_fp32x4, f32_16x16x16f16);
#endif
#ifdef PF_HAS_bf16
PF_MFMA(pf_mfma_bf16, pf_u16, pf_bf16x4, pf_fp32x4, f32_16x16x16bf16_1k);
#endif
#ifdef PF_HAS_tf32
PF_MFMA(pf_mfma_tf32, pf_u32, pf_fp32x2, pf_fp32x4, f32_16x16x8_xf32);
#endif
#if defined(PF_HAS_int8) && PF_CDNA >= 3
PF_MFMA(pf_mfma_int8, char, long, pf_int32x4, i32_16x16x32_i8);
#elif defined(PF_HAS_int8)
PF_MFMA(pf_mfma_int8, char, int, pf_int32x4, i32_16x16x16i8);
#endif
