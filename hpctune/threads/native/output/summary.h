/* HPCTUNE_SUMMARY: one line on stderr when a process ends. */
#pragma once
#include <stdbool.h>

struct summary {
    double seconds; /* since the first region */
    double waited;  /* seconds on a run queue, of the thread with the most */
    /* The seconds for which each held. `spun` is after a try of sleeping, and `crowded` is with
     * more threads than CPUs. */
    double contended, slept, spun, crowded, over_quota;
    double taken; /* CPU seconds of other processes, in the contended seconds */
    unsigned long resized_teams, moves;
    int cpus;
    double quota;
    bool had_team, is_measured, adapts_waiting;
};

/* Unless stderr is another file than when the process began. */
void summary_write(const struct summary *summary);
