/* What `offline`, `cdmapp` and `mixture` share. Sections are those of Emani's thesis; see
 * docs/theses.md. */
#pragma once
#include "policy.h"

typedef int (*predictor)(struct process_memory *, struct region_memory *, struct cpu_load,
                         const double *features);

/* Whether there is a known workload, so that the models have something to predict from. */
bool thesis_predicts(const struct environment *environment, int ceiling);
/* Asks the predictor once for each region and reading of the load. With no workload the team is
 * full, as in section 4.3.4. A short region gets only spare processors, as under `auto`. */
struct decision thesis_choose(struct process_memory *process, struct region_memory *region,
                              int ceiling, predictor predict);

struct prediction {
    double threads; /* from 0 for one thread, to 1 for all processors */
    double norm;    /* of the next environment */
};

struct prediction expert_predict(const struct expert *expert, const double *features);
/* Rounded, and from 1 to the processors. */
int whole_threads(double threads, int processors);

/* A team above the spare processors has to sleep, and waits for threads that share a CPU. So it
 * gains only if it is at least twice as large; otherwise it gets the spare processors. */
int team_off_the_cliff(struct cpu_load load, int threads);
/* With `correction` more threads. It is rounded to one of the networks' sizes, since libgomp ends
 * and starts threads at each change. */
int expert_team(const struct expert *expert, struct cpu_load load, const double *features,
                double correction);

/* Section 5.4.3, in threads: how far the environment was missed, or 0 if that is no change. */
double change_detected(double predicted, double observed, int processors);
