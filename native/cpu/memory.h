/* Sweeps, copies and comparisons. An item is one of `count` stripes of the buffer. */
#pragma once
#include <string.h>

#include "../sweep.h"

#if defined(__AVX512F__)
enum { WIDTH = 8 };
#elif defined(__AVX2__)
enum { WIDTH = 4 };
#else
enum { WIDTH = 2 };
#endif
enum { RUN = 64, AHEAD = 256, LINE = 8 }; /* in words */

typedef pf_u64 words __attribute__((vector_size(8 * WIDTH), aligned(8), may_alias));

PF_INLINE words starts(pf_pattern p, pf_u64 index) {
    words x;
    for (int i = 0; i < WIDTH; i++) x[i] = p.start + (index + i) * p.step;
    return x;
}

/* A pattern's shape is the terms that it uses. For speed, each pair of shapes gets its own loop. */
typedef enum { ABSENT, PLAIN, WALKING, ANY } shape;

PF_INLINE shape shape_of(pf_pattern p, int is_present) {
    if (!is_present) return ABSENT;
    return p.scramble ? ANY : !p.walk && !~p.keep ? PLAIN : !p.keep ? WALKING : ANY;
}

/* Returns the same pattern, with the fields that its shape fixes as compile-time constants. */
PF_INLINE pf_pattern shaped(pf_pattern p, shape known) {
    if (known == PLAIN) p.keep = ~0ul, p.scramble = p.walk = 0;
    if (known == WALKING) p.keep = p.scramble = 0;
    return p;
}

PF_INLINE void sweep_runs(pf_args args, pf_u64 at, pf_u64 stop, pf_tally *found, shape verifies, shape writes) {
    args.old = shaped(args.old, verifies), args.next = shaped(args.next, writes);
    words old = starts(args.old, args.first + at), next = starts(args.next, args.first + at), none = {0};
    for (; at < stop; at += RUN) {
        words *run = (words *)(PF_AT(pf_u64, out) + at), wrong = none;
        words seen[RUN / WIDTH]; /* kept, since a second read of a weak cell may be right */
        for (int i = 0; i < RUN; i += LINE) __builtin_prefetch((pf_u64 *)run + AHEAD + i);
        for (int i = 0; i < RUN / WIDTH; i++, old += WIDTH * args.old.step, next += WIDTH * args.next.step) {
            if (verifies) wrong |= (seen[i] = run[i]) ^ PF_WORD(args.old, old, none + args.old.walk);
            if (writes) run[i] = PF_WORD(args.next, next, none + args.next.walk);
        }
        pf_u64 any = 0;
        for (int i = 0; i < WIDTH; i++) any |= wrong[i];
        for (pf_u64 i = 0, index = args.first + at; any && i < RUN; i++, index++)
            pf_note(found, index, pf_word(args.old, index), seen[i / WIDTH][i % WIDTH]);
    }
}

PF_INLINE void sweep_rest(const pf_args args, pf_u64 at, pf_u64 stop, pf_tally *found) {
    for (pf_u64 *memory = PF_AT(pf_u64, out); at < stop; at++) {
        if (args.verifies) pf_note(found, args.first + at, pf_word(args.old, args.first + at), memory[at]);
        if (args.writes) memory[at] = pf_word(args.next, args.first + at);
    }
}

/* Rounds to whole runs, so that stripes start on cache lines. */
PF_INLINE pf_u64 stripe_start(const pf_args *args, pf_u64 stripe) {
    return stripe == args->count ? args->words : args->words * stripe / args->count / RUN * RUN;
}

#define CASE(old, next) case old * 4 + next: sweep_runs(args, at, whole, &found, old, next); break;
#define CASES(old) CASE(old, ABSENT) CASE(old, PLAIN) CASE(old, WALKING) CASE(old, ANY)

static void pf_sweep(const pf_args *given, pf_u64 begin, pf_u64 end) {
    const pf_args args = *given;
    for (pf_u64 turn = begin; turn < end; turn++) {
        pf_u64 stripe = args.descending ? args.count - 1 - turn : turn;
        pf_tally found = {0};
        pf_u64 at = stripe_start(&args, stripe), stop = stripe_start(&args, stripe + 1);
        pf_u64 whole = stop / RUN * RUN;
        switch (shape_of(args.old, args.verifies) * 4 + shape_of(args.next, args.writes)) {
            CASES(ABSENT) CASES(PLAIN) CASES(WALKING) CASES(ANY)
        }
        sweep_rest(args, whole, stop, &found);
        pf_hand_in(PF_AT(pf_tally, a), stripe, found);
    }
}

static void pf_copy(const pf_args *args, pf_u64 begin, pf_u64 end) {
    pf_u64 at = 8 * stripe_start(args, begin), stop = 8 * stripe_start(args, end);
    memcpy((char *)args->out + at, (const char *)args->a + at, stop - at);
}

static void pf_compare(const pf_args *args, pf_u64 begin, pf_u64 end) {
    const pf_u64 *ours = (const pf_u64 *)args->out, *theirs = (const pf_u64 *)args->b;
    for (pf_u64 stripe = begin; stripe < end; stripe++) {
        pf_tally found = {0};
        pf_u64 at = stripe_start(args, stripe), stop = stripe_start(args, stripe + 1);
        if (memcmp(ours + at, theirs + at, 8 * (stop - at)) == 0) continue;
        for (; at < stop; at++) pf_note(&found, at, theirs[at], ours[at]);
        pf_hand_in((pf_tally *)args->a, stripe, found);
    }
}
