/* Detects whether the process has its cores to itself.
 *
 * Contention begins when its own threads keep waiting for a CPU. That delay cannot show the end:
 * sleeping threads wait at every wake-up, and a reduced team does not wait at all. So contention
 * ends when enough CPUs are free for a full team. */
#pragma once
#include <stdbool.h>

struct contention {
    bool is_contended;
    double excess; /* seconds of recent waiting, beyond what an idle node has */
    double alarm;  /* the excess at which contention begins */
    double delayed_since, changed_at;
    double backoff; /* the least time to stay contended */
};

/* `rate` is the share of the last `seconds` that the worst thread waited. */
void contention_note_delay(struct contention *contention, double now, double seconds, double rate);
/* `free_cpus` is negative if it is not known. */
void contention_note_free_cpus(struct contention *contention, double now, double free_cpus,
                               int team);
