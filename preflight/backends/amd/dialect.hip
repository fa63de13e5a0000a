// HIP's definitions of the macros that the shared headers use.
#pragma once
#ifndef PF_DIALECT_HIP
#define PF_DIALECT_HIP

#define PF_INLINE static __device__ __attribute__((always_inline)) inline
// Without this bound, the compiler allows for 1024 threads, and gives each too few registers.
#define PF_KERNEL(name) extern "C" __global__ __launch_bounds__(256) void name(const pf_args args)
#define PF_GLOBAL
#define PF_AT(type, field) ((type *)(__attribute__((address_space(1))) char *)args.field)
#define PF_THREAD ((pf_u64)blockIdx.x * blockDim.x + threadIdx.x)
#define PF_THREADS ((pf_u64)gridDim.x * blockDim.x)

#define PF_BLOCK_KERNEL PF_KERNEL
#define PF_BLOCK blockIdx.x
#define PF_LANE threadIdx.x
#define PF_LOCAL
#define PF_BARRIER __syncthreads
#define PF_ATOMIC_ADD atomicAdd
#define PF_SHUFFLE_XOR __shfl_xor
#define PF_PIN(value) asm volatile("" : "+v"(value))
extern __shared__ __attribute__((aligned(32))) unsigned long scratch[];

#endif

#define PF_WARP 64 // on CDNA. Only the matrix kernels use this, and RDNA does not run them.

// Reads `size` bits of a hardware register, from the bit `first` on.
#define PF_FIELD(id, first, size) __builtin_amdgcn_s_getreg((size - 1) << 11 | first << 6 | id)

// A unit's number in decimal: the die, the shader engine, the array, and two digits for the unit.
// HIP's own __smid() reads a wrong register on RDNA 4. The fields are those in Linux's headers.
PF_INLINE unsigned pf_unit() {
#if PF_GENERATION >= 10
    enum { PF_HW_ID1 = 23 };
    return 1000 * PF_FIELD(PF_HW_ID1, 18, 3) + 100 * PF_FIELD(PF_HW_ID1, 16, 1) + PF_FIELD(PF_HW_ID1, 10, 4);
#else
    enum { PF_HW_ID = 4, PF_XCC_ID = 20 };
    unsigned unit = 1000 * PF_FIELD(PF_HW_ID, 13, 3) + 100 * PF_FIELD(PF_HW_ID, 12, 1) + PF_FIELD(PF_HW_ID, 8, 4);
#if PF_CDNA >= 3
    unit += 10000 * PF_FIELD(PF_XCC_ID, 0, 4);
#endif
    return unit;
#endif
}
