/* Adds up, for the summary, for how long each state has held. */
#pragma once
#include "interpose/regions.h"
#include "output/summary.h"
#include "wait_choice.h"

/* `region` is the latest, or NULL. `cpus` are those of the affinity. */
void totals_add(struct summary *summary, const struct sample *sample,
                const struct estimator *estimator, const struct wait_choice *choice,
                const struct region *region, int cpus);
