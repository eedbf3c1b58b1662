/* Estimates the environment, and how threads should wait, from samples. It reads no clock or file,
 * so the simulator can use it too. */
#pragma once
#include "contention.h"
#include "load.h"

static const double SAMPLE_PERIOD = 0.02, LOAD_PERIOD = 0.06; /* seconds */

struct estimator {
    struct environment environment;
    struct contention full_team;    /* for the team that the program asks for */
    struct contention reduced_team; /* for a smaller one that spins on the spare CPUs */
    struct load_reading load;
    double load_due;
    double quota; /* in CPUs, or 0 */
    bool was_spinning_reduced;
    int spin_capacity; /* a wider team sleeps when it waits */
};

/* What the process's own threads did since the last sample. */
struct sample {
    double now, seconds;
    double delay;   /* the share of that time which the worst one waited for a CPU */
    double running; /* how many ran, on average */
    int ceiling, threads;
};

/* `processors` are those of the affinity. */
void estimator_note_limits(struct estimator *estimator, int processors, double quota);
void estimator_note_sample(struct estimator *estimator, const struct sample *sample);
/* `waiting` is the mean number of own threads that waited for a CPU, and `cpus` is how many CPUs
 * the reading should cover. */
void estimator_note_load(struct estimator *estimator, const struct sample *sample,
                         struct load_reading reading, double waiting, int cpus);
/* Then spinning would use up the quota, though no thread may seem to wait. */
bool estimator_is_over_quota(const struct estimator *estimator, const struct sample *sample);
/* After each sample, and after its reading of the load if it had one. */
void estimator_update(struct estimator *estimator, const struct sample *sample);
