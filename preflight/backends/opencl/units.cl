/* The arithmetic tests. */
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#else
#define PF_NO_DOUBLE
#endif
#include "dialect.cl"

#include "native/blocks.h"

PF_COMMON_CHAIN_KERNELS
#ifndef PF_NO_DOUBLE
PF_ARITHMETIC_KERNEL(fp64, PF_FP64)
PF_ARITHMETIC_KERNEL(fp64_range, PF_FP64_RANGE)
#endif
