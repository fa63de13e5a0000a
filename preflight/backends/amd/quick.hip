// The kernels of the quick level. Every run compiles them, so they are kept few.
#include "dialect.hip"

#define PF_NO_WALKING_LOOPS
#include "mfma.hip"
#include "native/grid.h"
#include "native/grid_random.h"
#include "native/warps.h"

#ifdef PF_HAS_fp16
PF_KERNEL(pf_matmul_fp16) { multiply<pf_mfma_fp16>(args); }
#endif
