/* OpenCL's spelling of what the shared kernels use. An address is an offset into its buffer. */
#define PF_INLINE static inline __attribute__((always_inline))
#define PF_GLOBAL __global
#define PF_BUFFERS __global char *out_buffer, __global char *a_buffer, __global char *b_buffer
#define PF_KERNEL(name) __kernel void name(PF_BUFFERS, const pf_args args)
#define PF_AT(type, field) ((__global type *)(field##_buffer + args.field))
#define PF_THREAD get_global_id(0)
#define PF_THREADS get_global_size(0)

#define PF_BLOCK_KERNEL(name) \
    __kernel void name(PF_BUFFERS, const pf_args args, __global char *units_buffer, __local pf_u64 *scratch)
#define PF_BLOCK get_group_id(0)
#define PF_LANE get_local_id(0)
#define PF_LOCAL __local
#define PF_BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define PF_ATOMIC_ADD atomic_add
#define pf_unit() ((pf_u32)get_group_id(0)) /* OpenCL does not say where a work-group runs */

#define cosf cos
#define expf exp
#define fabsf fabs
#define fmaf fma
#define logf log
#define sinf sin
#define sqrtf sqrt
#define tanhf tanh
