// One warp's 16 x 16 tile on the matrix units. These instructions load and store whole
// fragments, so nothing here depends on a chip's own layout of them.
#ifndef PF_WMMA_CUH
#define PF_WMMA_CUH

// Every fragment is passed as eight registers. A type that needs fewer names only the first.
#define PF_C "{%0, %1, %2, %3, %4, %5, %6, %7}"
#define PF_LOADED_2 "{%0, %1}"
#define PF_LOADED_4 "{%0, %1, %2, %3}"
#define PF_LOADED_8 PF_C
#define PF_FACTORS_2 "{%8, %9}, {%16, %17}"
#define PF_FACTORS_4 "{%8, %9, %10, %11}, {%16, %17, %18, %19}"
#define PF_FACTORS_8 "{%8, %9, %10, %11, %12, %13, %14, %15}, {%16, %17, %18, %19, %20, %21, %22, %23}"
#define PF_EIGHT(kind, c) \
    kind(c[0]), kind(c[1]), kind(c[2]), kind(c[3]), kind(c[4]), kind(c[5]), kind(c[6]), kind(c[7])

#define PF_LOAD(name, instruction, Element, registers)                                 \
    PF_INLINE void name(pf_u32 (&to)[8], const Element *from, pf_u32 stride) {         \
        asm volatile(instruction " " PF_LOADED_##registers ", [%8], %9;"               \
                     : PF_EIGHT("=r", to) : "l"(from), "r"(stride) : "memory");        \
    }

#define PF_LOAD_SHARED(name, instruction, Element, registers)                          \
    PF_INLINE void name(pf_u32 (&to)[8], const Element *from, pf_u32 stride) {         \
        asm volatile(instruction " " PF_LOADED_##registers ", [%8], %9;"               \
                     : PF_EIGHT("=r", to)                                              \
                     : "l"(__cvta_generic_to_shared(from)), "r"(stride) : "memory");   \
    }

// `add` adds a row-major tile of A times a column-major one of B. Strides count elements.
#define PF_WMMA(name, Element, k, in, types, sum, registers)                                       \
    struct name {                                                                                  \
        typedef Element element;                                                                   \
        enum { depth = k, rows = 16 };                                                             \
        PF_LOAD(load_a, "wmma.load.a.sync.aligned.row.m16n16k" #k in, Element, registers)          \
        PF_LOAD(load_b, "wmma.load.b.sync.aligned.col.m16n16k" #k in, Element, registers)          \
        PF_LOAD_SHARED(load_shared_a, "wmma.load.a.sync.aligned.row.m16n16k" #k ".shared" in,      \
                       Element, registers)                                                         \
        PF_LOAD_SHARED(load_shared_b, "wmma.load.b.sync.aligned.col.m16n16k" #k ".shared" in,      \
                       Element, registers)                                                         \
        PF_INLINE void add(pf_u32 (&c)[8], const pf_u32 (&a)[8], const pf_u32 (&b)[8]) {           \
            asm volatile("wmma.mma.sync.aligned.row.col.m16n16k" #k types " " PF_C ", "            \
                         PF_FACTORS_##registers ", " PF_C ";"                                      \
                         : PF_EIGHT("+r", c) : PF_EIGHT("r", a), PF_EIGHT("r", b));                \
        }                                                                                          \
        PF_INLINE void store(pf_u32 *out, const pf_u32 (&c)[8], pf_u32 stride) {                   \
            asm volatile("wmma.store.d.sync.aligned.row.m16n16k" #k sum " [%8], " PF_C ", %9;"     \
                         : : PF_EIGHT("r", c), "l"(out), "r"(stride) : "memory");                  \
        }                                                                                          \
    }

PF_WMMA(pf_wmma_fp16, pf_u16, 16, ".f16", ".f32.f32", ".f32", 8);
PF_WMMA(pf_wmma_bf16, pf_u16, 16, ".bf16", ".f32.bf16.bf16.f32", ".f32", 4);
PF_WMMA(pf_wmma_tf32, pf_u32, 8, ".tf32", ".f32.tf32.tf32.f32", ".f32", 4);
PF_WMMA(pf_wmma_int8, char, 16, ".s8", ".s32.s8.s8.s32", ".s32", 2);

#endif
