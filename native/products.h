/* A float32 matrix product for a grid of threads, and the comparison of two results. */
#pragma once
#include "lanes.h"
#include "sweep.h"

enum { PF_PATCH = 8 }; /* a thread computes a square of the product with this side */

typedef struct __attribute__((aligned(16))) {
    float values[PF_PATCH];
} pf_strip;

/* `a` is stored transposed, so that neighbouring threads read neighbouring addresses. */
PF_KERNEL(pf_product_fp32) {
    pf_u32 strips = args.dims[0] / PF_PATCH;
    PF_EACH_ITEM(patch) {
        pf_u32 row = (pf_u32)patch / strips, column = (pf_u32)patch % strips;
        pf_strip sums[PF_PATCH] = {{{0}}};
#pragma unroll 2
        for (pf_u32 k = 0; k < args.dims[1]; k++) {
            pf_strip left = PF_AT(pf_strip, a)[k * strips + row];
            pf_strip right = PF_AT(pf_strip, b)[k * strips + column];
#pragma unroll
            for (int i = 0; i < PF_PATCH; i++)
#pragma unroll
                for (int j = 0; j < PF_PATCH; j++) sums[i].values[j] += left.values[i] * right.values[j];
        }
#pragma unroll
        for (int i = 0; i < PF_PATCH; i++) PF_AT(pf_strip, out)[(row * PF_PATCH + i) * strips + column] = sums[i];
    }
}

/* Counts the pairs of words in which `out` differs from `b`. The tallies in `a` are as in a sweep. */
PF_KERNEL(pf_compare) {
    PF_EACH_ITEM(lane) {
        pf_tally found = {0, 0, 0, 0};
#pragma unroll 4
        for (pf_route route = pf_route_of(args, lane); route.left; route.left--, route.at += route.stride) {
            pf_pair ours = PF_AT(pf_pair, out)[route.at], theirs = PF_AT(pf_pair, b)[route.at];
            pf_u64 wrong = (ours.low ^ theirs.low) | (ours.high ^ theirs.high);
            found.first = wrong && !found.words ? 2 * route.at : found.first;
            found.words += wrong != 0;
            found.bits |= wrong;
        }
        pf_hand_in(PF_AT(pf_tally, a), lane, found);
    }
}
