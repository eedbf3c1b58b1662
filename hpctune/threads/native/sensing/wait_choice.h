/* Lets the program's measured progress overrule the estimator, where that would make it sleep. */
#pragma once
#include "estimator.h"
#include "interpose/regions.h"
#include "wait_probe.h"

struct wait_choice {
    bool tries_full_teams; /* a try of spinning then also undoes any resizing */
    struct wait_probe probe;
    bool is_open;                       /* whether the probe decided at the last sample */
    unsigned barriers, moves;           /* by then */
    bool has_seen_gnu;                  /* libgomp, which never yields */
    double gap;                         /* seconds since the last barrier */
    unsigned long resized;              /* teams, by then */
    double resizing_until, fixed_until; /* while such teams count as recent */
    double returning_until;             /* while moves are taken back */
    double redirection_due, redirection_period;
};

/* The widest team that may spin, after each sample. `region` is the latest, or NULL. */
int wait_choice_capacity(struct wait_choice *choice, const struct estimator *estimator,
                         const struct sample *sample, const struct region *region);

/* Whether threads spin because a try has shown no use in sleeping. */
static inline bool wait_choice_keeps_spinning(const struct wait_choice *choice) {
    const struct wait_probe *probe = &choice->probe;
    return choice->is_open && probe->prefers_spinning && probe->has_tried && !probe->is_probing;
}

static inline bool wait_choice_is_steady(const struct wait_choice *choice) {
    return choice->is_open && wait_probe_is_steady(&choice->probe);
}
