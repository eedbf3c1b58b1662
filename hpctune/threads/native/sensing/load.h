/* What else runs on this process's own CPUs, and the node's memory. */
#pragma once
#include <sched.h>

#include "policies/environment.h"

struct load_reading {
    double time, cpu_seconds;
    double idle_seconds; /* of the own CPUs */
    int cpus;            /* how many of those the kernel listed */
    int runnable;        /* threads on the whole node */
    double nice_seconds; /* of work at a low priority, on the own CPUs */
    bool is_niced;       /* then that includes the own work */
};

/* `stat` is /proc/stat. The caller fills in the times. */
struct load_reading load_read(const char *stat, const cpu_set_t *cpus);

/* Updates the features of load from two readings, and from the mean number of own threads that
 * waited for a CPU between them. */
void load_estimate(struct environment *environment, const struct load_reading *before,
                   const struct load_reading *now, double waiting);
/* `meminfo` is /proc/meminfo. */
void load_read_memory(const char *meminfo, struct environment *environment);
