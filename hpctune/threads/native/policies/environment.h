/* What a policy knows of the node. Counts are for the process's own CPUs. */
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

    bool has_load; /* whether the features of load have been sampled yet */
    bool is_contended;
    double free_cpus;  /* not used by other processes */
    double spare_cpus; /* not wanted by other processes */
    int share;         /* under loadbalance; 0 if it is not known */
};
