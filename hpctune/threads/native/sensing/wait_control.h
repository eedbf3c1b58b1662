/* Tells the choice of waiting what the real teams have done, and carries it out. */
#pragma once
#include "interpose/regions.h"
#include "wait_choice.h"

struct wait_control {
    struct wait_choice choice;
    unsigned barriers, moves; /* by the last sample */
    unsigned long resized;    /* teams, by then */
    double redirection_due, redirection_period;
};

/* The widest team that may spin, after each sample. `region` is the latest, or NULL. */
int wait_control_capacity(struct wait_control *control, const struct estimator *estimator,
                          const struct sample *sample, const struct region *region);
