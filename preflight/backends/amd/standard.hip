// The further kernels of the standard and deep levels.
#include "dialect.hip"

#include "mfma.hip"
#include "native/grid_sweep.h"
#include "native/matrix_product.h"
#include "native/products.h"
#include "native/warps.h"

PF_COMMON_CHAIN_KERNELS
PF_ARITHMETIC_KERNEL(fp16, PF_FP16)
PF_ARITHMETIC_KERNEL(fp64, PF_FP64)
PF_ARITHMETIC_KERNEL(fp64_range, PF_FP64_RANGE)
PF_CHAIN_KERNEL(shuffles, shuffles(chain, args.steps, lane))
PF_CHAIN_KERNEL(registers, registers(chain, lane))

#ifdef PF_HAS_fp16
PF_KERNEL(pf_product_fp16) { product<pf_mfma_fp16>(args); }
#endif
#ifdef PF_HAS_bf16
PF_KERNEL(pf_matmul_bf16) { multiply<pf_mfma_bf16>(args); }
PF_KERNEL(pf_product_bf16) { product<pf_mfma_bf16>(args); }
#endif
#ifdef PF_HAS_tf32
PF_KERNEL(pf_matmul_tf32) { multiply<pf_mfma_tf32>(args); }
#endif
#ifdef PF_HAS_int8
PF_KERNEL(pf_matmul_int8) { multiply<pf_mfma_int8>(args); }
#endif
