/* OpenCL's spelling of what the shared kernels use. An address is an offset into its buffer. */
#define PF_INLINE static inline
#define PF_GLOBAL __global
#define PF_KERNEL(name) \
    __kernel void name(__global char *out_buffer, __global char *a_buffer, __global char *b_buffer, const pf_args args)
#define PF_AT(type, field) ((__global type *)(field##_buffer + args.field))
#define PF_THREAD get_global_id(0)
#define PF_THREADS get_global_size(0)
#define cosf cos
#define fabsf fabs
#define logf log
#define sinf sin
#define sqrtf sqrt
#define tanhf tanh

#include "native/grid.h"
#include "native/philox.h"

PF_KERNEL(pf_uniform) {
    PF_EACH_ITEM(block) pf_philox(args.seed, block, PF_AT(float, out) + 4 * block);
}

PF_KERNEL(pf_normal) {
    PF_EACH_ITEM(block) {
        pf_philox(args.seed, block, PF_AT(float, out) + 4 * block);
        pf_box_muller(PF_AT(float, out) + 4 * block);
    }
}
