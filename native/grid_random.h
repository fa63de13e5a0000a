/* The random number kernels for a grid of threads. */
#pragma once
#include "lanes.h"
#include "philox.h"

PF_KERNEL(pf_uniform) {
    PF_EACH_ITEM(block) pf_philox(args.seed, block, PF_AT(float, out) + 4 * block);
}

PF_KERNEL(pf_normal) {
    PF_EACH_ITEM(block) {
        pf_philox(args.seed, block, PF_AT(float, out) + 4 * block);
        pf_box_muller(PF_AT(float, out) + 4 * block);
    }
}
