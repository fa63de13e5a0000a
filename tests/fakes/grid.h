// Runs the project's own .cu files on the host. The threads of a block run one after another, as
// fibers where they meet at barriers. What those files do in PTX is done here after the PTX manual.
#pragma once
#include <setjmp.h>
#include <ucontext.h>

#include <cmath>

#include "../../native/args.h"
#include "heap.h"

struct Index {
    unsigned x;
};
static Index threadIdx, blockIdx, blockDim, gridDim;
static unsigned sm_of_block;

#define PF_DIALECT_CUH
#define PF_INLINE static inline
#define PF_KERNEL(name) static void name(const pf_args args)
#define PF_GLOBAL
#define PF_AT(type, field) ((type *)args.field)
#define PF_THREAD ((pf_u64)blockIdx.x * blockDim.x + threadIdx.x)
#define PF_THREADS ((pf_u64)gridDim.x * blockDim.x)
#define PF_BLOCK_KERNEL PF_KERNEL
#define PF_BLOCK blockIdx.x
#define PF_LANE threadIdx.x
#define PF_LOCAL
#define PF_BARRIER __syncthreads
#define PF_ATOMIC_ADD atomicAdd
static pf_u64 *scratch;  // as much as the launch asked for, and then a fence
static unsigned readings_of_sm, sm_after_move;
static unsigned pf_unit() { return threadIdx.x == 0 && readings_of_sm++ ? sm_after_move : sm_of_block; }

// The same work lies between any two readings of these clocks.
static pf_u64 nanoseconds, cycles, pace_nanoseconds, pace_cycles;
static pf_u64 pf_nanoseconds() { return nanoseconds += pace_nanoseconds; }
static pf_u64 clock64() { return cycles += pace_cycles; }

// ucontext only starts a fiber: its switches cost a system call each.
struct Fiber {
    jmp_buf place;
    bool is_done;
};
static Fiber fibers[1024];
static jmp_buf scheduler;
static void (*fiber_kernel)(pf_args);
static pf_args fiber_args;

__attribute__((noinline)) static void __syncthreads() {
    if (!_setjmp(fibers[threadIdx.x].place)) _longjmp(scheduler, 1);
}

static void fiber_main() {
    for (;; fibers[threadIdx.x].is_done = true) __syncthreads(), fiber_kernel(fiber_args);
}

__attribute__((noinline)) static void resume(unsigned thread) {
    static ucontext_t start;
    static bool exists[1024];
    threadIdx.x = thread;
    if (_setjmp(scheduler)) return;
    if (exists[thread]) _longjmp(fibers[thread].place, 1);
    exists[thread] = true;
    getcontext(&start);
    start.uc_stack = {malloc(1 << 16), 0, 1 << 16};
    makecontext(&start, fiber_main, 0);
    setcontext(&start);
}

// Every other block runs backwards, which exposes a missing barrier.
static void run_fibers(void (*kernel)(pf_args), const pf_args &args) {
    fiber_kernel = kernel, fiber_args = args;
    for (unsigned i = 0; i < blockDim.x; i++) fibers[i].is_done = false;
    while (!fibers[0].is_done)
        for (unsigned i = 0; i < blockDim.x; i++) resume(blockIdx.x % 2 ? blockDim.x - 1 - i : i);
}

static unsigned __shfl_xor_sync(unsigned, unsigned value, unsigned mask) {
    static unsigned offered[1024];
    offered[threadIdx.x] = value;
    __syncthreads();
    value = offered[threadIdx.x ^ mask % 32];
    __syncthreads();
    return value;
}

static void atomicAdd(unsigned *counter, unsigned value) { *counter += value; }

// A fragment's layout is the chip's own affair. Here a thread holds eight neighbours of a row.
#define PF_WMMA_CUH
template <class Element, int k, class Sum, Sum (*value)(Element)>
struct Wmma {
    using element = Element;
    enum { depth = k };
    struct Tile {
        const Element *start;
        pf_u32 stride;
    };
    static void load_a(pf_u32 (&to)[8], const Element *from, pf_u32 stride) {
        if ((size_t)from % 16 || stride * sizeof(Element) % 16) abort();
        Tile tile{from, stride};
        memcpy(to, &tile, sizeof tile);
    }
    static void load_shared_a(pf_u32 (&to)[8], const Element *from, pf_u32 stride) {
        size_t offset = (const char *)from - (const char *)scratch;
        if (offset >= 48 << 10 || offset % 32 || stride * sizeof(Element) % 32) abort();
        load_a(to, from, stride);
    }
    static constexpr auto load_b = load_a, load_shared_b = load_shared_a;
    static void add(pf_u32 (&c)[8], const pf_u32 (&left)[8], const pf_u32 (&right)[8]) {
        Tile of_a, of_b;
        memcpy(&of_a, left, sizeof of_a), memcpy(&of_b, right, sizeof of_b);
        pf_u32 stride = of_b.stride;
        const Element *a = of_a.start + threadIdx.x % 32 / 2 * of_a.stride, *b = of_b.start + threadIdx.x % 2 * 8 * stride;
        Sum sums[8];
        memcpy(sums, c, sizeof sums);
        for (int column = 0; column < 8; column++)
            for (int i = 0; i < k; i++) sums[column] += value(a[i]) * value(b[column * stride + i]);
        memcpy(c, sums, sizeof sums);
    }
    static void store(pf_u32 *out, const pf_u32 (&c)[8], pf_u32 stride) {
        if ((size_t)out % 32 || stride % 4) abort();
        memcpy(out + threadIdx.x % 32 / 2 * stride + threadIdx.x % 2 * 8, c, sizeof c);
    }
};
inline float from_tf32(pf_u32 bits) { return __builtin_bit_cast(float, bits & 0xFFFFE000); }
inline float from_bf16(pf_u16 bits) { return from_tf32(bits << 16); }
inline float from_fp16(pf_u16 bits) { return __builtin_bit_cast(half, bits); }
inline int from_int8(char bits) { return (signed char)bits; }
using pf_wmma_fp16 = Wmma<pf_u16, 16, float, from_fp16>;
using pf_wmma_bf16 = Wmma<pf_u16, 16, float, from_bf16>;
using pf_wmma_tf32 = Wmma<pf_u32, 8, float, from_tf32>;
using pf_wmma_int8 = Wmma<char, 16, int, from_int8>;

