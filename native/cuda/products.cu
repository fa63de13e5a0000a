// Large matrix products for a host without cuBLAS. This is compiled once for each PF_CHIP.
#include "dialect.cuh"

#include "../matrix_product.h"
#include "wmma.cuh"

#if PF_CHIP == 50
#include "../products.h"
#elif PF_CHIP == 70
PF_KERNEL(pf_product_fp16) { product<pf_wmma_fp16>(args); }
#elif PF_CHIP == 80
PF_KERNEL(pf_product_bf16) { product<pf_wmma_bf16>(args); }
PF_KERNEL(pf_product_tf32) { product<pf_wmma_tf32>(args); }
#endif
