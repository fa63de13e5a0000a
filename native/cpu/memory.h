/* Sweeps and copies. An item is one of `count` stripes of the buffer. */
#pragma once
#include <string.h>

#include "../sweep.h"

enum { RUN = 64 }; /* words that are verified before any of them is overwritten */

PF_INLINE void sweep_run(const pf_args args, pf_u64 at, pf_u64 n, pf_tally *found) {
    pf_u64 *words = PF_AT(pf_u64, out) + at, index = args.first + at, wrong = 0;
    if (args.verifies) {
        /* Kept, since a second read of a weak cell may give the right value. */
        pf_u64 seen[RUN];
        for (pf_u64 i = 0; i < n; i++) wrong |= (seen[i] = words[i]) ^ pf_word(args.old, index + i);
        for (pf_u64 i = 0; wrong && i < n; i++) pf_note(found, index + i, pf_word(args.old, index + i), seen[i]);
    }
    if (args.writes)
        for (pf_u64 i = 0; i < n; i++) words[i] = pf_word(args.next, index + i);
}

/* Whole runs, so that stripes start on cache lines. */
PF_INLINE pf_u64 stripe_start(const pf_args *args, pf_u64 stripe) {
    return stripe == args->count ? args->words : args->words * stripe / args->count / RUN * RUN;
}

static void pf_sweep(const pf_args *given, pf_u64 begin, pf_u64 end) {
    const pf_args args = *given;
    for (pf_u64 stripe = begin; stripe < end; stripe++) {
        pf_tally found = {0};
        pf_u64 at = stripe_start(&args, stripe), stop = stripe_start(&args, stripe + 1);
        for (; at + RUN <= stop; at += RUN) sweep_run(args, at, RUN, &found);
        sweep_run(args, at, stop - at, &found);
        pf_hand_in(PF_AT(pf_tally, a), stripe, found);
    }
}

static void pf_copy(const pf_args *args, pf_u64 begin, pf_u64 end) {
    pf_u64 at = 8 * stripe_start(args, begin), stop = 8 * stripe_start(args, end);
    memcpy((char *)args->out + at, (const char *)args->a + at, stop - at);
}
