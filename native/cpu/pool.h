/* One pinned thread for each core that the process may use. Not re-entrant. */
#pragma once
#include "../args.h"

typedef void (*pf_range_fn)(const pf_args *args, pf_u64 begin, pf_u64 end);

/* Returns how many cores have a thread. At most `width` of them work at a time. */
int pf_pool_start(int width);

/* A special value of `grain`: each item goes to the next core. */
enum { PF_EVERY_CORE = 0 };

/* The core that the caller is really on. */
pf_u32 pf_pool_core(void);

/* Splits [0, args->count) into parts of at least `grain` items, and waits for them. */
void pf_pool_run(pf_range_fn work, const pf_args *args, pf_u64 grain);