#include "../../native/cuda/walking.cu"
#include "../../native/cuda/kernels.cu"
#define PF_CHIP 50
#include "../../native/cuda/products.cu"
#include "../../native/cuda/units.cu"
#undef PF_CHIP
#define PF_CHIP 53
#include "../../native/cuda/units.cu"
#undef PF_CHIP
#define PF_CHIP 70
#include "../../native/cuda/products.cu"
#include "../../native/cuda/units.cu"
#undef PF_CHIP
#define PF_CHIP 72
#include "../../native/cuda/units.cu"
#undef PF_CHIP
#define PF_CHIP 80
#include "../../native/cuda/products.cu"
#include "../../native/cuda/units.cu"
#undef PF_CHIP

using Runner = void (*)(const pf_args &);  // of one block

template <void (*kernel)(pf_args)>
__attribute__((flatten)) void in_turn(const pf_args &args) {
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++) kernel(args);
}

#define PLAIN(name, ...) {#name, in_turn<name>},
#define MEETING(name) {#name, [](const pf_args &args) { run_fibers(name, args); }},
static const std::map<string, Runner> RUNNERS = {
    PLAIN(pf_sweep) PF_TENSOR_KERNELS(PLAIN)
    PLAIN(pf_chain_int32) PLAIN(pf_chain_int64) PLAIN(pf_chain_fp16) PLAIN(pf_chain_fp32) PLAIN(pf_chain_fp64)
    PLAIN(pf_chain_bf16) PLAIN(pf_chain_fp32_range) PLAIN(pf_chain_fp64_range) PLAIN(pf_chain_conversions)
    PLAIN(pf_chain_registers) PLAIN(pf_pace) PLAIN(pf_compare)
    PLAIN(pf_product_fp32) MEETING(pf_product_tf32) MEETING(pf_product_bf16) MEETING(pf_product_fp16)
    PLAIN(pf_chain_special) MEETING(pf_chain_shared) MEETING(pf_chain_shuffles) MEETING(pf_chain_atomics)
    PLAIN(pf_matmul_fp16) PLAIN(pf_matmul_bf16) PLAIN(pf_matmul_tf32) PLAIN(pf_matmul_int8)};

// `sms_reached` confines blocks to some SMs, as MPS can. `bad_sm` flips a bit in what that SM, or
// with -1 every SM, computes in the kernel `bad_kernel`. `idle_kernel` does nothing at all.
// `slow_sm` runs at 80% of the others' clock, and blocks on `moves_sm` end on the next SM.
// `sm_mhz` is that clock. With `bad_after_repeats`, the bad SM is wrong only in work that is repeated so often.
static void run_grid(const Card &card, const string &kernel, pf_args args, unsigned blocks, unsigned threads,
                     unsigned shared_bytes) {
    static unsigned launches;
    Runner run = RUNNERS.at(kernel);
    unsigned sms = card.number("sms_reached", card.number("sms", 132)), turn = launches++;
    int bad = card.text("bad_kernel") == kernel ? card.number("bad_sm") : -2;
    if (args.repeats < card.number("bad_after_repeats")) bad = -2;
    args.repeats = std::min<unsigned>(args.repeats, 2);  // further ones would only take time here
    pace_cycles = 150 * card.number("sm_mhz", card.number("max_mhz", 1980));
    size_t block_bytes = kernel.find("matmul") == string::npos ? 8 * threads : 4 * 64 * 16;
    int slow = card.number("slow_sm", -1), moves = card.number("moves_sm", -1);
    static Heap shared_memory;
    scratch = (pf_u64 *)(shared_bytes ? shared_memory.allocate(shared_bytes) : nullptr);
    gridDim.x = blocks, blockDim.x = threads;
    for (blockIdx.x = card.text("idle_kernel") == kernel ? blocks : 0; blockIdx.x < blocks; blockIdx.x++) {
        sm_of_block = (blockIdx.x + turn) % sms;
        readings_of_sm = 0, sm_after_move = sm_of_block + (moves == (int)sm_of_block);
        pace_nanoseconds = slow == (int)sm_of_block ? 187500 : 150000;
        run(args);
        if (bad == -1 || bad == (int)sm_of_block) ((char *)args.out)[blockIdx.x * block_bytes + 100] ^= 1;
    }
    shared_memory.release(scratch);
}
