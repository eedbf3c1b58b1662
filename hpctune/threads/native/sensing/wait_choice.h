/* Lets the program's measured progress overrule the estimator, where that would make it sleep. */
#pragma once
#include "estimator.h"
#include "interpose/regions.h"
#include "wait_probe.h"

struct wait_choice {
    struct wait_probe probe;
    bool is_open;             /* whether the probe decided at the last sample */
    unsigned barriers, moves; /* by then */
    double redirection_due, redirection_period;
};

/* The widest team that may spin, after each sample. `region` is the latest, or NULL. */
int wait_choice_capacity(struct wait_choice *choice, const struct estimator *estimator,
                         const struct sample *sample, const struct region *region);

static inline bool wait_choice_prefers_spinning(const struct wait_choice *choice) {
    return choice->is_open && choice->probe.prefers_spinning && !choice->probe.is_probing;
}
