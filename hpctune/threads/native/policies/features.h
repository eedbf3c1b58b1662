/* The environment as the models see it: relative to the processors, so that what was learned on one
 * node means something on another. hpctune/learning/threads/features.py has the same arithmetic. */
#pragma once
#include "environment.h"
#include "models.h"

/* A team that is narrower than its CPUs is taken to be on a node of its own width. */
struct cpu_load {
    int processors;
    double workload; /* threads */
};

/* The sizes that a network chooses from: one thread, 1/16, 1/8, 1/4, 1/2 and 3/4 of the processors,
 * all of them, and the spare ones. */
enum { SIZE_ONE = 0, SIZE_ALL = SIZES - 2, SIZE_SPARE = SIZES - 1 };

struct cpu_load cpu_load_of(const struct environment *environment, int ceiling);
bool loads_are_similar(struct cpu_load first, struct cpu_load second);
/* What probes have found is remembered for each of these, from no workload to a full node. */
enum { LOADS = 4 };
int load_class(struct cpu_load load);

int size_threads(struct cpu_load load, int size);
/* The size that is nearest to a team. Of those that are equally near, the last. */
int nearest_size(struct cpu_load load, int threads);

/* For the thesis's models. */
void thesis_features(const struct code_features *code, const struct environment *environment,
                     struct cpu_load load, double features[FEATURES]);
/* The norm of workload, processors and run queue, over the processors. */
double environment_norm(const struct environment *environment, struct cpu_load load);
/* For the network that guides `auto`, which also knows how long a call took with some team. */
void guide_features(const struct code_features *code, struct cpu_load load, int threads,
                    double seconds, double features[FEATURES]);
