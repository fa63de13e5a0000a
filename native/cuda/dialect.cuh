// CUDA's definitions of the macros that the shared headers use.
#ifndef PF_DIALECT_CUH
#define PF_DIALECT_CUH

#define PF_INLINE static __device__ __forceinline__
#define PF_KERNEL(name) extern "C" __global__ void name(const pf_args args)
#define PF_GLOBAL
#define PF_AT(type, field) ((type *)__cvta_global_to_generic(args.field))
#define PF_THREAD ((pf_u64)blockIdx.x * blockDim.x + threadIdx.x)
#define PF_THREADS ((pf_u64)gridDim.x * blockDim.x)

#define PF_BLOCK_KERNEL PF_KERNEL
#define PF_BLOCK blockIdx.x
#define PF_LANE threadIdx.x
#define PF_LOCAL
#define PF_BARRIER __syncthreads
#define PF_ATOMIC_ADD atomicAdd
#define PF_WARP 32
#define PF_SHUFFLE_XOR(value, mask) __shfl_xor_sync(~0u, value, mask)
extern __shared__ __align__(32) unsigned long scratch[]; // `wmma` needs this alignment

PF_INLINE unsigned long pf_nanoseconds() {
    unsigned long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now) : : "memory");
    return now;
}

PF_INLINE unsigned pf_unit() {
    unsigned sm;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
    return sm;
}

#endif
