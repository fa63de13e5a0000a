/* The sweep for a grid of threads. It verifies one pattern and writes the next, 16 bytes at a time. */
#pragma once
#include "lanes.h"
#include "sweep.h"

enum { PF_TILE = 4 }; /* the pairs that a thread loads before it looks at any */

/* The terms that a pattern uses. Each pair of shapes in use has a short loop of its own. */
typedef enum { PF_ABSENT, PF_LINEAR, PF_WALKING, PF_OTHER } pf_shape;

PF_INLINE pf_shape pf_shape_of(pf_pattern p, pf_u32 is_present) {
    if (!is_present) return PF_ABSENT;
    if (p.flip && ~p.flip) return PF_OTHER;
    if (!p.walk && !~p.keep) return PF_LINEAR;
    return p.walk == 1 && !p.keep && !p.scramble ? PF_WALKING : PF_OTHER;
}

/* A pattern's running value. It gives the words of pf_word, with no multiplication. */
typedef struct {
    pf_u64 x, step, jump, flip;
    pf_u32 scramble;
} pf_cursor;

PF_INLINE pf_cursor pf_cursor_at(pf_pattern p, pf_shape shape, pf_u64 first, pf_route route) {
    PF_PIN(p.start);
    PF_PIN(p.step);
    if (shape == PF_LINEAR && p.flip) p.start = ~p.start, p.step = 0 - p.step; /* inverts every x */
    pf_u64 x = p.start + (first + 2 * route.at) * p.step;
    pf_cursor cursor = {x, p.step, 2 * route.stride * p.step, p.flip, (pf_u32)p.scramble};
    return cursor;
}

PF_INLINE pf_u64 pf_shaped_word(pf_cursor c, pf_shape shape, pf_u64 x) {
    if (shape == PF_WALKING) return 1ul << (x & 63) ^ c.flip;
    return x ^ ((pf_u32)(x >> 32 ^ c.flip) & c.scramble);
}

PF_INLINE pf_pair pf_next_pair(pf_cursor *c, pf_shape shape) {
    pf_pair pair = {pf_shaped_word(*c, shape, c->x), pf_shaped_word(*c, shape, c->x + c->step)};
    c->x += c->jump;
    return pair;
}

/* Sweeps whole tiles. Stops after one that was wrong, and then returns 1 with its words in `seen`. */
PF_INLINE int pf_sweep_tiles(const pf_args args, PF_GLOBAL pf_pair *memory, pf_route *route,
                             pf_pair *seen, pf_shape verifies, pf_shape writes) {
    pf_cursor old = pf_cursor_at(args.old, verifies, args.first, *route);
    pf_cursor next = pf_cursor_at(args.next, writes, args.first, *route);
    pf_u64 at = route->at; /* an index, since NVRTC never ends if a pointer advances here */
    pf_u32 left = route->left;
    pf_u64 wrong = 0;
#pragma unroll 1
    for (; left >= PF_TILE && !wrong; left -= PF_TILE) {
#pragma unroll
        for (int k = 0; k < PF_TILE; k++)
            if (verifies) seen[k] = memory[at + k * route->stride];
#pragma unroll
        for (int k = 0; k < PF_TILE; k++, at += route->stride) {
            pf_pair expected = pf_next_pair(&old, verifies);
            if (writes) memory[at] = pf_next_pair(&next, writes);
            if (verifies) wrong |= (seen[k].low ^ expected.low) | (seen[k].high ^ expected.high);
        }
    }
    route->at = at, route->left = left;
    return wrong != 0;
}

PF_INLINE void pf_note_pair(const pf_args args, pf_tally *found, pf_u64 at, pf_pair seen) {
    pf_u64 index = args.first + 2 * at;
    pf_note(found, index, pf_word(args.old, index), seen.low);
    pf_note(found, index + 1, pf_word(args.old, index + 1), seen.high);
}

#define PF_CASE(old, next) case old * 4 + next: return pf_sweep_tiles(args, memory, route, seen, old, next);

PF_INLINE int pf_finds_a_bad_tile(const pf_args args, PF_GLOBAL pf_pair *memory, pf_route *route, pf_pair *seen) {
    switch (pf_shape_of(args.old, args.verifies) * 4 + pf_shape_of(args.next, args.writes)) {
        PF_CASE(PF_ABSENT, PF_LINEAR) PF_CASE(PF_LINEAR, PF_LINEAR) PF_CASE(PF_LINEAR, PF_ABSENT)
#ifndef PF_NO_WALKING_LOOPS
        PF_CASE(PF_LINEAR, PF_WALKING) PF_CASE(PF_WALKING, PF_LINEAR)
#endif
    }
    return 0;
}

PF_KERNEL(pf_sweep) {
    PF_GLOBAL pf_pair *memory = PF_AT(pf_pair, out);
    PF_EACH_ITEM(lane) {
        pf_tally found = {0, 0, 0, 0};
        pf_route route = pf_route_of(args, lane);
        PF_PIN(route.stride);
        pf_pair seen[PF_TILE] = {{0, 0}}; /* kept, since a second read of a weak cell may be right */
        if (pf_finds_a_bad_tile(args, memory, &route, seen)) {
#pragma unroll
            for (int k = 0; k < PF_TILE; k++)
                pf_note_pair(args, &found, route.at - (PF_TILE - k) * route.stride, seen[k]);
        }
        /* What is left: less than a tile, a pattern of another shape, or all after a bad tile. */
#pragma unroll 1
        for (; route.left; route.left--, route.at += route.stride) {
            pf_u64 index = args.first + 2 * route.at;
            pf_pair next = {pf_word(args.next, index), pf_word(args.next, index + 1)};
            if (args.verifies) pf_note_pair(args, &found, route.at, memory[route.at]);
            if (args.writes) memory[route.at] = next;
        }
        pf_hand_in(PF_AT(pf_tally, a), lane, found);
    }
}
