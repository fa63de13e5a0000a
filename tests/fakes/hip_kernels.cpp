// The project's .hip files for one family of chips, on the host. The matrix instructions follow the
// layouts in AMD's CDNA manuals, and the registers follow Linux's gc_*_sh_mask.h.
#include "grid.h"

#define PF_DIALECT_HIP

// Simulated units are numbered 0, 1, 2... Here they get places: 2 in an engine, and 4 engines in a die.
static unsigned __builtin_amdgcn_s_getreg(unsigned field) {
    unsigned id = field & 63, first = field >> 6 & 31, size = (field >> 11) + 1, value;
    unsigned unit = sm_of_block;
    unsigned own = unit % 2, engine = unit / 2 % 4, die = unit / 8, other_fields = 0xFF;
    if (PF_GENERATION >= 10 && id == 23)
        value = own << 10 | die << 16 | engine << 18 | 0x31F;
    else if (PF_GENERATION == 9 && id == 4)
        value = (PF_CDNA >= 3 ? own : own + 2 * die) << 8 | engine << 13 | other_fields | 0xFFFF0000;
    else if (PF_CDNA >= 3 && id == 20)
        value = die;
    else
        abort();
    return value >> first & ((1 << size) - 1);
}

#if PF_CDNA
// D = A x B + C on 16 x 16 values. Each of the wave's 64 lanes holds a quarter of a row of A and of a column of B.
template <class Element, class Sum, Sum (*value)(Element), class Factor, class Sums>
static Sums mfma(Factor a, Factor b, Sums sums) {
    enum { terms = sizeof(Factor) / sizeof(Element) };
    static Sum left[2][1024][terms], right[2][1024][terms];
    static bool turns[1024];
    bool turn = turns[threadIdx.x] ^= 1;  // two copies, so that one barrier is enough
    Element mine[2][terms];
    memcpy(mine[0], &a, sizeof a), memcpy(mine[1], &b, sizeof b);
    for (int i = 0; i < terms; i++) left[turn][threadIdx.x][i] = value(mine[0][i]), right[turn][threadIdx.x][i] = value(mine[1][i]);
    __syncthreads();
    unsigned wave = threadIdx.x / 64 * 64, lane = threadIdx.x % 64, column = lane % 16;
    for (unsigned r = 0; r < 4; r++)
        for (unsigned quarter = 0; quarter < 4; quarter++)
            for (int i = 0; i < terms; i++)
                sums[r] += left[turn][wave + 16 * quarter + 4 * (lane / 16) + r][i] * right[turn][wave + 16 * quarter + column][i];
    return sums;
}
#define __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, ...) mfma<pf_u16, float, from_fp16>(a, b, c)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, ...) mfma<pf_u16, float, from_bf16>(a, b, c)
#define __builtin_amdgcn_mfma_f32_16x16x8_xf32(a, b, c, ...) mfma<pf_u32, float, from_tf32>(a, b, c)
#define __builtin_amdgcn_mfma_i32_16x16x16i8(a, b, c, ...) mfma<char, int, from_int8>(a, b, c)
#define __builtin_amdgcn_mfma_i32_16x16x32_i8(a, b, c, ...) mfma<char, int, from_int8>(a, b, c)
#endif

#include "../../preflight/backends/amd/standard.hip"
#include "../../preflight/backends/amd/quick.hip"

static const std::map<string, Runner> RUNNERS = {
    SHARED_RUNNERS PLAIN(pf_uniform) PLAIN(pf_normal)
#if PF_CDNA
    MEETING(pf_matmul_fp16) MEETING(pf_matmul_bf16) MEETING(pf_matmul_int8) MEETING(pf_product_fp16) MEETING(pf_product_bf16)
#endif
#ifdef PF_HAS_tf32
    MEETING(pf_matmul_tf32)
#endif
};

extern "C" bool has_kernel(const char *name) { return RUNNERS.count(name); }

extern "C" void run_kernel(const Card &card, const string &name, const pf_args &args, unsigned blocks, unsigned threads,
                           unsigned shared_bytes) {
    run_grid(RUNNERS.at(name), card, name, args, blocks, threads, shared_bytes);
}
