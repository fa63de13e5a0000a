/* One pinned thread for each core that the process may use. Not re-entrant. */
#pragma once
#include "../arithmetic.h"

typedef void (*pf_range_fn)(const pf_args *args, pf_u64 begin, pf_u64 end);

/* Returns how many cores have a thread. At most `width` of them work at a time. */
int pf_pool_start(int width);

/* Splits [0, args->count) into parts of at least `grain` items, and waits for them. */
void pf_pool_run(pf_range_fn work, const pf_args *args, pf_u64 grain);
