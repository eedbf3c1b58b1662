/* What a policy knows of the node and of a region. Counts are for the process's own CPUs. */
#pragma once
#include <stdbool.h>

struct environment {
    /* The seven features of Emani's table 6.1. */
    double workload_threads; /* of other processes, running or waiting to */
    int processors;          /* within the affinity and the cgroup's quota */
    double run_queue;        /* the workload's threads, and ours */
    double load_1, load_5;   /* the run queue, averaged over one and five minutes */
    double cached_memory;    /* bytes, on the whole node */
    double free_pages;       /* on the whole node */

    unsigned samples;  /* samples of the process itself, so far */
    unsigned readings; /* of the features of load, so far */
    bool knows_load;   /* whether the latest reading still holds */
    bool is_contended;
    bool is_load_light; /* under half a thread, or mostly of low priority */
    double free_cpus;   /* not used by other processes */
    double spare_cpus;  /* not wanted by other processes */
    int share;          /* under loadbalance; 0 if it is not known */
};

/* The thesis's three code features. All are 0 if the code could not be read. */
struct code_features {
    int loads_stores, branches, instructions;
};

/* How many threads would each have a CPU. Idle time is counted in steps of 10 ms, hence the slack.
 */
static inline int threads_that_fit(double spare_cpus, int most) {
    int fit = (int)(spare_cpus + 0.35);
    return fit > most && most > 0 ? most : fit > 1 && most > 0 ? fit : 1;
}
