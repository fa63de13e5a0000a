#define _GNU_SOURCE
#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>

enum { MAX_CORES = 8192, STACK_BYTES = 256 << 10 };

typedef struct {
    int core;
    sem_t wake;
    pf_range_fn work;
    const pf_args *args;
    pf_u64 begin, end;
} lane;

static lane lanes[MAX_CORES];
static int lane_count, busy_limit, next_lane;
static sem_t finished;

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) continue; /* interrupted by a signal */
}

static void *serve(void *pointer) {
    lane *self = pointer;
    cpu_set_t only[MAX_CORES / CPU_SETSIZE] = {0};
    CPU_SET_S(self->core, sizeof only, only);
    sched_setaffinity(0, sizeof only, only); /* if a sandbox refuses, the work is still done */
    for (;;) {
        await(&self->wake);
        self->work(self->args, self->begin, self->end);
        sem_post(&finished);
    }
    return NULL;
}

int pf_pool_start(int width) {
    cpu_set_t allowed[MAX_CORES / CPU_SETSIZE];
    busy_limit = width;
    if (lane_count || sched_getaffinity(0, sizeof allowed, allowed) != 0) return lane_count;

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sem_init(&finished, 0, 0);
    for (int core = 0; core < MAX_CORES; core++) {
        if (!CPU_ISSET_S(core, sizeof allowed, allowed)) continue;
        lane *next = &lanes[lane_count];
        next->core = core;
        sem_init(&next->wake, 0, 0);
        pthread_t thread;
        if (pthread_create(&thread, &attributes, serve, next) != 0) break; /* a task limit */
        lane_count++;
    }
    pthread_attr_destroy(&attributes);
    return lane_count;
}

pf_u32 pf_pool_core(void) { return (pf_u32)sched_getcpu(); }

/* Each job starts on the core after the last one's, so that repeats visit other cores. */
static void share(pf_range_fn work, const pf_args *args, pf_u64 begin, pf_u64 items, pf_u64 parts) {
    for (pf_u64 part = 0; part < parts; part++) {
        lane *next = &lanes[next_lane];
        next_lane = (next_lane + 1) % lane_count;
        next->work = work;
        next->args = args;
        next->begin = begin + items * part / parts;
        next->end = begin + items * (part + 1) / parts;
        sem_post(&next->wake);
    }
    for (pf_u64 part = 0; part < parts; part++) await(&finished);
}

static pf_u64 least(pf_u64 one, pf_u64 other) { return one < other ? one : other; }

void pf_pool_run(pf_range_fn work, const pf_args *args, pf_u64 grain) {
    pf_u64 most = least(busy_limit, lane_count), count = args->count;
    if (most == 0 || count < grain) /* waking a thread would take longer than the work */
        work(args, 0, count);
    else if (grain != PF_EVERY_CORE)
        share(work, args, 0, count, least(count / grain, most));
    else
        for (pf_u64 done = 0; done < count; done += most)
            share(work, args, done, least(count - done, most), least(count - done, most));
}
