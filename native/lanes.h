/* Divides memory among the threads of a grid, in pairs of words. */
#pragma once
#include "dialect.h"

#define PF_EACH_ITEM(index) for (pf_u64 index = PF_THREAD; index < args.count; index += PF_THREADS)

typedef struct __attribute__((aligned(16))) {
    pf_u64 low, high;
} pf_pair;

/* The pairs that a lane has yet to visit: `left` of them, from `at`, `stride` apart. */
typedef struct {
    pf_u64 at, stride;
    pf_u32 left;
} pf_route;

PF_INLINE pf_route pf_route_of(const pf_args args, pf_u64 lane) {
    pf_u64 pairs = args.words / 2, share = (pairs + args.count - 1) / args.count;
    pf_u64 at = args.striped ? lane * share : lane, stride = args.striped ? 1 : args.count;
    pf_u64 left = at < pairs ? (pairs - at + stride - 1) / stride : 0;
    pf_route route = {at, stride, (pf_u32)(left < share ? left : share)};
    if (args.descending) route.at += (route.left - 1) * stride, route.stride = 0 - stride;
    return route;
}
