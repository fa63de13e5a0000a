// Runs the project's own .cu files on the host, one thread of a grid after another.
#pragma once
#include "heap.h"

struct Index {
    unsigned x;
};
static Index threadIdx, blockIdx, blockDim, gridDim;

#define __global__ __attribute__((visibility("hidden")))
#include "../../native/kernels.cu"

using Runner = void (*)(const pf_args &, unsigned blocks, unsigned threads);

template <void (*kernel)(pf_args)>
__attribute__((flatten)) void run_grid(const pf_args &args, unsigned blocks, unsigned threads) {
    gridDim.x = blocks, blockDim.x = threads;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) kernel(args);
}

#define RUNNER(name, ...) {#name, run_grid<name>},
static const std::map<string, Runner> RUNNERS = {RUNNER(pf_fill_pattern) PF_TENSOR_KERNELS(RUNNER)};
