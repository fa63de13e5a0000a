// Runs the project's own kernels on the host. The threads of a block run one after another, as
// fibers where they meet at barriers.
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
#define PF_SHUFFLE_XOR shuffle_xor
static pf_u64 *scratch;  // as much as the launch asked for, and then a fence
static unsigned readings_of_sm, sm_after_move;
static unsigned current_sm() { return threadIdx.x == 0 && readings_of_sm++ ? sm_after_move : sm_of_block; }

static pf_u64 pace_nanoseconds, pace_cycles;  // of the timed work on this SM

// ucontext only starts a fiber: its switches cost a system call each.
struct Fiber {
    jmp_buf place;
    bool exists, is_done;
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
    threadIdx.x = thread;
    if (_setjmp(scheduler)) return;
    if (fibers[thread].exists) _longjmp(fibers[thread].place, 1);
    fibers[thread].exists = true;
    getcontext(&start);
    start.uc_stack = {malloc(1 << 16), 0, 1 << 16};
    makecontext(&start, fiber_main, 0);
    setcontext(&start);
}

// Every other block runs backwards, which exposes a missing barrier.
static void run_fibers(void (*kernel)(pf_args), const pf_args &args) {
    fiber_kernel = kernel, fiber_args = args;
    for (unsigned i = 0; i < blockDim.x; i++) {
        if (!fibers[i].exists) resume(i);  // up to the start of a kernel, where the others wait
        fibers[i].is_done = false;
    }
    while (!fibers[0].is_done)
        for (unsigned i = 0; i < blockDim.x; i++) resume(blockIdx.x % 2 ? blockDim.x - 1 - i : i);
}

static unsigned shuffle_xor(unsigned value, unsigned mask) {
    static unsigned offered[1024];
    offered[threadIdx.x] = value;
    __syncthreads();
    value = offered[threadIdx.x ^ mask % 32];
    __syncthreads();
    return value;
}

static void atomicAdd(unsigned *counter, unsigned value) { *counter += value; }

inline float from_tf32(pf_u32 bits) { return __builtin_bit_cast(float, bits & 0xFFFFE000); }
inline float from_bf16(pf_u16 bits) { return from_tf32(bits << 16); }
inline float from_fp16(pf_u16 bits) { return __builtin_bit_cast(half, bits); }
inline int from_int8(char bits) { return (signed char)bits; }

using Runner = void (*)(const pf_args &);  // of one block

template <void (*kernel)(pf_args)>
__attribute__((flatten)) void in_turn(const pf_args &args) {
    for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++) kernel(args);
}

#define PLAIN(name, ...) {#name, in_turn<name>},
#define MEETING(name) {#name, [](const pf_args &args) { run_fibers(name, args); }},
#define SHARED_RUNNERS                                                                                           \
    PLAIN(pf_sweep) PF_TENSOR_KERNELS(PLAIN) PLAIN(pf_compare) PLAIN(pf_product_fp32)                            \
    PLAIN(pf_chain_int32) PLAIN(pf_chain_int64) PLAIN(pf_chain_fp16) PLAIN(pf_chain_fp32) PLAIN(pf_chain_fp64)   \
    PLAIN(pf_chain_fp32_range) PLAIN(pf_chain_fp64_range) PLAIN(pf_chain_conversions) PLAIN(pf_chain_registers)  \
    PLAIN(pf_chain_special) MEETING(pf_chain_shared) MEETING(pf_chain_shuffles) MEETING(pf_chain_atomics)

// `sms_reached` confines blocks to some SMs, as MPS can. `bad_sm` flips a bit in what that SM, or
// with -1 every SM, computes in the kernel `bad_kernel`. `idle_kernel` does nothing at all.
// `slow_sm` runs at 80% of the others' clock, and blocks on `moves_sm` end on the next SM.
// `sm_mhz` is that clock. With `bad_after_repeats`, the bad SM is wrong only in work that is repeated so often.
static void run_grid(Runner run, const Card &card, const string &kernel, pf_args args, unsigned blocks,
                     unsigned threads, unsigned shared_bytes) {
    static unsigned launches;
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
