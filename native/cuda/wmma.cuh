// One warp's 16 x 16 tile on the matrix units. These instructions load and store whole
// fragments, so nothing here depends on a chip's own layout of them.
#ifndef PF_WMMA_CUH
#define PF_WMMA_CUH

#define PF_C "{%0, %1, %2, %3, %4, %5, %6, %7}"
#define PF_2(r) "{" #r "0, " #r "1}"
#define PF_4(r) "{" #r "0, " #r "1, " #r "2, " #r "3}"
#define PF_8(r) "{" #r "0, " #r "1, " #r "2, " #r "3, " #r "4, " #r "5, " #r "6, " #r "7}"
#define PF_EIGHT(kind, c) \
    kind(c[0]), kind(c[1]), kind(c[2]), kind(c[3]), kind(c[4]), kind(c[5]), kind(c[6]), kind(c[7])

// `add` adds a row-major tile of A times a column-major one of B. Strides count elements.
#define PF_WMMA(name, Element, k, in, types, sum, REGISTERS)                                   \
    struct name {                                                                              \
        typedef Element element;                                                               \
        enum { depth = k };                                                                    \
        PF_INLINE void add(pf_u32 (&c)[8], const Element *a, const Element *b, pf_u32 stride) { \
            asm volatile("{ .reg .b32 a<8>, b<8>;\n"                                           \
                         "wmma.load.a.sync.aligned.row.m16n16k" #k in " " REGISTERS(a) ", [%8], %10;\n" \
                         "wmma.load.b.sync.aligned.col.m16n16k" #k in " " REGISTERS(b) ", [%9], %10;\n" \
                         "wmma.mma.sync.aligned.row.col.m16n16k" #k types " " PF_C ", "        \
                         REGISTERS(a) ", " REGISTERS(b) ", " PF_C "; }"                        \
                         : PF_EIGHT("+r", c) : "l"(a), "l"(b), "r"(stride) : "memory");        \
        }                                                                                      \
        PF_INLINE void store(pf_u32 *out, const pf_u32 (&c)[8]) {                              \
            asm volatile("wmma.store.d.sync.aligned.row.m16n16k" #k sum " [%8], " PF_C ", 16;" \
                         : : PF_EIGHT("r", c), "l"(out) : "memory");                           \
        }                                                                                      \
    }

PF_WMMA(pf_wmma_fp16, pf_u16, 16, ".f16", ".f32.f32", ".f32", PF_8);
PF_WMMA(pf_wmma_bf16, pf_u16, 16, ".bf16", ".f32.bf16.bf16.f32", ".f32", PF_4);
PF_WMMA(pf_wmma_tf32, pf_u32, 8, ".tf32", ".f32.tf32.tf32.f32", ".f32", PF_4);
PF_WMMA(pf_wmma_int8, char, 16, ".s8", ".s32.s8.s8.s32", ".s32", PF_2);

#endif
