/* HPCTUNE_SUMMARY: one line on stderr when a process ends. */
#pragma once
#include <stdbool.h>

struct summary {
    double seconds; /* since the first region */
    double waited;  /* seconds on a run queue, summed over the threads */
    /* The seconds of which each held. `spun` is despite contention. */
    double contended, slept, spun, resized;
    double workload; /* other processes' threads, times the contended seconds */
    int ceiling, cpus;
    double quota;
    bool adapts_waiting;
};

void summary_write(const struct summary *summary);
