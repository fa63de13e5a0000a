/* The memory test patterns, and the count of bad words. pattern.py does the same on the host. */
#pragma once
#include "dialect.h"

#define PF_WORD(p, x, walk) (((x) & (p).keep) ^ ((x) >> 32 & (p).scramble) ^ (walk) << ((x) & 63) ^ (p).flip)

PF_INLINE pf_u64 pf_word(pf_pattern p, pf_u64 index) {
    pf_u64 x = p.start + index * p.step;
    return PF_WORD(p, x, p.walk);
}

PF_INLINE void pf_note(pf_tally *tally, pf_u64 index, pf_u64 expected, pf_u64 observed) {
    if (observed == expected) return;
    if (tally->words++ == 0) {
        tally->first = index;
        tally->observed = observed;
    }
    tally->bits |= observed ^ expected;
}

/* Each lane has a tally of its own, so that even memory that is all bad needs no atomics. */
PF_INLINE void pf_hand_in(PF_GLOBAL pf_tally *tallies, pf_u64 lane, pf_tally found) {
    if (found.words == 0) return;
    pf_tally before = tallies[1 + lane];
    if (before.words) {
        found.first = before.first;
        found.observed = before.observed;
    }
    found.words += before.words;
    found.bits |= before.bits;
    tallies[1 + lane] = found;
    tallies[0].words = ~0ul;
}
