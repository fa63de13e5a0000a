/* The GEMM. */
#include "dialect.cl"

#include "native/products.h"
